"""The question families of the paper's section 2.8, each with a matched control."""

from dataclasses import dataclass

import numpy as np
from numpy.random import Generator

from carrylens.arithmetic.operations.adding import ADDITION
from carrylens.arithmetic.operations.operation import Operation
from carrylens.arithmetic.questions import Questions
from carrylens.arithmetic.tasks import (
    ANY,
    FORCE_CARRY,
    FORCED,
    NINE,
    QUIET,
    SUM9,
    USE_SUM9,
    pattern,
    task_named,
)
from carrylens.support.errors import InputError

FAMILY_TASKS = (FORCE_CARRY, SUM9, USE_SUM9)
# The paper keeps the other columns quiet. Uniform ones show whether a result survives company.
SURROUNDS = ("quiet", "uniform")


@dataclass(frozen=True)
class Family:
    """Questions that show a task in one column, or in all if `column` is None.

    For UseSum9, `column` sums to 9 and the column below forces the carry that crosses it.
    """

    task: str
    column: int | None
    digits: int
    surround: str = "quiet"
    has_leading_digit: bool = True  # as in `Layout`
    operation: Operation = ADDITION

    @property
    def places(self) -> tuple[int, ...]:
        """Where the task is scored: on the digit above its column."""
        if self.column is None:
            places = range(1, self.digits + self.has_leading_digit)
            return tuple(p for p in places if self.operation.columns_below(self.digits, p))
        return (self.operation.place_above(self.digits, self.column),)

    def sample(self, rng: Generator, count: int) -> tuple[Questions, Questions]:
        """Questions, and controls that differ only in having the telling column quiet.

        The controls of UseSum9 keep the Sum9 column and lose the carry: they are near misses.
        """
        columns = np.arange(self.digits)
        own = columns >= 0 if self.column is None else columns == self.column
        below = np.append(own[1:], False)
        kinds = pattern(count, self.digits, QUIET if self.surround == "quiet" else ANY)
        if self.task != FORCE_CARRY:
            kinds[:, below] = FORCED if self.task == USE_SUM9 else QUIET
        kinds[:, own] = FORCED if self.task == FORCE_CARRY else NINE
        questions = self.operation.from_pattern(rng, kinds, self.places[0])
        telling = below if self.task == USE_SUM9 else own
        return questions, self.operation.redraw(rng, questions, telling, QUIET, self.places[0])

    def overshoot(self, rng: Generator, questions: Questions) -> Questions:
        """Sum9's other control: the same questions with a carry forced where the 9 was."""
        own = np.array([self.column in (None, column) for column in range(self.digits)])
        return self.operation.redraw(rng, questions, own, FORCED, self.places[0])


def families(
    digits: int, has_leading_digit: bool = True, operation: Operation = ADDITION
) -> list[Family]:
    """Every family that exists with this many digits, and has a place to be scored at."""
    found = []
    scored_columns = digits if has_leading_digit else digits - 1
    for task in FAMILY_TASKS:
        if task == USE_SUM9:
            columns = range(1, scored_columns)  # the carry has to come from a column below
        else:
            columns = range(scored_columns)
            found.append(Family(task, None, digits, "quiet", has_leading_digit, operation))
        found += [
            Family(task, column, digits, surround, operation=operation)
            for column in columns
            for surround in SURROUNDS
        ]
    return [family for family in found if family.places]


def carrying_families(
    digits: int, has_leading_digit: bool = True, operation: Operation = ADDITION
) -> list[Family]:
    """Those whose questions have a carry that an ablation could lose."""
    return [
        family for family in families(digits, has_leading_digit, operation) if family.task != SUM9
    ]


def find_families(
    digits: int,
    task: str | None,
    column: int | None,
    has_leading_digit: bool = True,
    operation: Operation = ADDITION,
) -> list[Family]:
    """The families that a user means. None stands for every task, or every column."""
    task = None if task is None else task_named(task, FAMILY_TASKS)
    every = families(digits, has_leading_digit, operation)
    found = [f for f in every if task in (None, f.task) and column in (None, f.column)]
    if column == digits - 1 and not has_leading_digit:
        raise InputError(f"column {column} carries into the leading digit, which this model lacks")
    if not found:
        names = operation.task_names
        raise InputError(
            f"{digits}-digit questions have columns 0 to {digits - 1}, and {names[USE_SUM9]} needs "
            f"a column below its own: there is no {names[task] if task else 'task'} for column "
            f"{column}"
        )
    return found
