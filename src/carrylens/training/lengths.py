"""The length of each step's sums, and where their coupled positions start.

Both depend on the step alone, and not on the seed, so that seeds can be stacked.
"""

from functools import lru_cache

import numpy as np
from numpy.random import default_rng
from numpy.typing import NDArray

from carrylens.model.config import ModelConfig, rows_needed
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
