"""How many of all possible questions a recipe's training has shown the model.

Questions for scoring are drawn apart from those for training. With few digits there are so few
questions that the two are still largely the same, and a score says little about new ones.
"""

import math

from carrylens.arithmetic.operations.choices import operations_named
from carrylens.runs.recipe import Recipe


def question_count(recipe: Recipe) -> int:
    return len(operations_named(recipe.operation)) * int(100**recipe.digits)


def share_seen(recipe: Recipe) -> float:
    """The expected share, from the recipe's first step to its last.

    With uneven draws this is the most to expect, as those repeat themselves more than uniform ones.
    """
    steps, count = recipe.most_steps - (recipe.start_step or 0), question_count(recipe)
    if recipe.min_digits:  # only the longest sums are among those questions
        steps //= recipe.digits - recipe.min_digits + 1
    if recipe.train_size:  # a batch holds no question twice
        in_a_batch = min(recipe.batch_size / recipe.train_size, 1)
        return recipe.train_size / count * (1 - (1 - in_a_batch) ** steps)
    return -math.expm1(steps * recipe.batch_size * math.log1p(-1 / count))
