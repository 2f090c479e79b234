"""Random questions with any carry pattern.

A pattern gives each column a kind. Within its kind, every digit pair is equally likely.
"""

import numpy as np
from numpy.random import Generator

from carrylens.arithmetic import tasks
from carrylens.arithmetic.addition import carries
from carrylens.arithmetic.questions import Digits, Mask, Questions, distinct, join
from carrylens.arithmetic.tasks import ANY, FORCED, NINE, pattern
from carrylens.support.errors import InputError

# The hundred digit pairs in order of their sum, so that each kind is one stretch of them.
_PAIRS = np.array(sorted(np.ndindex(10, 10), key=sum), np.int8)
_BELOW_9, _BELOW_10 = np.searchsorted(_PAIRS.sum(1), [9, 10])
_FIRST = np.array([0, _BELOW_9, _BELOW_10, 0])
_STOP = np.array([_BELOW_9, _BELOW_10, 100, 100])


def from_pattern(rng: Generator, kinds: Digits) -> Questions:
    pairs = rng.integers(_FIRST.take(kinds), _STOP.take(kinds))
    return Questions(_PAIRS[:, 0].take(pairs), _PAIRS[:, 1].take(pairs))


def redraw(rng: Generator, questions: Questions, where: Mask, kind: int) -> Questions:
    """The same questions with new pairs of one kind in the masked columns."""
    new = from_pattern(rng, pattern(len(questions), questions.digits, kind))
    return questions.with_columns(new, where)


def uniform(rng: Generator, count: int, digits: int) -> Questions:
    a, b = rng.integers(0, 10, (2, count, digits), dtype=np.int8)
    return Questions(a, b)


def enrich(
    rng: Generator, questions: Questions, batches: float, columns: float, batch_size: int
) -> Questions:
    """In a share of the batches, make a share of the columns sum to 9."""
    count = len(questions)
    chosen = np.repeat(rng.random(-(-count // batch_size)) < batches, batch_size)[:count]
    return redraw(rng, questions, chosen[:, None] & (rng.random(questions.a.shape) < columns), NINE)


def spread(rng: Generator, questions: Questions, most: float) -> Questions:
    """Give each question its own share of Sum9 columns, so that the longest cascades are common."""
    shares = rng.uniform(0, most, (len(questions), 1))
    return redraw(rng, questions, rng.random(questions.a.shape) < shares, NINE)


def enriched(rng: Generator, count: int, digits: int) -> Questions:
    """The test questions of Quirke, Neo and Barez: in 40 % of them, 40 % of columns sum to 9.

    They choose whole batches. Choosing single questions gives the same distribution, and keeps
    the questions independent, as an interval needs.
    """
    return enrich(rng, uniform(rng, count, digits), 0.4, 0.4, 1)


def with_depth(rng: Generator, count: int, digits: int, place: int, depth: int) -> Questions:
    """Uniform questions, given that a place has this depth. There are none if it never has."""
    if depth > place:
        return uniform(rng, 0, digits)
    if depth == 0:
        return with_case(rng, count, digits, place, tasks.BASE_ADD)
    kinds = pattern(count, digits, ANY)
    kinds[:, place - depth] = FORCED
    kinds[:, place - depth + 1 : place] = NINE
    return from_pattern(rng, kinds)


def with_case(rng: Generator, count: int, digits: int, place: int, case: str) -> Questions:
    """Uniform questions, given a place's case. There are none if the place never has it."""
    kinds = pattern(4 * count + 200, digits, ANY)
    if place > 0 and case in (tasks.USE_SUM9, tasks.NEAR_MISS):
        kinds[:, place - 1] = NINE
    # Every case that can occur is now at least 45 % of the draws, so one round is enough.
    drawn = from_pattern(rng, kinds)
    return drawn[carries.is_case(drawn, case)[:, place]][:count]


def fixed_set(rng: Generator, count: int, digits: int) -> Questions:
    """Distinct uniform questions. Some must be left over to test on."""
    if count >= 100**digits:
        raise InputError(
            f"there are only {100**digits:,} distinct {digits}-digit questions, too few to train "
            f"on {count:,} and test on others"
        )
    found = uniform(rng, 0, digits)
    while len(found) < count:
        found = distinct(join([found, uniform(rng, max(count, 1000), digits)]))
    return found[:count]
