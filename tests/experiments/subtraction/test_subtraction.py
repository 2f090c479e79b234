"""The rules of the findings on subtraction, on planted times and on a planted subtractor."""

from types import SimpleNamespace

import numpy as np
import pytest

import subtraction_order
import subtraction_sharing
import subtraction_start
from carrylens.arithmetic.operations.adding import ADDITION
from carrylens.model.handbuilt import build_adder

NEVER = np.inf


def outcomes(drops):
    """Each prediction's outcome in one seed, and that of its control."""
    study = SimpleNamespace(
        judge=lambda id, text, of, control, **bar: (of.iloc[0], control.iloc[0])
    )
    return subtraction_order.judge(study, {"run": np.array(drops, float)}, last_step=2000)


def test_the_predicted_order_passes_and_its_controls_do_not():
    assert outcomes([600, 240, 620, 610, 90, 50]) == [(True, False), (True, False), (False, True)]


def test_the_papers_order_fails():
    assert outcomes([100, 110, 300, 400, 500, 600])[:2] == [(False, True), (False, True)]


def test_a_run_that_ends_too_soon_cannot_tell():
    assert outcomes([1500, NEVER, NEVER, NEVER, 90, 50])[1] == (None, None)
    assert outcomes([NEVER] * 4 + [90, 50])[1:] == [(None, None), (None, None)]


@pytest.mark.parametrize(
    ("new", "adder", "quicker"),
    [(2000, 1500, True), (2000, 1900, False), (2000, NEVER, False), (NEVER, 3900, None)],
)
def test_a_start_is_quicker_only_by_a_tenth(new, adder, quicker):
    assert subtraction_start.is_quicker({"new": new, "adder": adder}, "adder") is quicker


@pytest.mark.usefixtures("few_questions")
def test_planted_heads_transfer_to_their_own_operation_and_the_others_do_not():
    model = build_adder(digits=2).model
    found, control = (
        subtraction_sharing.transfer(model, ADDITION, ADDITION, instead)
        for instead in (False, True)
    )
    assert (found["heads"].mean(), control["heads"].mean()) == (1, 0)
    assert found["direction"].mean() > 0.9 > control["direction"].mean()
