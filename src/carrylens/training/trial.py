"""A short run that lives in memory, and stops when it has answered its question.

It takes the same steps as `carrylens.train` with the same settings, to the last bit, and a fork of
it the same as `train(start=...)`. It only leaves out the files and the held-out scores, which would
cost more than the training.
"""

from collections.abc import Callable, Iterator, Sequence
from copy import deepcopy
from dataclasses import dataclass, replace
from itertools import islice
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from carrylens.model.transformer import Model
from carrylens.runs.recipe import Recipe
from carrylens.training import data, drops as rule
from carrylens.training.drops import Drops
from carrylens.training.optimiser import State, new_state, take_steps

STRIDE = 10  # steps between two looks at the losses

Done = Callable[[Drops], bool]


@dataclass
class Trial:
    """Training changes it in place."""

    recipe: Recipe
    seed: int
    state: State
    batches: Iterator[data.Batch]
    losses: NDArray[np.float64]  # [step, place], from step 0

    @property
    def step(self) -> int:
        return len(self.losses)

    @property
    def model(self) -> Model:
        """A copy of the weights as they are now."""
        return self.state.model.detached()

    @property
    def drops(self) -> Drops:
        return rule.drop_steps(self.losses)

    def train_to(self, step: float) -> "Trial":
        """But never past the recipe's last step."""
        count = int(min(step, self.recipe.steps)) - self.step
        if count > 0:
            tokens, digits = data.stacked(list(islice(self.batches, count)), 0)
            taken = take_steps(self.state, self.recipe, self.step, tokens, digits)
            self.losses = np.concatenate([self.losses, taken.cpu().numpy()])
        return self

    def train_until(self, done: Done, last: float = np.inf, stride: int = STRIDE) -> "Trial":
        while self.step < min(last, self.recipe.steps) and not done(self.drops):
            self.train_to(self.step + stride)
        return self

    def fork(self, **settings: Any) -> "Trial":
        recipe, state = replace(self.recipe, **settings), self.state
        copy = State(
            *deepcopy((state.model, state.first_moments, state.second_moments)), state.forward
        )
        batches = data.batches(recipe, self.seed, self.step)
        return Trial(recipe, self.seed, copy, batches, self.losses)

    def graft(self, donor: Model, names: Sequence[str]) -> "Trial":
        """A fork with some of another model's weights. Its optimiser is as it was."""
        fork = self.fork()
        for name in names:
            fork.state.model.weights[name].data.copy_(donor.weights[name])
        return fork


def new_trial(recipe: Recipe, seed: int, start: Model | None = None, **settings: Any) -> Trial:
    """At step 0, with the seed's own starting weights unless others are given."""
    recipe = replace(recipe, **settings)
    state = new_state(start or data.initial_model(recipe, seed), torch.device("cpu"))
    return Trial(
        recipe, seed, state, data.batches(recipe, seed, 0), np.empty((0, recipe.place_count))
    )


def low_dropped(count: int) -> Done:
    return lambda drops: rule.nth_low(drops, count) < np.inf


def place_dropped(*places: int) -> Done:
    return lambda drops: bool(np.isfinite(drops[list(places)]).all())


def all_dropped(drops: Drops) -> bool:
    return bool(np.isfinite(drops).all())
