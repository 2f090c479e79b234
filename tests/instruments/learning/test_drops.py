"""Drops on planted losses, and none where a model has only learnt to guess."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from carrylens.instruments.learning.drops import brief_losses, drops
from carrylens.runs.recipe import Recipe
from carrylens.runs.run import Run
from carrylens.support.errors import UnmeasurableError

GUESS, COIN = np.log(10), np.log(2)


def dated(guesses, falls, **settings):
    """Each place's loss is its guess's until the step at which it falls to 0."""
    recipe = Recipe(**{"digits": 2, "steps": 400} | settings)
    run = Run(Path("run"), recipe.model_config(), "planted", step=400, recipe=recipe, seed=0)
    steps = np.arange(run.first_step, 400)[:, None]
    table = drops(run, np.where(steps < falls, guesses, 0.0))
    return table.set_index("place").step.to_dict()


def test_each_place_is_dated_and_one_that_never_falls_is_blank():
    found = dated([GUESS, GUESS, COIN], [100, 999, 200])
    assert found == pytest.approx({0: 100, 1: np.nan, 2: 200}, abs=4, nan_ok=True)


def test_a_difference_has_a_sign_and_no_leading_digit():
    found = dated([GUESS, GUESS, 0, COIN], [100, 200, 0, 300], operation="subtract")
    assert found == pytest.approx({0: 100, 1: 200, 3: 300}, abs=4)


def test_a_mixed_model_guesses_its_sign_for_half_the_price():
    found = dated(
        [GUESS, GUESS, COIN / 2 - 0.01, COIN / 2 - 0.01], [9, 9, 999, 300], operation="mixed"
    )
    assert (np.isnan(found[2]), found[3]) == (True, pytest.approx(300, abs=4))


def test_questions_that_are_easier_to_guess_are_no_drop():
    """With nine columns in ten summing to 9, always saying 9 at the units costs about 0.5."""
    found = dated([0.55, GUESS, COIN], [200, 999, 999], sum9_batches=1, sum9_columns=0.9)
    assert found[0] == pytest.approx(200, abs=5)


def test_a_curriculum_without_carries_does_not_teach_the_leading_digit():
    steps = np.arange(400)[:, None]
    guesses = np.where(steps < 150, [2.16, 2.16, 0.001], [GUESS, GUESS, COIN])
    assert dated(guesses, [999, 999, 300], curriculum="no-carry:150")[2] == pytest.approx(
        300, abs=4
    )


def test_a_run_from_given_weights_counts_from_its_start_unless_it_knew_a_digit():
    assert dated([GUESS, GUESS, COIN], [200, 250, 300], start_step=100)[0] == pytest.approx(
        200, abs=4
    )
    with pytest.raises(UnmeasurableError, match="knew some digit"):
        dated([GUESS, GUESS, COIN], [0, 250, 300], start_step=100)


def test_brief_losses_are_means_at_the_middle_of_their_steps(tiny_run):
    run = replace(tiny_run, step=1000)
    table = brief_losses(run, np.tile(np.arange(1000.0)[:, None], 3))
    assert len(table) < 50 * 3
    assert (table.loss - table.step).abs().max() <= 0.5
