"""Pairs of curves that have no grokking delay to report, or one that is easy to misread."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

import carrylens
from carrylens.curves.delay import delays
from carrylens.curves.readers.reading import Curve

STEPS = np.arange(0.0, 1000, 10)


def stairs(*levels, at=()):
    return np.array(levels)[np.searchsorted(at, STEPS, side="right")]


def table(train, test, names=("train_loss", "test_loss")):
    return delays([Curve(names[0], STEPS, train), Curve(names[1], STEPS, test)])


EARLY, LATE = stairs(2.3, 0.01, at=[100]), stairs(2.3, 0.01, at=[700])


def test_a_fit_within_one_logged_step_is_not_dated_to_step_0():
    assert table(stairs(2.3, 0.01, at=[10]), LATE).fitted.tolist() == [10]


@pytest.mark.parametrize(
    ("train", "test"),
    [
        pytest.param(stairs(0.01), LATE, id="fitted before the log began"),
        pytest.param(LATE, EARLY, id="the test loss leads"),
        pytest.param(np.exp(-STEPS / 100), 1.1 * np.exp(-STEPS / 100), id="both fall together"),
        pytest.param(
            stairs(2.3, 0.1, 1e-4, at=[100, 500]), stairs(2.3, 0.1, at=[100]), id="they part late"
        ),
    ],
)
def test_no_wait_gives_no_row(train, test):
    assert table(train, test).empty


def test_only_losses_are_paired():
    assert table(EARLY, LATE, ("train_grad_norm", "test_grad_norm")).empty
    assert table(EARLY, LATE, ("loss", "eval_loss")).delay.tolist() == [600]


def log(tail=1.2):
    """The test accuracy rises at step 3,000, but a few confident errors hold its loss up."""
    steps = np.arange(0.0, 20_001, 100)
    learnt = expit((steps - 3000) / 150)
    test_loss = np.where(steps < 15_000, 9 - 7.8 * learnt, tail)
    columns = {
        "train_loss": np.interp(steps, [0, 200], [4, 0.001]),
        "test_loss": np.where(steps < 200, 4, test_loss),
        "train_acc": np.interp(steps, [0, 200], [0.05, 1]),
        "test_acc": 0.05 + 0.91 * learnt,
    }
    return pd.DataFrame({"step": steps} | columns).set_index("step")


def rows(table):
    return carrylens.phases(table.reset_index()).grokking


@pytest.mark.parametrize("tail", [1.2, 0.7])
@pytest.mark.parametrize(
    "columns",
    [
        "train_loss test_loss test_acc",
        "test_acc train_loss",
        "train_acc test_acc",
        "test_acc test_loss train_acc train_loss",
    ],
)
def test_accuracy_decides_whatever_else_is_logged(columns, tail):
    table = log(tail)[columns.split()].assign(test_top5_acc=1.0, test_f1=1.0, lr=0.1)
    (row,) = rows(table).itertuples()
    assert (row.test, row.generalised_level) == ("test_acc", 0.8)
    assert (row.fitted, row.generalised, row.delay) == (200, 3300, 3100)
    assert (row.test_peak == pytest.approx(9)) == ("test_loss" in columns)


@pytest.mark.parametrize(
    "names",
    [
        ("loss", "eval_loss", "eval_accuracy"),
        ("Loss/train", "Loss/val", "Accuracy/val"),
        ("trainLoss", "valLoss", "valAcc"),
        ("train_ce_loss", "test_ce_loss", "test_exact_match_hard"),
    ],
)
def test_names_and_percentages(names):
    table = log()[["train_loss", "test_loss", "test_acc"]] * [1, 1, 100]
    (row,) = rows(table.set_axis(names, axis=1)).itertuples()
    assert (row.train, row.test) == (names[0], names[2])
    assert (row.generalised, row.generalised_level) == (3300, 80)


def test_a_chance_level_in_percent_does_not_pass_for_a_share():
    table = (100 * log()[["train_acc"]]).assign(test_acc=0.9)
    assert rows(table).generalised.isna().tolist() == [True]


def test_losses_stand_in_and_say_so(cli, tmp_path):
    log(0.7)[["train_loss", "test_loss"]].to_csv(tmp_path / "log.csv")
    text = cli("phases", tmp_path / "log.csv").out
    assert "Generalised: test_loss reaches 1." in text
    assert "so log that too" in text


@pytest.mark.parametrize("train_whole", [1, 100])
@pytest.mark.parametrize("test_whole", [1, 100])
@pytest.mark.parametrize("name", ["val_acc", "dev_acc", "held_out_acc", "heldout_acc", "te_acc"])
def test_neither_units_nor_the_test_sets_name_move_the_delay(train_whole, test_whole, name):
    steps = np.arange(0, 8000, 20)
    train, test = (np.where(steps < step, 0.01, 1.0) for step in (740, 5140))
    log = pd.DataFrame({"step": steps, "train_acc": train_whole * train, name: test_whole * test})
    assert carrylens.phases(log).grokking.delay.tolist() == [4400]
