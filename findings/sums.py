"""Questions made from their column sums, and answers from Python's integers.

They keep the second routes apart from the study's samplers and arithmetic. Only `every_head_group`
takes its questions from the study's sampler.
"""

import numpy as np
import torch

from carrylens import Questions

QUIET, NINE, FORCED = range(9), [9], range(10, 19)
PLACE = 3  # the highest with both a column of its own and one above it, in 5-digit sums


def draw(rng, count, digits, others=QUIET, **columns):
    """`c2=FORCED` gives column 2 one of those sums. Every fitting digit pair is equally likely."""
    a, b = np.zeros((2, count, digits), np.int8)
    for column in range(digits):
        allowed = columns.get(f"c{column}", others)
        pairs = [pair for pair in np.ndindex(10, 10) if sum(pair) in allowed]
        a[:, column], b[:, column] = rng.choice(pairs, count).T
    return Questions(a, b)


def redrawn(rng, questions, column, allowed):
    """The same questions but for one column."""
    a, b, new = questions.a.copy(), questions.b.copy(), draw(rng, len(questions), 1, allowed)
    a[:, column], b[:, column] = new.a[:, 0], new.b[:, 0]
    return Questions(a, b)


def digit(questions, place=PLACE):
    totals = [sum(map(int, text.split("+"))) for text in questions.texts()]
    return torch.tensor([total // 10**place % 10 for total in totals])
