"""The length of each step's sums, where their coupled positions start, and `far_penalty`.

Lengths and offsets depend on the step alone, and not on the seed, so that seeds can be stacked.
"""

import math
from functools import lru_cache

import numpy as np
import torch
import torch.nn.functional as F
from numpy.random import default_rng
from numpy.typing import NDArray
from torch import Tensor

from carrylens.model.any_model import Site
from carrylens.model.config import ModelConfig, rows_needed
from carrylens.model.transformer import Model, plain_forward
from carrylens.runs.recipe import Recipe
from carrylens.support.streams import Stream


def digits_at(recipe: Recipe, step: int) -> int:
    """Every length comes once in each round, in a new order."""
    if recipe.min_digits is None:
        return recipe.digits
    round, turn = divmod(step, count := recipe.digits - recipe.min_digits + 1)
    return recipe.min_digits + _order(round, count)[turn]


@lru_cache(16)
def _order(round: int, count: int) -> list[int]:
    return [int(turn) for turn in default_rng([Stream.LENGTHS, round]).permutation(count)]


def is_finite(recipe: Recipe, first: int, losses: NDArray[np.floating]) -> NDArray[np.bool_]:
    """For each step of `[step, place]`. A place that the step's sums lack has no loss at all."""
    is_sound = np.isfinite(losses)
    if recipe.min_digits is not None:
        for row in range(len(losses)):
            is_sound[row, digits_at(recipe, first + row) : recipe.digits] = True
    return np.asarray(is_sound.all(1))


def offsets_at(config: ModelConfig, step: int, count: int) -> NDArray[np.int64]:
    """One for each question, anywhere that leaves it room in the table of positions."""
    room = config.context - rows_needed(config.layout, config.positions)
    return default_rng([Stream.OFFSETS, step]).integers(room + 1, size=count)


def is_penalised(recipe: Recipe, step: int) -> bool:
    """In the second half of training. Sooner, it can fix a head on a wrong column for good."""
    return recipe.far_penalty > 0 and 2 * step >= recipe.steps


def with_far_attention(model: Model, tokens: Tensor, offsets: Tensor) -> tuple[Tensor, Tensor]:
    """The logits, and a measure of the attention that far tokens would take if they were there.

    A short sum never shows two far positions together, so nothing keeps their score low. But the
    other questions of its batch stand at other offsets. Each lends one token, which is scored as
    if it were in view. The measure is the mean of -log(the share that a head's own tokens keep).
    """
    config, layout = model.config, model.config.layout
    seen: dict[Site, Tensor] = {}

    def keep(layer: int, kind: str, activation: Tensor) -> Tensor:
        seen[layer, kind] = activation
        return activation

    logits = plain_forward(model, tokens, layout.positions, keep, offsets)
    lenders = torch.arange(len(offsets), device=offsets.device)
    lent = 1 + lenders % (layout.length - 1)  # each token in turn, but for the start token
    positions = offsets + offsets.new_tensor(layout.coupled_positions)[lent]
    above = positions - offsets[:, None]  # [question, lender]
    is_own = (above >= 0) & (above < rows_needed(layout, config.positions))
    taken = []
    for layer in range(config.layers):
        queries, keys = seen[layer, "q"] / math.sqrt(config.d_head), seen[layer, "k"][lenders, lent]
        far = torch.einsum("qphe,khe->qphk", queries, keys)
        far = far.masked_fill(is_own[:, None, None], -1e4)  # a row of -inf would have no gradient
        taken.append(F.softplus(far.logsumexp(-1) - seen[layer, "scores"].logsumexp(-1)).mean())
    return logits, torch.stack(taken).mean()
