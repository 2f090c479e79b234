"""How many of all questions training has seen."""

from dataclasses import replace

import numpy as np
import pytest

from carrylens.experiments.paper import story
from carrylens.reporting.seen import question_count, share_seen
from carrylens.runs.recipe import Recipe
from carrylens.training.data import last_seen


def counted(recipe):
    """The share of all questions that are in the very batches of seed 0."""
    questions = last_seen(recipe, 0, recipe.steps, recipe.steps * recipe.batch_size)
    minus = np.zeros(len(questions)) if questions.minus is None else questions.minus
    rows = np.column_stack([questions.a, questions.b, minus])
    return len(np.unique(rows, axis=0)) / question_count(recipe)


@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"steps": 1000},
        {"operation": "subtract"},
        {"operation": "mixed"},
        {"train_size": 40},
        {"train_size": 8000},
        {"start_step": 150},
    ],
)
def test_the_share_is_that_of_the_real_batches(settings):
    recipe = Recipe(**{"digits": 2, "steps": 200} | settings)
    assert share_seen(recipe) == pytest.approx(counted(recipe), rel=0.02)


@pytest.mark.parametrize("settings", [{"curriculum": "no-carry:150"}, {"sum9_spread": 0.9}])
def test_uneven_draws_see_less_and_the_words_allow_for_it(tiny_group, settings):
    recipe = Recipe(digits=2, steps=200, **settings)
    assert counted(recipe) < share_seen(recipe)
    assert "up to 72.2%" in story.seen_in_words(replace(tiny_group, recipe=recipe))
