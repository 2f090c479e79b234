import pytest

from carrylens.arithmetic.addition.carries import depth
from carrylens.arithmetic.questions import Questions
from carrylens.instruments.behaviour.mistakes import find_mistakes
from carrylens.instruments.circuits.knockouts import knockout_table
from carrylens.model.handbuilt import build_adder


def test_a_knockout_that_leaves_every_digit_tied_is_not_right():
    model = build_adder(digits=1).model
    model.weights["unembed.W_U"].zero_()
    # A tie is answered with 0: right for 55 % of leading digits and 10 % of units digits.
    assert knockout_table(model, 500).digit_accuracy.to_numpy() == pytest.approx(0.325, abs=0.05)


def test_a_flawless_adder_has_no_mistakes():
    found = find_mistakes(build_adder(digits=3).model)
    assert found.cases.accuracy.min() == 1
    assert found.look_back.agreement.idxmax() == 3
    assert found.simplest.empty


def test_an_adder_without_usesum9_is_look_back_1():
    found = find_mistakes(build_adder("no-usesum9", digits=3).model)
    accuracy = found.cases.groupby("case").accuracy.mean().to_dict()
    assert accuracy == {"BaseAdd": 1, "UseForceCarry": 1, "UseSum9": 0, "NearMiss": 1}
    assert found.look_back.query("agreement == 1 and explained == 1").k.tolist() == [1]
    assert found.scoring.free_running[2] == pytest.approx(0.955, abs=0.01)
    # A cascade takes three digits that are not 0, and they sum to 19 at the least.
    simplest = found.simplest.question[0]
    assert depth(Questions.parse(simplest, 3)).max() == 2
    digits = [int(digit) for digit in simplest if digit not in "0+"]
    assert (len(digits), sum(digits)) == (3, 19)
    assert (found.simplest.answer != found.simplest.expected).all()
