"""How far up the charts of a loss reach."""

from dataclasses import replace

import pandas as pd
import pytest

from carrylens.evidence import tables
from carrylens.reporting.charts import curve_charts
from carrylens.reporting.charts.style import chart_spec


def with_curves(run, curves):
    return replace(run, stored=run.stored | {tables.CURVES: curves})


@pytest.mark.parametrize(("start", "later", "top"), [(30, 1, 3), (30, 5.5, 6), (2.6, 9, None)])
def test_a_wild_start_is_cut_off_but_a_later_rise_is_not(tiny_group, start, later, top):
    curve = pd.DataFrame({"step": [0, 10, 20, 30, 40], "value": [start, 2.3, 0.7, later, 0.1]})
    curves = pd.concat(curve.assign(curve=f"place {place}") for place in range(3))
    run = with_curves(tiny_group.runs[0], curves)
    for draw in (curve_charts.all_digits, curve_charts.digit_losses):
        spec = chart_spec(draw(run, tiny_group, "Test loss"))
        y = spec.get("spec", spec)["layer"][0]["encoding"]["y"]
        assert y["scale"].get("domain") == (top and [0, top])
        assert y["title"] == (f"loss, cut off at {top}" if top else "loss")


def test_a_loss_that_never_gets_down_to_guessing_is_drawn_whole(tiny_group):
    curve = pd.DataFrame({"curve": "place 0", "step": [0, 10, 20], "value": [30, 22, 10]})
    run = with_curves(tiny_group.runs[0], curve)
    y = chart_spec(curve_charts.all_digits(run, tiny_group, "Loss"))["layer"][0]["encoding"]["y"]
    assert "domain" not in y["scale"]
