"""A seed's starting weights and its questions.

Each is drawn from a stream of its own, keyed by the seed and the step. So resuming needs no saved
random state, and recipes that share a seed start from the same weights and the same questions.
"""

import math
from collections.abc import Iterator

import numpy as np
import torch
from numpy.random import default_rng
from torch import Tensor

from carrylens.addition import samplers
from carrylens.addition.mixes import MIXES, parse_curriculum
from carrylens.addition.questions import Questions, join
from carrylens.addition.tasks import answer
from carrylens.model.config import weight_shapes
from carrylens.model.transformer import Model
from carrylens.runs.recipe import Recipe

_WEIGHTS, _FIXED_SET, _BATCHES = range(3)
# NumPy's cost is per call, so batches are prepared about this many questions at a time.
_QUESTIONS_AT_ONCE = 8192


def initial_model(recipe: Recipe, seed: int) -> Model:
    config, rng = recipe.model_config(), default_rng([seed, _WEIGHTS])
    weights = {}
    for name, shape in weight_shapes(config).items():
        if ".W_" in name:
            std = recipe.init_scale / math.sqrt(recipe.d_model)
            if name == "unembed.W_U" and recipe.unembed_std is not None:
                std = recipe.unembed_std
            weights[name] = torch.from_numpy(rng.standard_normal(shape, np.float32)) * std
        else:
            weights[name] = torch.ones(shape) if name.endswith(".w") else torch.zeros(shape)
    return Model(config, weights)


def train_set(recipe: Recipe, seed: int) -> Questions:
    """The fixed questions; none when the recipe draws fresh ones."""
    return samplers.fixed_set(default_rng([seed, _FIXED_SET]), recipe.train_size, recipe.digits)


def batches(recipe: Recipe, seed: int, start: int) -> Iterator[tuple[Tensor, Tensor]]:
    """Tokens and true digits for each step from `start` on."""
    layout, fixed = recipe.model_config().layout, train_set(recipe, seed)
    size = min(recipe.batch_size, len(fixed) or recipe.batch_size)
    span = max(_QUESTIONS_AT_ONCE // size, 1)
    for first in range(start - start % span, recipe.steps, span):
        rng = default_rng([seed, _BATCHES, first])
        if len(fixed):
            questions = fixed[np.concatenate([rng.choice(len(fixed), size, replace=False) for _ in range(span)])]
        else:
            questions = _fresh(rng, recipe, first, span)
        digits = answer(questions).astype(np.int64)
        tokens = torch.from_numpy(layout.tokens(questions, digits))
        prepared = zip(tokens.split(size), torch.from_numpy(digits).split(size), strict=True)
        yield from list(prepared)[max(start - first, 0) : recipe.steps - first]


def _fresh(rng: np.random.Generator, recipe: Recipe, first: int, span: int) -> Questions:
    size = recipe.batch_size
    questions = samplers.uniform(rng, span * size, recipe.digits)
    if recipe.sum9_batches:
        questions = samplers.enrich(rng, questions, recipe.sum9_batches, recipe.sum9_columns, size)
    parts, done = [], 0
    for mix, until in parse_curriculum(recipe.curriculum):
        stop = min(max(until - first, 0), span) * size
        parts.append(MIXES[mix](rng, questions[done:stop]))
        done = stop
    return join([*parts, questions[done:]])
