"""Curves that are passed as Python's data."""

import re
from collections import deque
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch

import carrylens
from carrylens.curves.readers import table
from carrylens.support.errors import InputError, InputWarning

pytestmark = pytest.mark.filterwarnings("error")  # a warning that no test asks for is a fault

STEPS, LOSS, OTHER = [0, 10, 20], [2.5, 1.25, 0.5], [4.0, 3.0, 2.0]
FRAME = pd.DataFrame({"step": STEPS, "loss": LOSS})
RECORDS = FRAME.to_dict("records")
SEEDS = pd.concat([FRAME.assign(seed=1), FRAME.assign(seed=2, loss=OTHER)])
TENSOR = torch.tensor(LOSS, requires_grad=True)

ONE_CURVE = {
    "frame": FRAME,
    "steps as the index": FRAME.set_index("step"),
    "steps as both": FRAME.set_index("step", drop=False),
    "an index of any name": FRAME.set_index("step").rename_axis("tokens"),
    "a shuffled index": FRAME.set_axis([7, 3, 5]),
    "dates as the index": FRAME.set_axis(pd.date_range("2025-01-01", periods=3)),
    "nullable types": FRAME.convert_dtypes().reindex([0, 1, 9, 2]),
    "numbers as text": FRAME.astype(str),
    "series": pd.Series(LOSS, STEPS, name="loss"),
    "structured array": FRAME.to_records(index=False),
    "lists": {"step": STEPS, "loss": LOSS},
    "arrays": {"Steps": np.array(STEPS), "loss": np.array(LOSS, np.float32)},
    "tensors": {"step": torch.tensor(STEPS), "loss": TENSOR.bfloat16()},
    "lists of tensors": {"step": range(0, 30, 10), "loss": list(TENSOR)},
    "a dict of series": {"loss": pd.Series(LOSS, STEPS)},
    "a frame's columns": dict(FRAME.set_axis([7, 8, 9])),
    "pairs": {"loss": list(zip(STEPS, LOSS, strict=True))},
    "values by step": {"loss": {20: 0.5, 0: 2.5, 10: 1.25}},
    "steps and values": {"loss": {"steps": STEPS, "values": LOSS}},
    "steps named after the curve": {"loss": LOSS, "loss_steps": STEPS},
    "records": RECORDS,
    "records of tensors": [{"step": s, "loss": v} for s, v in zip(STEPS, TENSOR, strict=True)],
    "records by step": {step: {"loss": value} for step, value in zip(STEPS, LOSS, strict=True)},
    "a history and notes": {"name": "a", "config": {"betas": [0.9, 0.99]}, "history": RECORDS},
    "a checkpoint": {"model": torch.nn.Linear(1, 3).state_dict(), "step": STEPS, "loss": LOSS},
}


@pytest.mark.parametrize("form", ONE_CURVE)
def test_the_form_of_the_data_does_not_change_its_curve(points, form):
    assert points(ONE_CURVE[form]) == {"loss": (STEPS, LOSS)}


@pytest.mark.parametrize(
    "data", [LOSS, deque(LOSS), np.array(LOSS), pd.Series(LOSS), pd.DataFrame(LOSS), TENSOR]
)
def test_bare_numbers_are_one_curve_by_position(points, data):
    assert points(data) == {"value": ([0, 1, 2], LOSS)}


TWO_RUNS = {
    "long": SEEDS,
    "two levels of index": SEEDS.set_index(["seed", "step"]),
    "pivoted": SEEDS.pivot(index="step", columns="seed"),
    "frames": {"seed 1": FRAME, "seed 2": FRAME.assign(loss=OTHER)},
    "stacked": pd.concat({"seed 1": FRAME, "seed 2": FRAME.assign(loss=OTHER)}),
    "shared steps": {"steps": STEPS, "seed 1": {"loss": LOSS}, "seed 2": {"loss": OTHER}},
    "a list": [{"seed": 1, "step": STEPS, "loss": LOSS}, {"seed": 2, "step": STEPS, "loss": OTHER}],
}


@pytest.mark.parametrize("form", TWO_RUNS)
def test_runs_are_told_apart(points, form):
    expected = {"seed 1 - loss": (STEPS, LOSS), "seed 2 - loss": (STEPS, OTHER)}
    assert points(TWO_RUNS[form]) == expected


def test_frames_side_by_side_keep_their_own_steps(points):
    both = pd.concat({"a": FRAME, "b": FRAME.assign(step=[1, 2, 3])[:2]}, axis=1)
    assert points(both) == {"a - loss": (STEPS, LOSS), "b - loss": ([1, 2], LOSS[:2])}


def test_a_key_that_names_the_metric_gives_the_kind():
    nested = {"step": STEPS, "acc": {"train": LOSS, "val": OTHER}}
    assert carrylens.phases(nested).kinds == {"acc/train": "accuracy", "acc/val": "accuracy"}
    means = SEEDS.rename(columns={"loss": "acc"}).groupby("step").agg({"acc": ["mean", "std"]})
    assert carrylens.phases(means).kinds == {"acc/mean": "accuracy", "acc/std": "other"}
    digits = {"step": STEPS, "acc": np.array([LOSS, OTHER]).T}
    assert carrylens.phases(digits).kinds == {"acc[0]": "accuracy", "acc[1]": "accuracy"}


@pytest.mark.parametrize("own", [[5, 15], [5, 15, 25]])
def test_evaluations_have_their_own_steps(points, own):
    found = points({"steps": STEPS, "loss": LOSS, "eval_steps": own, "val_loss": OTHER[: len(own)]})
    assert found == {"loss": (STEPS, LOSS), "val_loss": (own, OTHER[: len(own)])}


def test_a_rising_curve_is_not_taken_for_steps(points):
    data = {"loss": LOSS, "val_acc_epoch": [0.1, 0.2, 0.3], "correct_per_step": STEPS}
    assert list(points(data)) == list(data)


def test_a_list_that_the_steps_do_not_fit_warns(points):
    with pytest.warns(InputWarning, match="'val_loss' counts rows and 'loss' counts steps"):
        assert points({"step": STEPS, "loss": LOSS, "val_loss": [3, 1]})["val_loss"][0] == [0, 1]


def test_a_loss_that_was_saved_as_text_warns(points):
    with pytest.warns(InputWarning, match="left out 'val_loss', which holds text"):
        assert list(points({"loss": LOSS, "val_loss": ["tensor(2.)", "tensor(1.)"]})) == ["loss"]


def test_no_delay_is_given_between_lists_that_count_different_rows():
    train, test = np.repeat([2, 0.01], [20, 80]), np.repeat([2, 0.01], [40, 60])
    assert carrylens.phases({"loss": train, "val_loss": test[:-1]}).grokking.delay.tolist() == [20]
    with pytest.warns(InputWarning, match="100 rows and 'val_loss' has 50"):
        assert carrylens.phases({"loss": train, "val_loss": test[:50]}).grokking.empty


def test_nan_is_a_blank_in_pandas_and_a_divergence_elsewhere(points):
    expected = {"value": ([0, 2], [2, 1])}
    for blank in (pd.Series([2, np.nan, 1]), [2, None, 1], np.ma.masked_equal([2, 0, 1], 0)):
        assert points(blank) == expected
    for logged in (np.array([2, np.nan, 1]), [2, float("nan"), 1]):
        with pytest.warns(InputWarning, match="diverged"):
            assert points(logged) == expected


def test_the_users_data_is_left_as_it_was(points):
    array, frame = np.array([2, np.nan, 1]), SEEDS.copy()
    with pytest.warns(InputWarning):
        points({"array": array, "frame": frame})
    assert np.isnan(array[1])
    pd.testing.assert_frame_equal(frame, SEEDS)


LOOP = {}
LOOP["again"] = LOOP


@pytest.mark.parametrize(
    ("data", "message"),
    [
        ([], "is empty"),
        ({"lr": 0.1}, "no list of numbers among its keys ['lr']"),
        (pd.DataFrame(), "no curve"),
        (FRAME.T, "transpose it with .T"),
        (np.ones((2, 30)), "transpose"),
        ([LOSS, OTHER], "as a dict, by name"),
        ([FRAME, FRAME], "as a dict, by name"),
        ([object()], "not numbers"),
        (np.array(LOSS) * 1j, "complex"),
        (FRAME.assign(loss=[2, "oops", 1]), "row 1: cannot read 'oops'"),
        (FRAME.assign(step=[0, None, 2]), "row 1: 'step' needs a whole number"),
        (FRAME[["loss", "loss"]], "two columns are named 'loss'"),
        ({"a - loss": FRAME.set_index("step").loss, "a": FRAME}, "two curves are named 'a - loss'"),
        ({1: LOSS, "1": OTHER}, "written alike"),
        (torch.nn.Linear(2, 3).state_dict(), "weights, not curves"),
        (LOOP, "nested too deeply"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_data_names_the_cause(data, message):
    with pytest.raises(InputError, match=re.escape(message)):
        carrylens.phases(data)


@pytest.mark.parametrize("data", [FRAME, LOSS, RECORDS, {"loss": LOSS}, TENSOR])
def test_the_limits_hold_for_data(data, monkeypatch):
    monkeypatch.setattr(table, "MAX_ROWS", 2)
    with pytest.raises(InputError, match="has 3 rows"):
        carrylens.phases(data)


def test_the_example_in_the_manual():
    page = (Path(__file__).parents[3] / "docs" / "curve-files.md").read_text("utf-8")
    names = {}
    exec(re.search(r"```python\n(.*?)```", page, re.DOTALL)[1], names)
    changes = names["found"].changes.set_index("curve")
    assert changes.step.round(-2).to_dict() == {"base - loss": 900, "wide - loss": 500}


@pytest.mark.parametrize("with_steps", [True, False])
@pytest.mark.parametrize(
    "cells", [("3.5%", "4%"), ("0.3s", "0.4s"), ("0:01", "0:02"), ("1.86G", "1.93G"), (True, False)]
)
def test_readings_in_text_do_not_split_a_run(points, cells, with_steps):
    frame = pd.DataFrame({"step": range(6), "loss": LOSS + OTHER, "note": cells * 3})
    with pytest.warns(InputWarning, match="left out 'note'"):
        found = points(frame if with_steps else frame.drop(columns="step"))
    assert found == {"loss": (list(range(6)), LOSS + OTHER)}


def test_a_setting_that_looks_like_a_reading_splits_runs(points):
    sweep = pd.concat([FRAME.assign(data="10%"), FRAME.assign(data="50%", loss=OTHER)])
    assert points(sweep) == {"10% - loss": (STEPS, LOSS), "50% - loss": (STEPS, OTHER)}


def test_the_paths_of_a_glob_are_read(tmp_path):
    for name in "ab":
        FRAME.to_csv(tmp_path / f"{name}.csv", index=False)
    assert sorted(carrylens.phases(tmp_path.glob("*.csv")).names) == ["a - loss", "b - loss"]
