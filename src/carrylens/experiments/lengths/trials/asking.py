"""Ask a model sums of any length, and see which digits it gets wrong and where it looked.

Every digit is teacher-forced. Up to the first wrong digit that is the same as writing freely, so
whole answers and first wrong digits are those that a user would get.
"""

from collections.abc import Callable
from itertools import product

import numpy as np
import pandas as pd
import torch
from numpy.random import Generator, default_rng
from torch import Tensor

from carrylens.arithmetic.addition import samplers
from carrylens.arithmetic.questions import Questions
from carrylens.experiments.lengths.streams import Stream
from carrylens.model.batch import teacher_forced
from carrylens.model.config import ModelConfig
from carrylens.model.forward import CHUNK_NUMBERS, read
from carrylens.model.transformer import Model, plain_forward
from carrylens.support.errors import InputError, UnmeasurableError

QUESTIONS = 200  # at each point of a curve
LADDER = (2, 3, 5, 7, 10, 12, 14, 17, 20, 25, 30, 50, 70, 100, 140, 200)
GRID, GRID_QUESTIONS = (5, 10, 15, 20, 30, 50, 100), 100
LOOKED_AT, LOOK_QUESTIONS = 20, 500  # the digits of the sums whose mistakes are looked into
SAMPLERS = {"uniform": samplers.uniform, "enriched": samplers.enriched}
NEAR = 5  # a column is far if it is more than this from the one that was written last

Sampler = Callable[[Generator, int, int], Questions]


def at_digits(model: Model, digits: int) -> Model:
    try:
        return Model(model.config.at_digits(digits), model.weights)
    except InputError as error:
        raise UnmeasurableError(str(error)) from None


def sums(seed: int, count: int, digits: int, sampler: Sampler = samplers.uniform) -> Questions:
    return sampler(default_rng([seed, Stream.LONG_SUMS, digits]), count, digits)


@torch.no_grad()
def wrong_digits(
    model: Model, questions: Questions, edit: Callable[[Tensor], Tensor] = lambda scores: scores
) -> Tensor:
    """`[question, place]`. `edit` changes the attention scores `[question, place, head, token]`."""
    model = at_digits(model, questions.digits)
    layout = model.config.layout
    tokens, wanted = teacher_forced(layout, questions)
    at_once = max(CHUNK_NUMBERS // (layout.length * len(layout.places) * model.config.heads), 1)

    def tap(layer: int, kind: str, activation: Tensor) -> Tensor:
        return edit(activation) if kind == "scores" else activation

    parts = torch.split(tokens.to(model.device), at_once)
    said = [plain_forward(model, part, layout.positions, tap).argmax(-1) for part in parts]
    return torch.cat(said).cpu() != wanted


def count_right(wrong: Tensor) -> int:
    return int((~wrong.any(1)).sum())


def distances(config: ModelConfig) -> Tensor:
    """`[place, token]`: the columns between the token that reads and each other, as a window counts
    them. The signs and the start token belong to no column, and count as 0 away."""
    layout = config.layout
    at = torch.tensor(layout.coupled_positions)
    return (at - at[list(layout.positions), None]).abs() * (token_columns(config) >= 0)


def token_columns(config: ModelConfig) -> Tensor:
    """-1 for a token that is no digit."""
    slots = config.layout.slots[: config.layout.length]
    return torch.tensor([int(slot[1:]) if slot[0] in "abc" else -1 for slot in slots])


def by_length(model: Model, seed: int) -> pd.DataFrame:
    right = [count_right(wrong_digits(model, sums(seed, QUESTIONS, n))) for n in LADDER]
    return pd.DataFrame({"digits": LADDER, "questions": QUESTIONS, "right": right})


def at_one_length(model: Model, seed: int, digits: int, count: int) -> pd.DataFrame:
    rows = [
        (digits, name, count, count_right(wrong_digits(model, sums(seed, count, digits, sampler))))
        for name, sampler in SAMPLERS.items()
    ]
    return pd.DataFrame(rows, columns=["digits", "distribution", "questions", "right"])


def by_both_lengths(model: Model, seed: int) -> pd.DataFrame:
    """The shorter operand is padded with zeros."""
    rows = []
    for first, second in product(GRID, GRID):
        full = sums(seed, GRID_QUESTIONS, max(first, second))
        column = np.arange(full.digits)
        questions = Questions(full.a * (column < first), full.b * (column < second))
        rows.append((first, second, GRID_QUESTIONS, count_right(wrong_digits(model, questions))))
    return pd.DataFrame(rows, columns=["first", "second", "questions", "right"])


def first_wrong_digits(model: Model, seed: int) -> pd.DataFrame:
    """For each place: how many answers go wrong there first, and the share of attention that is on
    far columns in those, and where the digit is right. It is that of the head which gives most."""
    questions, model = sums(seed, LOOK_QUESTIONS, LOOKED_AT), at_digits(model, LOOKED_AT)
    wrong = wrong_digits(model, questions)
    is_first = wrong & (wrong.cumsum(1) == 1)  # the units are written first
    (pattern,) = read(model, questions, [(0, "pattern")])
    far = (pattern * (distances(model.config) > NEAR)[:, None]).sum(-1).amax(-1)
    table = {"place": model.config.places, "questions": len(questions)}
    for name, chosen in (("first_wrong", is_first), ("right", ~wrong)):
        table[name] = chosen.sum(0).tolist()
        table[f"far_if_{name}"] = ((far * chosen).sum(0) / chosen.sum(0)).tolist()
    return pd.DataFrame(table)


def attention_by_column(model: Model, seed: int) -> pd.DataFrame:
    """The mean over questions and heads. The column -1 stands for the signs and the start token."""
    model = at_digits(model, LOOKED_AT)
    (pattern,) = read(model, sums(seed, QUESTIONS, LOOKED_AT), [(0, "pattern")])
    mean, columns = pattern.mean((0, 2)), token_columns(model.config)
    rows = [
        (place, column, float(mean[place, columns == column].sum()))
        for place, column in product(model.config.places, range(-1, LOOKED_AT))
    ]
    return pd.DataFrame(rows, columns=["place", "column", "share"])
