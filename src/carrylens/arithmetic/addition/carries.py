"""The five tasks in a sum, carry depth, and the true answer.

Base tasks are `[question, column]`. Everything about answer digits is `[question, place]`, with
one more place than there are columns.
"""

import numpy as np

from carrylens.arithmetic.questions import Depths, Digits, Mask, Questions
from carrylens.arithmetic.tasks import DIGIT_TASKS, NEAR_MISS


def base_add(questions: Questions) -> Digits:
    return ((questions.a + questions.b) % 10).astype(np.int8)


def force_carry(questions: Questions) -> Mask:
    return questions.a + questions.b >= 10


def sum9(questions: Questions) -> Mask:
    return np.asarray(questions.a + questions.b == 9)


def depth(questions: Questions) -> Depths:
    """0 where no carry arrives; d where it was forced d columns below and crossed d - 1 Sum9s."""
    forced, nine = force_carry(questions), sum9(questions)
    depths = np.zeros((len(questions), questions.digits + 1), np.int16)
    for column in range(questions.digits):
        arriving = depths[:, column]
        passed_on = np.where(nine[:, column] & (arriving > 0), arriving + 1, 0)
        depths[:, column + 1] = np.where(forced[:, column], 1, passed_on)
    return depths


def digit_task(questions: Questions) -> Digits:
    """Index into `DIGIT_TASKS`. A carry is scored on the digit that receives it."""
    return np.minimum(depth(questions), 2).astype(np.int8)


def near_miss(questions: Questions) -> Mask:
    """Sum9 in the column below, as in UseSum9, yet no carry comes."""
    return np.asarray(np.pad(sum9(questions), ((0, 0), (1, 0))) & (depth(questions) == 0))


def is_case(questions: Questions, case: str) -> Mask:
    if case == NEAR_MISS:
        return near_miss(questions)
    return np.asarray(digit_task(questions) == DIGIT_TASKS.index(case))


def answer(questions: Questions) -> Digits:
    """By the school method, which is several times faster than going by `depth`."""
    sums = np.zeros((questions.digits + 1, len(questions)), np.int8)  # [place, question]
    sums[:-1] = (questions.a + questions.b).T
    for place in range(questions.digits):
        carry = (sums[place] >= 10).view(np.int8)
        sums[place] -= 10 * carry
        sums[place + 1] += carry
    return np.ascontiguousarray(sums.T)
