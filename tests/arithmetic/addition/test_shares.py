"""Exact shares against known values and brute force, and the schedule that uses them."""

import math
from fractions import Fraction

import numpy as np
import pytest
from scipy.stats import entropy

from carrylens.arithmetic import tasks
from carrylens.arithmetic.addition import carries
from carrylens.arithmetic.addition.schedule import dependencies, schedule
from carrylens.arithmetic.addition.shares import (
    case_shares,
    depth_shares,
    look_back_accuracy,
    loss_shelves,
)
from carrylens.arithmetic.operations.adding import ADDITION


def share(mask):
    return Fraction(int(mask.sum()), len(mask))


@pytest.mark.parametrize(
    ("place", "expected"),
    [
        (0, "1 0 0"),
        (1, "0.55 0.45 0"),
        (2, "0.505 0.45 0.045"),
        (3, "0.5005 0.45 0.0495"),
        (5, "0.500005 0.45 0.049995"),
    ],
)
def test_known_task_shares(place, expected):
    assert [case_shares(place)[t] for t in tasks.DIGIT_TASKS] == [*map(Fraction, expected.split())]


def test_known_look_back_accuracies():
    expected = ["0.0503284375", "0.826075", "0.9865", "0.9991", "0.999955", "1", "1"]
    assert [look_back_accuracy(5, k) for k in range(7)] == [*map(Fraction, expected)]


@pytest.mark.parametrize("digits", [2, 3])
def test_shares_match_a_count_of_every_question(every_question, digits):
    questions = every_question(digits)
    depths, true = carries.depth(questions), carries.answer(questions)
    cases = {case: carries.is_case(questions, case) for case in tasks.CASES}
    for place in range(digits + 1):
        assert depth_shares(place) == [share(depths[:, place] == d) for d in range(place + 1)]
        assert case_shares(place) == {case: share(mask[:, place]) for case, mask in cases.items()}
    for k in range(digits + 1):
        right = (ADDITION.look_back(questions, k)[:, :-1] == true).all(1)
        assert look_back_accuracy(digits, k) == share(right)


@pytest.mark.parametrize("place", range(3))
def test_shelves_are_the_entropy_left_by_the_columns_in_view(every_question, place):
    questions = every_question(2)
    digit = carries.answer(questions)[:, place]
    sums = np.pad(questions.a + questions.b, ((0, 0), (1, 1))).astype(int)

    def left(view):
        groups = [digit[view == value] for value in np.unique(view)]
        return sum(len(group) * entropy(np.bincount(group)) for group in groups) / len(digit)

    own, below = sums[:, place + 1], sums[:, place]
    expected = {"guessing": left(0 * own), "with UseForceCarry": left(20 * own + below)}
    if place < 2:
        expected["BaseAdd alone"] = left(own)
    assert loss_shelves(2, place) == pytest.approx({k: v for k, v in expected.items() if v})


def test_known_shelves():
    middle = {"guessing": math.log(10), "BaseAdd alone": math.log(2), "with UseForceCarry": 0.07}
    assert loss_shelves(5, 3) == pytest.approx(middle, abs=1e-3)
    assert loss_shelves(5, 5)["guessing"] == pytest.approx(math.log(2))


@pytest.mark.parametrize("digits", [1, 2, 5, 30])
def test_a_task_is_placed_as_soon_as_its_needs_are(digits):
    rounds = {(piece.task, piece.place): piece.round for piece in schedule(digits)}
    assert len(rounds) == 5 * digits - 1
    for slot, needs in dependencies(digits).items():
        assert rounds[slot] - 1 == max([0, *(rounds[need] for need in needs)])


def test_carries_spread_upwards_and_give_50_95_100_percent():
    pieces = {(piece.task, piece.place): piece for piece in schedule(5)}
    assert [pieces["BaseAdd", c].round for c in range(5)] == [1] * 5
    assert [pieces["UseForceCarry", p].round for p in range(1, 6)] == [2, 3, 4, 5, 6]
    assert [pieces["UseSum9", p].round for p in range(2, 6)] == [4, 5, 6, 7]
    for place in (2, 3, 4):
        reached = [float(pieces[task, place].accuracy) for task in tasks.DIGIT_TASKS]
        assert reached == pytest.approx([0.5, 0.95, 1], abs=0.0051)
    assert pieces["BaseAdd", 0].accuracy == pieces["UseForceCarry", 1].accuracy == 1
    assert pieces["UseSum9", 5].accuracy == 1
