"""Pairs of questions that differ in one variable of the algorithm."""

from dataclasses import dataclass

import numpy as np
from numpy.random import Generator

from carrylens.addition.questions import Questions
from carrylens.addition.samplers import ANY, FORCED, NINE, QUIET, from_pattern, pattern, redraw
from carrylens.addition.tasks import BASE_ADD, FORCE_CARRY, SUM9, base_add


@dataclass(frozen=True)
class Variable:
    """A base task of one column, as it bears on the digit at one place."""

    place: int
    task: str
    column: int

    @property
    def distance(self) -> int:
        return self.place - self.column


def variables(digits: int, reach: int) -> list[Variable]:
    """Every variable that can decide a digit from at most `reach` columns away, nearest first."""
    found = []
    for place in range(digits + 1):
        if place < digits:  # the leading digit has no column of its own
            found.append(Variable(place, BASE_ADD, place))
        for column in reversed(range(max(place - reach, 0), place)):
            found.append(Variable(place, FORCE_CARRY, column))
            if column > 0:  # no carry enters the units, so their Sum9 never matters
                found.append(Variable(place, SUM9, column))
    return found


def draw_pairs(
    rng: Generator, count: int, digits: int, variable: Variable
) -> tuple[Questions, Questions]:
    """Recipients and donors that differ in the variable's column alone; at most `count` of each.

    The other columns let this variable, and no other, decide the digit, so the donor's digit is
    the algorithm's counterfactual answer. ForceCarry goes on in half the pairs and off in the rest.
    Sum9 always goes on, and in half the pairs no carry waits below, so that the digit must stay:
    otherwise a model that takes every 9 for a carry would pass.
    """
    kinds, column = pattern(count, digits, ANY), variable.column
    own = np.arange(digits) == column
    if variable.task == BASE_ADD:
        recipients = from_pattern(rng, kinds)
        donors = redraw(rng, recipients, own, ANY)
        differs = base_add(recipients)[:, column] != base_add(donors)[:, column]
        return recipients[differs], donors[differs]
    either = rng.choice([QUIET, FORCED], count)
    kinds[:, column + 1 : variable.place] = NINE
    if variable.task == SUM9:
        kinds[:, column], kinds[:, column - 1] = QUIET, either
        recipients = from_pattern(rng, kinds)
        return recipients, redraw(rng, recipients, own, NINE)
    kinds[:, max(column - 1, 0)] = QUIET
    kinds[:, column] = either
    recipients, forced = from_pattern(rng, kinds), (either == FORCED)[:, None]
    return recipients, redraw(rng, redraw(rng, recipients, own, FORCED), own & forced, QUIET)
