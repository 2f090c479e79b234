"""What the low places compete for: remove a rival, stop the sharing, or move the top's carry."""

from collections.abc import Iterator, Sequence
from copy import deepcopy
from dataclasses import replace
from itertools import product

import numpy as np
import pandas as pd
import torch
from numpy.random import default_rng
from torch import Tensor

from carrylens.arithmetic.addition import carries, samplers
from carrylens.experiments.order.streams import Stream
from carrylens.experiments.order.trials.grafts import ATTENTION, PARTS
from carrylens.model.fast.folded import folded_forward
from carrylens.model.transformer import Model
from carrylens.runs.recipe import Recipe
from carrylens.training import drops as rule
from carrylens.training.data import Batch
from carrylens.training.drops import Drops, drop_table
from carrylens.training.trial import Trial, low_dropped, new_trial

NO_WINNER, NO_LAST = "no loss on the winner", "no loss on the last"
OWN_POSITIONS, OWN_REST = "own position vectors", "own neurons and values"
LATE = 1.5  # the second drop is late if it takes this many times the steps of the first
MOVED_COLUMN = 1  # its place is the commonest winner, and so has the most to lose


def without_a_rival(recipe: Recipe, seed: int, ordinary: Drops) -> pd.DataFrame:
    """Each trial runs until the runner-up's turn: the first drop if the winner is gone."""
    order, losses = np.argsort(rule.low(ordinary), kind="stable"), {}
    for name, gone, turn in ((NO_WINNER, order[0], 1), (NO_LAST, order[-1], 2)):
        weights = tuple(float(place != gone) for place in range(recipe.digits + 1))
        trial = new_trial(recipe, seed, place_weights=weights)
        losses[name] = trial.train_until(low_dropped(turn)).losses
    return drop_table(losses)


def without_sharing(recipe: Recipe, seed: int, ordinary: Drops) -> pd.DataFrame:
    """From the top place's drop on, each low place trains its own copy of some weights."""
    start = new_trial(recipe, seed).train_to(rule.top(ordinary))
    rest = [name for name in start.model.weights if name not in PARTS[ATTENTION]]
    copied = {OWN_POSITIONS: ["pos_embed.W_pos"], OWN_REST: rest}
    trials = {name: with_own_copies(start, own) for name, own in copied.items()}
    return drop_table({name: _until_second_drop(t).losses for name, t in trials.items()})


def with_own_copies(trial: Trial, names: Sequence[str]) -> Trial:
    """A fork in which each low place reads a copy of these weights, named as in "0/embed.W_E"."""
    fork = trial.fork()
    model = fork.state.model
    *low, top, leading = model.config.layout.positions

    # Each copy goes on with the original's moments.
    for tensors in (model.weights, fork.state.first_moments, fork.state.second_moments):
        for place, name in product(range(len(low)), names):
            tensors[f"{place}/{name}"] = deepcopy(tensors[name])

    def forward(model: Model, tokens: Tensor) -> Tensor:
        logits = []
        for place, position in enumerate(low):
            own = {name: model.weights[f"{place}/{name}"] for name in names}
            reader = Model(model.config, model.weights | own)
            logits.append(folded_forward(reader, tokens, [position]))
        return torch.cat([*logits, folded_forward(model, tokens, [top, leading])], dim=1)

    fork.state = replace(fork.state, forward=forward)
    return fork


def _until_second_drop(trial: Trial) -> Trial:
    """Or until it is known to be late."""

    def done(drops: Drops) -> bool:
        is_late = trial.step > LATE * rule.nth_low(drops, 1) + rule.WINDOW
        return is_late or low_dropped(2)(drops)

    return trial.train_until(done, stride=1)


def with_carry_moved(recipe: Recipe, seed: int) -> pd.DataFrame:
    """A trial, under the column's number, for each column that the top place's carry comes from.

    With the column just under the top, that is true addition but for the top's cascades.
    """
    losses = {}
    for column in (recipe.digits - 2, MOVED_COLUMN):
        trial = new_trial(recipe, seed)
        trial.batches = batches_with_carry_from(recipe, seed, column)
        losses[str(column)] = trial.train_until(low_dropped(1)).losses
    return drop_table(losses)


def batches_with_carry_from(recipe: Recipe, seed: int, column: int) -> Iterator[Batch]:
    """The two leftmost digits take their carry from this column. The others are true."""
    rng, layout = default_rng([seed, Stream.OTHER_QUESTIONS]), recipe.model_config().layout
    while True:
        questions = samplers.uniform(rng, recipe.batch_size, recipe.digits)
        sums, digits = questions.a + questions.b, carries.answer(questions).astype(np.int64)
        digits[:, -1], digits[:, -2] = np.divmod(sums[:, -1] + (sums[:, column] >= 10), 10)
        yield torch.from_numpy(layout.tokens(questions, digits)), torch.from_numpy(digits)
