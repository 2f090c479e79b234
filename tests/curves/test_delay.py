"""Pairs of curves that have no grokking delay to report, or one that is easy to misread."""

import numpy as np
import pytest

from carrylens.curves.delay import delays
from carrylens.curves.reading import Curve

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
