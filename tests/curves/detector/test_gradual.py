"""A curve that ends far from where it began is never passed over in silence."""

import numpy as np
import pandas as pd
import pytest
from scipy.signal import lfilter

import carrylens
from carrylens.curves.detector.changes import detect
from carrylens.curves.phases import TOO_BRIEF, TOO_FEW

# Each falls from 1, as a function of the share of the run; and when it is half way down.
DECAYS = {
    "straight": (lambda share: 1 - share, 0.5),
    "exponential": (lambda share: np.exp(-5 * share), 0.137),
    "power law": (lambda share: 1 / (1 + 9 * share), 0.091),
}


@pytest.mark.parametrize("decay", DECAYS)
@pytest.mark.parametrize("points", [15, 100, 3000])
@pytest.mark.parametrize("sign", [1, -1])
@pytest.mark.parametrize("higher_is_better", [False, True])
def test_a_smooth_move_either_way_is_dated_as_gradual(decay, points, sign, higher_is_better):
    shape, half_way = DECAYS[decay]
    steps = np.linspace(0, 1, points)
    values = sign * shape(steps) + np.random.default_rng(points).normal(0, 0.02, points)
    found = detect(steps, values, higher_is_better=higher_is_better)
    (move,) = found.gradual
    assert found.changes + found.setbacks == ()
    assert move.step == pytest.approx(half_way, abs=0.04)
    assert (move.before, move.after) == pytest.approx((sign, sign * shape(1)), abs=0.1)


def test_a_climb_that_is_only_three_times_its_noise():
    values = np.linspace(0.1, 0.4, 1000) + np.random.default_rng(0).normal(0, 0.1, 1000)
    (move,) = carrylens.phases({"acc": values}).gradual.itertuples()
    assert move.after - move.before > 0.2


def test_a_fall_is_dated_though_a_setback_undoes_it():
    steps = np.arange(500.0)
    found = detect(steps, 2 * np.exp(-steps / 20) + 2 * (steps > 300))
    assert [move.step for move in found.gradual] == pytest.approx([20 * np.log(2)], abs=1)
    assert len(found.setbacks) == 1


@pytest.mark.parametrize("memory", [0, 0.8])
def test_noise_alone_is_no_move(memory):
    noises = lfilter([1], [1, -memory], np.random.default_rng(0).normal(size=(50, 300)))
    assert sum(bool(detect(np.arange(300.0), noise).gradual) for noise in noises) <= 1


def test_text_json_and_python_agree(cli, cli_json, tmp_path):
    steps = np.arange(100)
    columns = {
        "slow": np.exp(-steps / 20),
        "brief": 1.0 * (steps == 0),
        "short": np.where(steps < 6, 2.0 - steps / 3, np.nan),
        "flat": 1.0,
    }
    pd.DataFrame({"step": steps} | columns).to_csv(log := tmp_path / "log.csv", index=False)
    found = carrylens.phases(log)
    assert found.gradual.curve.tolist() == ["slow", "brief"]
    assert found.caveats == {"brief": (TOO_BRIEF,), "short": (TOO_FEW,)}
    said = [(len(c["gradual"]), c["caveats"]) for c in cli_json("phases", log)["curves"]]
    assert said == [(1, []), (1, [TOO_BRIEF]), (0, [TOO_FEW]), (0, [])]
    text = cli("phases", log).out
    assert "No phase change in: flat\n" in text
    assert "slow" in text.partition("Gradual")[2]
    assert f"short: {TOO_FEW}" in text
    assert "brief: its move spans too few points" in text
