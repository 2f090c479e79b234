"""The names of the paper's five tasks, and the kinds of column that they tell apart.

Subtraction has a twin of each task. The code calls both by the name in addition, and a table
gets its operation's own names last of all (`arithmetic/operations/tables.py`).
"""

from collections.abc import Sequence

import numpy as np

from carrylens.arithmetic.questions import Digits
from carrylens.support.errors import InputError

BASE_ADD, FORCE_CARRY, SUM9 = BASE_TASKS = ("BaseAdd", "ForceCarry", "Sum9")
USE_FORCE_CARRY, USE_SUM9 = "UseForceCarry", "UseSum9"

# The task of an answer digit at depth 0, 1, and 2 or more.
DIGIT_TASKS = (BASE_ADD, USE_FORCE_CARRY, USE_SUM9)
# Near misses are BaseAdd digits, but rare and telling enough to be scored apart as well.
NEAR_MISS = "NearMiss"
CASES = (*DIGIT_TASKS, NEAR_MISS)

# Kinds of column: it stops a carry, passes one on, forces one, or is any of those. In a sum, its
# digits add up to at most 8, to 9, or to at least 10.
QUIET, NINE, FORCED, ANY = range(4)


def pattern(count: int, digits: int, kind: int) -> Digits:
    """A `[question, column]` pattern of one kind, ready to be edited."""
    return np.full((count, digits), kind, np.int8)


def task_named(typed: str, among: Sequence[str]) -> str:
    """The task that a user means, in any letter case."""
    names = {name.lower(): name for name in among}
    if typed.strip().lower() not in names:
        raise InputError(f"unknown task {typed!r}; choose from {', '.join(among)}")
    return names[typed.strip().lower()]
