"""What one operand digit tells about its answer digit, worked out exactly.

A head that starts out looking everywhere gets a push towards an operand digit only if that digit
alone helps. In a sum modulo 10 it does not: whatever a is, a + b is uniform.
"""

from functools import lru_cache

import numpy as np
from numpy.typing import NDArray
from scipy.special import rel_entr

from carrylens.arithmetic.operations.operation import PLUS, Operation
from carrylens.arithmetic.questions import Questions
from carrylens.model.layout import Layout

MAX_DIGITS = 6  # it counts the questions that give each possible answer


def information(layout: Layout, place: int) -> float:
    """In nats, given the answer digits that the place's position can see.

    The operand digit is one of the place's own column, or else of the top column.
    """
    digits, visible = layout.digits, layout.visible_places(place)
    counts = _answer_counts(layout.only_operation, digits, min(place, digits - 1))
    unseen = [p for p in range(digits + 2) if p != place and p not in visible]
    joint = counts.sum(tuple(1 + p for p in unseen), keepdims=True) / counts.sum()
    with_operand = joint.sum(1 + place, keepdims=True)
    with_answer = joint.sum(0, keepdims=True)
    seen = with_answer.sum(1 + place, keepdims=True)
    if_independent = with_operand * with_answer / np.where(seen > 0, seen, 1)
    nats = float(rel_entr(joint, if_independent).sum())
    return nats if nats > 1e-14 else 0.0  # what is less is rounding


@lru_cache(MAX_DIGITS)
def _answer_counts(operation: Operation, digits: int, column: int) -> NDArray[np.int64]:
    """`[a, c0, c1, ..., sign]`: how many questions have digit a in this column, and answer c."""
    by_total = _total_counts(digits, column)
    # Questions whose twins have one total have one answer. So one twin for each total will do.
    totals, powers = np.arange(by_total.shape[1]), 10 ** np.arange(digits)
    first = np.minimum(totals, 10**digits - 1)
    twins = Questions(first[:, None] // powers % 10, (totals - first)[:, None] // powers % 10)
    answers = operation.answer(operation.posed(twins)).astype(np.int64)
    answers[:, -1] -= PLUS
    counts = np.zeros((10, *[10] * digits, 2, 2), np.int64)
    counts[:, *answers.T] = by_total
    return counts


def _total_counts(digits: int, column: int) -> NDArray[np.int64]:
    """`[a, total]`: how many sums have digit a in this column, and that total."""
    counts = np.zeros((10, 2 * 10**digits - 1), np.int64)
    counts[range(10), np.arange(10) * 10**column] = 1
    other_digits = [*range(digits), *(other for other in range(digits) if other != column)]
    for power in other_digits:
        before = counts.copy()
        for shift in range(10**power, 10 * 10**power, 10**power):  # that digit is 1 to 9, or 0
            counts[:, shift:] += before[:, :-shift]
    return counts
