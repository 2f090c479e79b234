"""Each trial, on a hand-built adder whose attention fails in a way that was planted."""

import math
from dataclasses import replace

import pytest
import torch

from carrylens.experiments.lengths import claims
from carrylens.experiments.lengths.trials import asking, forecast, theft
from carrylens.model.forward import read
from carrylens.model.handbuilt import build_adder
from carrylens.support.errors import UnmeasurableError
from carrylens.training.data import random_model

pytestmark = pytest.mark.usefixtures("few_long_sums")


def mended(model):
    """The edits after which every answer is right."""
    table = theft.edits(model, 0)
    return set(table[table.right == table.questions].edit)


def test_an_adder_is_right_at_every_length_and_an_untrained_model_at_none(coupled_adder):
    adder = coupled_adder()
    for trial in (asking.by_length, asking.by_both_lengths, theft.edits):
        table = trial(adder, 0)
        assert (table.right == table.questions).all()
        assert not trial(random_model(adder.config, 0), 0).right.any()
    assert list(asking.at_one_length(adder, 0, 30, 50).right) == [50, 50]
    assert not asking.first_wrong_digits(adder, 0).first_wrong.any()
    assert forecast.forecast(adder, 0).isna().all(axis=None)


def test_theft_is_mended_by_levelling_and_thinning_by_doubling(coupled_adder):
    assert mended(coupled_adder(thief=(3, 17))) == {theft.HIDDEN, theft.LEVELLED, theft.HIGHEST}
    thinned = mended(coupled_adder(idle=8.5))
    assert thinned == {theft.HIDDEN, theft.DOUBLED}


def test_the_first_wrong_digit_is_the_robbed_one_and_looks_at_the_thief(coupled_adder):
    model = coupled_adder(thief=(3, 17))
    table = asking.first_wrong_digits(model, 0).set_index("place")
    assert list(table.index[table.first_wrong > 0]) == [3]
    assert table.far_if_first_wrong[3] > 0.9
    assert table.far_if_right.drop(3).max() < 0.01
    looks = asking.attention_by_column(model, 0).set_index(["place", "column"]).share
    assert list(looks[3][looks[3] > 0.1].index) == [2, 17]  # one head still has the column below
    assert list(looks[4][looks[4] > 0.1].index) == [3, 4]


def test_a_thief_robs_any_sum_that_reaches_its_column(coupled_adder):
    table = asking.by_both_lengths(coupled_adder(thief=(3, 17)), 0)
    reaches = table[["first", "second"]].max(axis=1) > 17
    assert list(table.right < table.questions) == list(reaches)


@pytest.mark.parametrize("column", [12, 21])
def test_the_forecast_finds_the_length_that_brings_the_thief(column, coupled_adder, monkeypatch):
    model = coupled_adder(thief=(3, column))
    assert forecast.failing_length(model, 0) == column + 1
    monkeypatch.delattr(asking, "wrong_digits")  # it may ask nothing
    assert forecast.foretold_length(model) == column + 1


def test_the_table_of_scores_gives_the_attention_that_sums_get(coupled_adder):
    model = random_model(replace(coupled_adder().config, layer_norm=True), 0)
    longer = asking.at_digits(model, claims.JUST_TOO_LONG)
    (pattern,) = read(longer, asking.sums(0, 300, claims.JUST_TOO_LONG), [(0, "pattern")])
    far = (pattern * (asking.distances(longer.config) > asking.NEAR)[:, None]).sum(-1)
    from_table = forecast.far_share(model, forecast.score_table(model), claims.JUST_TOO_LONG)
    assert math.isclose(from_table, torch.max(far.mean(0)[1:]), abs_tol=0.02)


@pytest.mark.parametrize("trial", [asking.by_length, forecast.forecast])
def test_a_model_of_one_length_is_turned_down(trial):
    with pytest.raises(UnmeasurableError, match="positions"):
        trial(build_adder().model, 0)
