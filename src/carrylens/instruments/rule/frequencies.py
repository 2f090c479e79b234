"""How the neurons of a one-layer model turn a column's total into a digit.

Put the ten digits on a dial. The logits, as a function of how far round it each digit lies from the
right one, are a sum of waves with 1 to 5 peaks: the *frequencies*. A neuron's output is such a sum
too, and its frequency is that of its largest wave. So is the stream that the neurons read, as a
function of an operand digit: with one frequency alone, the ten digits lie on a circle.
"""

import numpy as np
import pandas as pd
import torch
from numpy.random import default_rng
from numpy.typing import NDArray

from carrylens.arithmetic.questions import Questions
from carrylens.instruments.rule.form import Floats
from carrylens.model.fast.one_layer import Activations, Readout
from carrylens.model.transformer import Model
from carrylens.support.streams import Stream

QUESTIONS = 1000
SILENT = 0.01  # a neuron that moves the logits by less than this share of the mean has no frequency
ONE_WAVE = 0.5  # the share of the logits from which one frequency describes them

FREQUENCY_COLUMNS = ["frequency", "input_share", "neurons", "logit_share", "alone", "without"]


def frequency_table(model: Model) -> pd.DataFrame:
    """Over all the places that have a column. `alone` and `without` are the digits right with the
    other neurons, or with these, held at their means."""
    operation, digits, readout = model.config.operation, model.config.digits, Readout(model)
    questions = operation.uniform(default_rng(Stream.FREQUENCIES), QUESTIONS, digits)
    seen = Activations(model, questions, range(digits))
    true = operation.answer(questions)[:, :digits].T.ravel()
    by_place = seen.neurons.view(-1, digits, QUESTIONS)
    means = by_place.mean(2, keepdim=True).expand_as(by_place).flatten(1)

    def logits_with(kept: NDArray[np.bool_]) -> Floats:
        mask = torch.from_numpy(kept).to(means.device)[:, None]
        neurons = torch.where(mask, seen.neurons, means)
        return np.asarray(readout.logits(readout.stream(seen.mid, neurons)).T.cpu(), float)

    outputs = model.weights["blocks.0.mlp.W_out"].detach()
    if model.config.layer_norm:
        outputs = outputs - outputs.mean(1, keepdim=True)
    waves = _power(np.asarray((outputs @ readout.unembed)[:, :10].cpu(), float))
    effect = np.asarray((seen.neurons - means).std(1).cpu()) * np.sqrt(waves.sum(1))
    frequency = np.where(effect > SILENT * effect.mean(), waves.argmax(1) + 1, 0)

    intact = logits_with(np.ones(len(frequency), bool))
    from_the_right_digit = np.take_along_axis(intact, (true[:, None] + np.arange(10)) % 10, 1)
    shares = _power(from_the_right_digit.mean(0)) / from_the_right_digit.var(1).mean()
    inputs = _input_power(questions, seen)
    rows = [
        [
            k,
            inputs[k - 1] / inputs.sum(),
            int(np.sum(frequency == k)),
            shares[k - 1],
            np.mean(logits_with(frequency == k).argmax(1) == true),
            np.mean(logits_with(frequency != k).argmax(1) == true),
        ]
        for k in range(1, 6)
    ]
    return pd.DataFrame(rows, columns=FREQUENCY_COLUMNS)


def _input_power(questions: Questions, seen: Activations) -> Floats:
    """How the stream that the neurons read depends on each digit of the place's own column."""
    streams = np.asarray(seen.mid.cpu(), float).reshape(questions.digits, len(questions), -1)
    power = np.zeros(5)
    for place, stream in enumerate(streams):
        for operand in (questions.a, questions.b):
            means = pd.DataFrame(stream).groupby(operand[:, place]).mean()  # [digit, d]
            power += _power(means.to_numpy().T).sum(0)
    return power


def _power(values: Floats) -> Floats:
    """`[..., frequency]` from `[..., digit]`: the variance of each wave."""
    # Each wave but the fastest has a mirror image among the negative frequencies.
    return np.asarray(np.abs(np.fft.rfft(values)[..., 1:] / 10) ** 2 * [2, 2, 2, 2, 1])
