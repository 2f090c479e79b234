"""Each claim on lengths, where it is true and where it is false. Most are on planted models."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from carrylens.evidence.finding import find
from carrylens.evidence.results import Group, Results
from carrylens.evidence.tables import ACCURACY, CHANGES
from carrylens.experiments.lengths import claims, plan, tables
from carrylens.experiments.lengths.headlines import headlines
from carrylens.experiments.lengths.trials import forecast, theft


def group(name, seeds):
    """Each seed is given as its tables."""
    scores = {ACCURACY: pd.DataFrame({"accuracy": [1.0]})}
    runs = [Results(f"run-{n}", n, "complete", scores | own) for n, own in enumerate(seeds)]
    return Group(name, 10, None, tuple(runs))


def verdict(claim, own, *controls):
    return find(claim, [group(claim.recipe, [own] * 8), *controls]).verdict


def scores(digits, uniform, enriched=None):
    right = [uniform, uniform if enriched is None else enriched]
    kinds = ["uniform", "enriched"]
    return pd.DataFrame(
        {"digits": digits, "distribution": kinds, "questions": 5000, "right": right}
    )


def changes(steps):
    steps = np.array(steps, float)
    curves = [f"place {place}" for place in range(len(steps))]
    columns = {"step": steps, "onset": steps - 50, "end": steps + 50, "before": 2.3, "after": 0}
    return {CHANGES: pd.DataFrame({"curve": curves} | columns)}


@pytest.mark.parametrize(
    ("enriched", "expected"), [(4999, "supported"), (4995, "inconclusive"), (4950, "refuted")]
)
def test_the_window_must_reach_its_bar_on_both_kinds_of_question(enriched, expected):
    own = {tables.WINDOW_TARGET: scores(200, 5000, enriched)}
    assert verdict(claims.WINDOW_REACHES, own) == expected


@pytest.mark.parametrize(
    ("right", "without", "expected"),
    [(4900, 0, "supported"), (4500, 0, "refuted"), (4900, 4900, "inconclusive")],
)
def test_the_penalty_gets_no_credit_for_what_its_control_can_do(right, without, expected):
    own = {tables.PENALTY_TARGET: scores(140, right)}
    control = group(plan.NO_PENALTY, [{tables.PENALTY_TARGET: scores(140, without)}] * 5)
    assert verdict(claims.PENALTY_REACHES, own, control) == expected
    assert verdict(claims.PENALTY_REACHES, own) == "not_tested"


@pytest.mark.usefixtures("few_long_sums")
@pytest.mark.parametrize(
    ("planted", "steals", "alone"),
    [
        ({"thief": (3, 17)}, "supported", "supported"),
        ({"idle": 8.5}, "refuted", "refuted"),
        ({"thief": (3, 17), "idle": 7.6}, "supported", "refuted"),
        ({}, "inconclusive", "inconclusive"),  # nothing is wrong, so nothing is mended
    ],
)
def test_theft_is_told_from_thinning(planted, steals, alone, coupled_adder, monkeypatch):
    monkeypatch.setattr(theft, "LADDER", (claims.JUST_TOO_LONG, claims.FAR_TOO_LONG))
    own = {tables.EDITS: theft.edits(coupled_adder(**planted), 0)}
    assert (verdict(claims.THEFT, own), verdict(claims.THEFT_ALONE, own)) == (steals, alone)


@pytest.mark.usefixtures("few_long_sums")
@pytest.mark.parametrize(
    ("planted", "expected"), [({"thief": (3, 17)}, "supported"), ({"idle": 8.5}, "refuted")]
)
def test_the_forecast_sees_theft_and_not_a_slight_thinning(planted, expected, coupled_adder):
    own = {tables.FORECAST: forecast.forecast(coupled_adder(**planted), 0)}
    assert verdict(claims.FORETOLD, own) == expected


def test_the_forecast_is_told_beside_its_rival():
    pairs = [(10, 10), (20, 20), (20, 20), (22, 20), (40, 40)]
    seeds = [{tables.FORECAST: pd.DataFrame([p], columns=["foretold", "found"])} for p in pairs]
    groups = [group(plan.NO_WINDOW, seeds)]
    (headline,) = headlines(groups, [find(claims.FORETOLD, groups)])
    assert "within 25% in 5 of 5 seeds, and off by 2% on average" in headline.text
    assert "that close in 3, and off by 30%" in headline.text
    assert "the closer in 2 of 5 seeds, and the median in 1" in headline.text


def test_digits_change_together_only_if_they_change_and_the_control_does_not():
    together, apart = changes(range(300, 310)), changes(range(300, 1300, 100))
    control = group(plan.ONE_LENGTH, [apart] * 5)
    assert verdict(claims.TOGETHER, together, control) == "supported"
    assert verdict(claims.TOGETHER, apart, control) == "refuted"
    assert verdict(claims.TOGETHER, changes([300]), control) == "refuted"
    blind = replace(control, runs=group("", [together] * 5).runs)
    assert verdict(claims.TOGETHER, together, blind) == "inconclusive"
