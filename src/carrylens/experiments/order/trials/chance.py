"""Where the chance in the order comes from, and when it ends: the same weights on other data."""

import pandas as pd
from numpy.random import default_rng

from carrylens.experiments.order.streams import Stream
from carrylens.runs.recipe import Recipe
from carrylens.support.streams import MAX_SEED
from carrylens.training.drops import drop_table
from carrylens.training.trial import all_dropped, new_trial

DATA_SEEDS = range(9000, 9008)  # the same for every seed, so that the two are crossed
FORK_STEPS = (0, 80, 120, 160, 200, 300, 400)


def crossed(recipe: Recipe, seed: int) -> pd.DataFrame:
    """A trial for each data seed, under that seed's number."""
    trials = {str(other): new_trial(recipe, seed, data_seed=other) for other in DATA_SEEDS}
    return drop_table({name: t.train_until(all_dropped).losses for name, t in trials.items()})


def forks(recipe: Recipe, seed: int) -> pd.DataFrame:
    """A trial for each step at which the run is forked onto other questions, under that step."""
    parent, losses = new_trial(recipe, seed), {}
    for step in FORK_STEPS:
        other = int(default_rng([seed, Stream.OTHER_QUESTIONS, step]).integers(MAX_SEED))
        fork = parent.train_to(step).fork(data_seed=other)
        losses[str(step)] = fork.train_until(all_dropped).losses
    return drop_table(losses)
