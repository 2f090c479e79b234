"""From verdicts on neighbourhoods to exact numbers of whole sums, in Python's integers."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from carrylens.arithmetic.questions import Mask, Questions, distinct
from carrylens.model.transformer import Model
from carrylens.proof.certificate import Certificate, confirmed
from carrylens.proof.neighbourhoods.cases import LARGER, RIGHT, SMALLER, TOTAL, WRONG, ways
from carrylens.proof.neighbourhoods.judging import Verdicts

MAX_COUNTEREXAMPLES = 100


@dataclass(frozen=True, eq=False)
class LengthCertificate(Certificate):
    """It covers the sums of one length, with the positions at one offset."""

    digits: int
    offset: int = 0  # the one that answers are given with


def length_certificate(model: Model, verdicts: Sequence[Verdicts]) -> LengthCertificate:
    """`verdicts` are those of the first places, or of all."""
    digits = model.config.digits
    questions, finished = 100**digits, len(verdicts) == digits + 1
    unproved = [found != RIGHT for found in verdicts]
    wrong = [found == WRONG for found in verdicts]
    proved, not_wrong = sums_avoiding(unproved, digits), sums_avoiding(wrong, digits)
    bounds = [(0, questions)] * (digits + 1)
    for place in range(len(verdicts)):
        least = questions - sums_meeting(unproved[place], digits, place)
        bounds[place] = (least, questions - sums_meeting(wrong[place], digits, place))
    places = pd.DataFrame(bounds, columns=["correct_min", "correct_max"], dtype=object)
    return LengthCertificate(
        questions,
        proved if finished else 0,
        not_wrong,
        not_wrong - proved,
        finished,
        places.rename_axis("place").reset_index(),
        tuple(confirmed(model, _examples(wrong, digits))),
        digits,
    )


def sums_meeting(marked: Mask, digits: int, place: int) -> int:
    """How many sums have one of the marked cases at this place."""
    low, middle, top = map(ways, marked.shape[1:])
    by_carry = (marked @ top @ middle @ low).tolist()
    # Of the m * m pairs of numbers below the low column, m * (m - 1) / 2 carry into it.
    m = 10 ** max(place - 2, 0)
    below = [m * (m + 1) // 2, m * (m - 1) // 2]
    above = 100 ** max(digits - 1 - place, 0)
    return int(above * sum(count * below[carry] for carry, count in enumerate(by_carry)))


def sums_avoiding(marked: Sequence[Mask], digits: int) -> int:
    """How many sums have no marked case at any of these places, which are the first ones.

    Neighbouring places share two columns, so we go up place by place. `alive[carry, low, middle]`
    counts the ways to fill the columns up to the middle one, with no marked case so far.
    """
    alive = np.ones((1, 1, 1), object)
    for place, cases in enumerate(marked):
        carries, lows, _, tops = cases.shape
        # The middle column is the next place's low one, and it needs only the carry into it.
        carry_on = (np.arange(carries)[:, None] + TOTAL[:lows]) // 10
        ahead = np.zeros((2 if place >= 2 else 1, *cases.shape[2:]), object)  # [carry, middle, top]
        for carry in range(len(ahead)):
            ahead[carry] = alive[carry_on == carry].sum(0)[:, None]
        # Marked cases are usually few, so it is quicker to take them off than to add the others.
        carry_in, low, middle, top = np.nonzero(cases)
        np.subtract.at(ahead, (carry_on[carry_in, low], middle, top), alive[carry_in, low, middle])
        alive = ahead * ways(tops).astype(object)
    return int(alive.sum() * 100 ** max(digits - len(marked), 0))


def _examples(wrong: Sequence[Mask], digits: int) -> Questions:
    """Wrong cases, spread over the places, as sums that are otherwise all zeros."""
    places = [place for place, cases in enumerate(wrong) if cases.any()]
    found = []
    for place in places:
        cases = np.argwhere(wrong[place])
        for carry, *columns in cases[_spread(len(cases), MAX_COUNTEREXAMPLES / len(places))]:
            # It starts three columns below the units, and has one past the end: all stay 0.
            padded = np.zeros((2, digits + 4), int)
            padded[:, place] = 5 * carry
            padded[:, place + 1 : place + 4] = SMALLER[columns], LARGER[columns]
            found.append(padded[:, 3:-1])
    pairs = np.array(found, int).reshape(-1, 2, digits)[_spread(len(found), MAX_COUNTEREXAMPLES)]
    return distinct(Questions(pairs[:, 0], pairs[:, 1]))


def _spread(count: int, most: float) -> list[int]:
    """Evenly spaced indices."""
    chosen = min(count, math.ceil(most))
    return [index * count // chosen for index in range(chosen)]
