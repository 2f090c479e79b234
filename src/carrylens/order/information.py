"""What one operand digit tells about its answer digit, worked out exactly.

A head that starts out looking everywhere gets a push towards an operand digit only if that digit
alone helps. In a sum modulo 10 it does not: whatever a is, a + b is uniform.
"""

from functools import lru_cache

import numpy as np
from numpy.typing import NDArray
from scipy.special import rel_entr

from carrylens.model.layout import Layout

MAX_DIGITS = 6  # it counts the questions that give each possible answer


def information(layout: Layout, place: int) -> float:
    """In nats, given the answer digits that the place's position can see.

    The operand digit is one of the place's own column, or of the top column for the leading digit.
    """
    digits, visible = layout.digits, layout.visible_places(place)
    counts = _answer_counts(digits, min(place, digits - 1))
    unseen = [p for p in range(digits + 1) if p != place and p not in visible]
    joint = counts.sum(tuple(1 + p for p in unseen), keepdims=True) / counts.sum()
    with_operand = joint.sum(1 + place, keepdims=True)
    with_answer = joint.sum(0, keepdims=True)
    seen = with_answer.sum(1 + place, keepdims=True)
    if_independent = with_operand * with_answer / np.where(seen > 0, seen, 1)
    nats = float(rel_entr(joint, if_independent).sum())
    return nats if nats > 1e-14 else 0.0  # what is less is rounding


@lru_cache(MAX_DIGITS)
def _answer_counts(digits: int, column: int) -> NDArray[np.int64]:
    """`[a, c0, c1, ...]`: how many questions have digit a in this column, and the answer c."""
    counts = np.zeros((10, 2 * 10**digits), np.int64)  # [a, the whole answer]
    counts[range(10), np.arange(10) * 10**column] = 1
    other_digits = [*range(digits), *(other for other in range(digits) if other != column)]
    for power in other_digits:
        before = counts.copy()
        for shift in range(10**power, 10 * 10**power, 10**power):  # that digit is 1 to 9, or 0
            counts[:, shift:] += before[:, :-shift]
    by_digit = counts.reshape(10, 2, *[10] * digits)  # the leading digit first
    return by_digit.transpose(0, *range(digits + 1, 0, -1))
