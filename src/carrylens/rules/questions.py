"""The questions on which a rule is fitted and tested."""

import numpy as np
from numpy.random import Generator

from carrylens import tasks
from carrylens.addition import samplers
from carrylens.circuits.mistakes import SUM9_COLUMNS
from carrylens.questions import Integers, Mask, Questions

UNIFORM, CASCADE_RICH = "uniform", "cascade-rich"


def cascade_rich(rng: Generator, count: int, digits: int) -> Questions:
    return samplers.enrich(rng, samplers.uniform(rng, count, digits), 1, SUM9_COLUMNS, 1)


def with_sum(
    rng: Generator, questions: Questions, column: int, sums: Integers, rows: Mask | bool = True
) -> Questions:
    """The same questions, but that in these rows a column has a random pair with the given sum."""
    a, b = questions.a.copy(), questions.b.copy()
    first = rng.integers(np.maximum(sums - 9, 0), np.minimum(sums, 9) + 1)
    a[:, column] = np.where(rows, first, a[:, column])
    b[:, column] = np.where(rows, sums - first, b[:, column])
    return Questions(a, b)


def close_calls(rng: Generator, count: int, digits: int, place: int) -> Questions:
    """Questions whose carry into a place is often a close call, as that is where models differ.

    The two columns below often sum to 8, 9 or 10, and a few have a run of Sum9 of any length.
    """
    questions = samplers.uniform(rng, count, digits)
    for column, share in zip(range(place - 1, -1, -1), (0.6, 0.1), strict=False):
        sums = rng.choice([8, 9, 10], count, p=[0.15, 0.7, 0.15])
        questions = with_sum(rng, questions, column, sums, rng.random(count) < share)
    run = np.where(rng.random(count) < 0.04, rng.integers(1, place + 1, count), 0)
    distance = place - np.arange(digits)
    return samplers.redraw(rng, questions, (distance > 0) & (distance <= run[:, None]), tasks.NINE)


def decided_by(rng: Generator, count: int, digits: int, place: int, column: int) -> Questions:
    """Questions in which every column between this one and the place sums to 9.

    The place's own column does not, or the digit written before it would give the carry away.
    """
    kinds = tasks.pattern(count, digits, tasks.ANY)
    kinds[:, column + 1 : place] = tasks.NINE
    if place < digits:
        kinds[:, place] = rng.choice([tasks.QUIET, tasks.FORCED], count)
    return samplers.from_pattern(rng, kinds)
