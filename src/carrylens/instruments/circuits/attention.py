"""Where each head looks."""

import numpy as np
import pandas as pd
from numpy.random import default_rng

from carrylens.model.any_model import AnyModel
from carrylens.model.forward import read
from carrylens.model.interventions import has_site
from carrylens.support.streams import Stream

QUESTIONS = 500


def attention(model: AnyModel) -> pd.DataFrame:
    """Mean attention on uniform questions: layer, head, place, position, slot and weight.

    The weights are NaN for a wrapped model that shows its heads but not their pattern, as few do.
    The table still tells which heads it has.
    """
    config = model.config
    questions = config.operation.uniform(default_rng(Stream.ATTENTION), QUESTIONS, config.digits)
    sites = [(layer, "pattern") for layer in range(config.layers)]
    if has_site(config, "z", 0) and not has_site(config, "pattern", 0):
        shape = (config.layers, len(config.places), config.heads, config.layout.length)
        means = np.full(shape, np.nan).tolist()
    else:
        means = [pattern.mean(0).tolist() for pattern in read(model, questions, sites)]
    return pd.DataFrame(
        [
            (layer, head, place, position, config.layout.slots[position], weight)
            for layer, places in enumerate(means)
            for place, heads in enumerate(places)
            for head, weights in enumerate(heads)
            for position, weight in enumerate(weights)
        ],
        columns=["layer", "head", "place", "position", "slot", "weight"],
    )
