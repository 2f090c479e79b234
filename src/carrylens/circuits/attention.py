"""Where each head looks."""

import pandas as pd
from numpy.random import default_rng

from carrylens.addition import samplers
from carrylens.addition.streams import Stream
from carrylens.model.forward import read
from carrylens.model.transformer import Model

QUESTIONS = 500


def attention(model: Model) -> pd.DataFrame:
    """Mean attention on uniform questions: layer, head, place, position, slot and weight."""
    config = model.config
    questions = samplers.uniform(default_rng(Stream.ATTENTION), QUESTIONS, config.digits)
    patterns = read(model, questions, [(layer, "pattern") for layer in range(config.layers)])
    return pd.DataFrame(
        [
            (layer, head, place, position, config.layout.slots[position], weight)
            for layer, pattern in enumerate(patterns)
            for place, heads in enumerate(pattern.mean(0).tolist())
            for head, weights in enumerate(heads)
            for position, weight in enumerate(weights)
        ],
        columns=["layer", "head", "place", "position", "slot", "weight"],
    )
