"""Zero each neuron in turn, and see which the model misses."""

import numpy as np
import pandas as pd

from carrylens.model.any_model import AnyModel
from carrylens.model.batch import wanted_digits
from carrylens.model.fast.patching import neuron_patch
from carrylens.model.transformer import digit_loss
from carrylens.support.errors import InputError
from carrylens.support.streams import Stream

MAX_QUESTIONS = 20_000  # every activation of every question is held at once


def knockout_table(model: AnyModel, count: int) -> pd.DataFrame:
    """Teacher-forced `loss` and `digit_accuracy` with one neuron zeroed at the answer's places."""
    if not 1 <= count <= MAX_QUESTIONS:
        raise InputError(f"questions must be from 1 to {MAX_QUESTIONS:,}, not {count:,}")
    config = model.config
    questions = config.operation.uniform(
        np.random.default_rng(Stream.KNOCKOUTS), count, config.digits
    )
    true = wanted_digits(config.layout, questions)
    patch = neuron_patch(model, questions, config.places, "zero", None)

    def score(neurons: list[int]) -> tuple[float, float]:
        out = patch(np.array(neurons, np.int64))
        right = out.numpy().argmax(-1) == true.numpy()  # PyTorch's argmax is slow on short rows
        return digit_loss(out, true).mean().item(), float(right.mean())

    every = range(config.layers * config.d_mlp)
    rows = [(*divmod(neuron, config.d_mlp), *score([neuron])) for neuron in every]
    table = pd.DataFrame(rows, columns=["layer", "neuron", "loss", "digit_accuracy"])
    return table.assign(loss_rise=table.loss - score([])[0])
