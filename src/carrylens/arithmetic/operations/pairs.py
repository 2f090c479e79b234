"""Pairs of questions that differ in one variable of the algorithm."""

from dataclasses import dataclass

import numpy as np
from numpy.random import Generator

from carrylens.arithmetic.operations.operation import Operation
from carrylens.arithmetic.questions import Questions
from carrylens.arithmetic.tasks import (
    ANY,
    BASE_ADD,
    FORCE_CARRY,
    FORCED,
    NINE,
    QUIET,
    SUM9,
    pattern,
)


@dataclass(frozen=True)
class Variable:
    """A base task of one column, as it bears on the digit at one place."""

    place: int
    task: str
    column: int


def variables(operation: Operation, digits: int, reach: int) -> list[Variable]:
    """Every variable that can decide a digit from at most `reach` columns away, nearest first."""
    found = []
    for place in range(digits + 2):
        if place < digits:  # the leading digit and the sign have no column of their own
            found.append(Variable(place, BASE_ADD, place))
        below = operation.columns_below(digits, place)
        for column in reversed(range(max(below - reach, 0), below)):
            found.append(Variable(place, FORCE_CARRY, column))
            if column > 0:  # no carry enters the units, so their Sum9 never matters
                found.append(Variable(place, SUM9, column))
    return found


def draw_pairs(
    rng: Generator, operation: Operation, count: int, digits: int, variable: Variable
) -> tuple[Questions, Questions]:
    """Recipients and donors that differ in the variable's column alone; at most `count` of each.

    The other columns let this variable, and no other, decide the digit, so the donor's digit is
    the algorithm's counterfactual answer. ForceCarry goes on in half the pairs and off in the rest.
    Sum9 always goes on, and in half the pairs no carry waits below, so that the digit must stay:
    otherwise a model that takes every 9 for a carry would pass.
    """
    kinds, place, column = pattern(count, digits, ANY), variable.place, variable.column
    own = np.arange(digits) == column
    if variable.task == BASE_ADD:
        recipients = operation.from_pattern(rng, kinds, place)
        donors = operation.redraw(rng, recipients, own, ANY, place)
        before, after = (operation.base_task(q, BASE_ADD, place) for q in (recipients, donors))
        differs = before[:, column] != after[:, column]
        return recipients[differs], donors[differs]
    either = rng.choice([QUIET, FORCED], count)
    kinds[:, column + 1 : place] = NINE
    if variable.task == SUM9:
        kinds[:, column], kinds[:, column - 1] = QUIET, either
        recipients = operation.from_pattern(rng, kinds, place)
        return recipients, operation.redraw(rng, recipients, own, NINE, place)
    kinds[:, max(column - 1, 0)] = QUIET
    kinds[:, column] = either
    recipients, forced = operation.from_pattern(rng, kinds, place), (either == FORCED)[:, None]
    all_forced = operation.redraw(rng, recipients, own, FORCED, place)
    return recipients, operation.redraw(rng, all_forced, own & forced, QUIET, place)
