"""Using the explanation: to set the order, to start better, and to remove the order altogether."""

from itertools import permutations

import pandas as pd
from numpy.random import default_rng

from carrylens.arithmetic.addition import samplers
from carrylens.experiments.order.streams import Stream
from carrylens.model.batch import true_digits
from carrylens.model.forward import logits
from carrylens.model.transformer import Model
from carrylens.runs.recipe import Recipe
from carrylens.training.data import initial_model
from carrylens.training.drops import ORDINARY, drop_table
from carrylens.training.head_start import Aim, aimed
from carrylens.training.presets import PRESETS
from carrylens.training.trial import all_dropped, low_dropped, new_trial, place_dropped

PLACES = (0, 1, 2, 3)
ORDERS = tuple(permutations(PLACES))
WHOLE_ORDER, ROTARY = "whole order", "rotary"
ONE_PLACE, STAIRCASE = "one head start", "every head aimed"
# How many columns below its place each head looks, in many a trained model.
HEAD_DISTANCES = (0, 0, 1, 2)
GOAL = 0.98  # of whole answers
EVERY = 100  # steps between two scores
QUESTIONS = 4000


def asked_order(seed: int) -> tuple[int, ...]:
    """Any 24 seeds in a row try every order once."""
    return ORDERS[seed % len(ORDERS)]


def one_place_name(place: int) -> str:
    return f"head_start={place}"


def head_starts(recipe: Recipe, seed: int) -> pd.DataFrame:
    trials = {one_place_name(p): new_trial(recipe, seed, head_start=p) for p in PLACES}
    losses = {name: trial.train_until(low_dropped(1)).losses for name, trial in trials.items()}
    whole = new_trial(recipe, seed, head_start=asked_order(seed))
    return drop_table(losses | {WHOLE_ORDER: whole.train_until(place_dropped(*PLACES)).losses})


def rotary(recipe: Recipe, seed: int) -> pd.DataFrame:
    trial = new_trial(recipe, seed, positions="rotary")
    return drop_table({ROTARY: trial.train_until(all_dropped).losses})


def with_every_head_aimed(model: Model) -> Model:
    config = model.config
    aims = [
        Aim(place, place - distance, [head])
        for place in config.places
        for head, distance in enumerate(HEAD_DISTANCES)
        if 0 <= place - distance < config.digits
    ]
    return aimed(model, aims)


def races(seed: int) -> pd.DataFrame:
    """Whole-answer `accuracy` over the whole of `quick`'s training, from each `trial`'s start."""
    recipe = PRESETS["quick"]
    trials = {
        ORDINARY: new_trial(recipe, seed),
        ONE_PLACE: new_trial(recipe, seed, head_start=PLACES[seed % len(PLACES)]),
        STAIRCASE: new_trial(recipe, seed, with_every_head_aimed(initial_model(recipe, seed))),
    }
    questions = samplers.uniform(default_rng(Stream.LOOKS), QUESTIONS, recipe.digits)
    expected, rows = true_digits(questions), []
    for name, trial in trials.items():
        for step in range(EVERY, recipe.steps + 1, EVERY):
            said = logits(trial.train_to(step).model, questions).argmax(-1)
            rows.append((name, step, float((said == expected).all(1).float().mean())))
    return pd.DataFrame(rows, columns=["trial", "step", "accuracy"])
