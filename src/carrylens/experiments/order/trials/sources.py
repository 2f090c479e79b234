"""Why the top place comes early: take away each source of information about its column."""

from dataclasses import replace
from typing import Any

import pandas as pd

from carrylens.experiments.order.trials.information import MAX_DIGITS, information
from carrylens.runs.recipe import Recipe
from carrylens.training import drops as rule
from carrylens.training.drops import Drops, drop_table
from carrylens.training.trial import low_dropped, new_trial, place_dropped

NO_LOSS = "no loss on the leading digit"
HIDDEN = "leading digit hidden"
NEITHER = "hidden, and no loss on it"
REVERSED = "answer reversed"
REVERSED_NEITHER = "reversed, and no loss on it"
PATIENCE = 5  # a trial waits this many times as long as the top place ordinarily takes


def removals(digits: int) -> dict[str, dict[str, Any]]:
    """The settings of each trial."""
    no_loss = {"place_weights": (1.0,) * digits + (0.0,)}
    hidden, backwards = {"hidden_places": (digits,)}, {"layout": "reversed-answer"}
    return {
        NO_LOSS: no_loss,
        HIDDEN: hidden,
        NEITHER: no_loss | hidden,
        REVERSED: backwards,
        REVERSED_NEITHER: no_loss | backwards,
    }


def without_sources(recipe: Recipe, seed: int, ordinary: Drops) -> pd.DataFrame:
    done, last = place_dropped(recipe.digits - 1), PATIENCE * rule.top(ordinary)
    trials = {name: new_trial(recipe, seed, **s) for name, s in removals(recipe.digits).items()}
    return drop_table({name: t.train_until(done, last).losses for name, t in trials.items()})


def without_hints(recipe: Recipe, seed: int) -> pd.DataFrame:
    """With neither source all is slow, so this waits longer, for the top and for a low place."""
    settings = removals(recipe.digits)[NEITHER]
    trial = new_trial(recipe, seed, steps=2 * recipe.steps, **settings)
    trial.train_until(place_dropped(recipe.digits - 1)).train_until(low_dropped(1))
    return drop_table({NEITHER: trial.losses})


def information_table(recipe: Recipe) -> pd.DataFrame:
    """For each way to show the answer, the `nats` at each place. No rows for very long sums."""
    settings = removals(recipe.digits)
    shown = {"ordinary": {}, HIDDEN: settings[HIDDEN], REVERSED: settings[REVERSED]}
    rows = [
        (name, place, information(replace(recipe, **changes).model_config().layout, place))
        for name, changes in shown.items()
        for place in range(recipe.digits + 1)
        if recipe.digits <= MAX_DIGITS
    ]
    return pd.DataFrame(rows, columns=["trial", "place", "nats"])
