"""A small circuit for each place of a one-layer model: a few heads and a few directions.

All that the neurons know of a question is the residual stream after the heads. The circuit keeps
that stream's part along its directions, as written by its heads and by the last token read. The
other heads, and all other directions, take their values from an unrelated question.
"""

from collections.abc import Sequence

import numpy as np
import pandas as pd
import torch
from numpy.random import Generator, default_rng
from torch import Tensor

from carrylens.arithmetic import tasks
from carrylens.arithmetic.questions import Mask, join
from carrylens.model.by_operation import varying_places
from carrylens.model.fast.one_layer import Activations, digits_from
from carrylens.model.transformer import Model
from carrylens.support.streams import Stream

QUESTIONS = 1000  # uniform ones, and half as many again above a Sum9 column
LARGEST_SHARE = 0.25  # of the stream's dimensions
ENOUGH = 0.98  # of the accuracy, while choosing: a little is lost on other questions

CIRCUIT_COLUMNS = [
    "place",
    "heads",
    "dimensions",
    "dimension_share",
    "count",
    "intact",
    "circuit",
    "random",
    "cascades_kept",
]


class Trial:
    """Questions at one place, each with a donor, ready for many circuits to be tried on them."""

    def __init__(self, rng: Generator, model: Model, place: int) -> None:
        operation, digits = model.config.operation, model.config.digits
        self.columns_below = below = operation.columns_below(digits, place)
        # A circuit could fail above a Sum9 column and hardly lose accuracy on uniform questions.
        kinds = tasks.pattern(QUESTIONS // 2, digits, tasks.ANY)
        kinds[:, max(below - 1, 0) : below] = tasks.NINE
        uniform = operation.uniform(rng, QUESTIONS, digits)
        self.questions = join([uniform, operation.from_pattern(rng, kinds, place)])
        self.donors = operation.uniform(rng, len(self.questions), digits)
        self.model, self.true = model, operation.answer(self.questions)[:, place]
        self.own, self.donor = (
            Activations(model, asked, [place]) for asked in (self.questions, self.donors)
        )
        self.intact: Mask = digits_from(model, self.own.mid) == self.true

    def stream(self, heads: Sequence[int]) -> Tensor:
        """`[question, d]`, with the other heads resampled."""
        others = [head for head in range(self.model.config.heads) if head not in heads]
        w_out = self.model.weights["blocks.0.attn.W_O"].detach()[others]
        shift = (self.donor.z - self.own.z)[:, others]
        return self.own.mid + shift.flatten(1) @ w_out.flatten(0, 1)

    def right(self, heads: Sequence[int], directions: Tensor | None = None) -> Mask:
        """`directions` are orthonormal rows. Without them, the whole stream is kept."""
        mid = self.stream(heads)
        if directions is not None:
            mid = self.donor.mid + (mid - self.donor.mid) @ directions.T @ directions
        return np.asarray(digits_from(self.model, mid) == self.true)

    def is_enough(self, right: Mask) -> bool:
        parts = (slice(QUESTIONS), slice(QUESTIONS, None))
        return all(right[part].sum() >= ENOUGH * self.intact[part].sum() for part in parts)


def small_circuit(model: Model, width: int) -> tuple[pd.DataFrame, list[Tensor]]:
    """A row for each place that varies, and each row's directions `[direction, d]`.

    `width` is that of the stream before the model was narrowed, if it was.
    """
    found = [_of_place(model, place, width) for place in varying_places(model.config)]
    table = pd.DataFrame([row for row, _ in found], columns=CIRCUIT_COLUMNS)
    return table, [directions.cpu() for _, directions in found]


def _of_place(model: Model, place: int, width: int) -> tuple[dict[str, object], Tensor]:
    rng = default_rng([Stream.SMALL_CIRCUIT, place])
    choosing, scoring = Trial(rng, model, place), Trial(rng, model, place)
    heads = _needed_heads(choosing)
    directions = _needed_directions(choosing, heads, max(int(LARGEST_SHARE * width), 1))
    at_random = np.linalg.qr(rng.standard_normal(directions.T.shape)).Q.T
    right = scoring.right(heads, directions)
    control = scoring.right(heads, torch.from_numpy(at_random).to(directions))
    kept = right[QUESTIONS:][scoring.intact[QUESTIONS:]]
    row: dict[str, object] = {
        "place": place,
        "heads": "+".join(f"L0H{head}" for head in heads),
        "dimensions": len(directions),
        "dimension_share": len(directions) / width,
        "count": QUESTIONS,
        "intact": scoring.intact[:QUESTIONS].mean(),
        "circuit": right[:QUESTIONS].mean(),
        "random": control[:QUESTIONS].mean(),
        "cascades_kept": kept.mean() if scoring.columns_below >= 2 and len(kept) else np.nan,
    }
    return row, directions


def _needed_heads(trial: Trial) -> list[int]:
    heads = list(range(trial.model.config.heads))
    for head in tuple(heads):
        others = [other for other in heads if other != head]
        if others and trial.is_enough(trial.right(others)):
            heads = others
    return heads


def _needed_directions(trial: Trial, heads: Sequence[int], most: int) -> Tensor:
    """The fewest main components of the stream that are enough, or else as many as are allowed."""
    shift = trial.stream(heads) - trial.donor.mid
    components: Tensor = torch.linalg.eigh(shift.T @ shift).eigenvectors.T.flip(0)[:most]
    for count in range(1, len(components)):
        if trial.is_enough(trial.right(heads, components[:count])):
            return components[:count]
    return components
