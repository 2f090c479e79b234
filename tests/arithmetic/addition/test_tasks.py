"""The arithmetic, held to Python's integers."""

import numpy as np
import pytest

from carrylens.arithmetic.addition import carries
from carrylens.arithmetic.operations.adding import ADDITION
from carrylens.arithmetic.questions import Questions, keys, written
from carrylens.support.errors import InputError


def hard_pairs(rng, digits, count):
    """Integers in which half the columns sum to 9, so that long cascades are common."""
    a, b = rng.integers(0, 10, (2, count, digits))
    b = np.where(rng.random(a.shape) < 0.5, 9 - a, b)
    pairs = [[int("".join(map(str, row))) for row in pair] for pair in zip(a, b, strict=True)]
    top = 10**digits - 1
    return [*pairs, [0, 0], [top, 1], [top, top], [top, 0]]


def parse(pairs, digits):
    return Questions.parse([f"{a}+{b}" for a, b in pairs], digits)


def column_sum(a, b, column):
    return a // 10**column % 10 + b // 10**column % 10


def window_carries(a, b, place, width):
    """Whether the `width` columns below a place overflow when added on their own."""
    width = min(width, place)
    return sum(n % 10**place // 10 ** (place - width) for n in (a, b)) >= 10**width


def slow_depth(a, b, place):
    return next((w for w in range(1, place + 1) if window_carries(a, b, place, w)), 0)


@pytest.mark.parametrize("digits", range(1, 31))
def test_answers_match_python_integers(rng, digits):
    pairs = hard_pairs(rng, digits, 50)
    expected = [str(a + b).zfill(digits + 1) for a, b in pairs]
    assert written(carries.answer(parse(pairs, digits))) == expected


def test_nineteen_nines_plus_one():
    questions = Questions.parse("9" * 19 + "+1", 19)
    assert written(carries.answer(questions)) == [str(10**19)]
    assert carries.depth(questions).tolist() == [list(range(20))]


@pytest.mark.parametrize("digits", [1, 2, 5, 30])
def test_tasks_match_their_definitions(rng, digits):
    pairs, places = hard_pairs(rng, digits, 80), range(digits + 1)
    questions = parse(pairs, digits)
    sums = np.array([[column_sum(a, b, c) for c in range(digits)] for a, b in pairs])
    depths = np.array([[slow_depth(a, b, p) for p in places] for a, b in pairs])
    nine_below = np.array(
        [[p > 0 and column_sum(a, b, p - 1) == 9 for p in places] for a, b in pairs]
    )
    assert np.array_equal(carries.base_add(questions), sums % 10)
    assert np.array_equal(carries.force_carry(questions), sums > 9)
    assert np.array_equal(carries.sum9(questions), sums == 9)
    assert np.array_equal(carries.depth(questions), depths)
    cases = {
        "BaseAdd": depths == 0,
        "UseForceCarry": depths == 1,
        "UseSum9": depths > 1,
        "NearMiss": (depths == 0) & nine_below,
    }
    for case, expected in cases.items():
        assert np.array_equal(carries.is_case(questions, case), expected), case


@pytest.mark.parametrize("k", range(7))
def test_look_back_adds_only_the_columns_in_view(rng, k):
    pairs = hard_pairs(rng, 6, 150)
    expected = [
        [(column_sum(a, b, p) + window_carries(a, b, p, k)) % 10 for p in range(7)]
        for a, b in pairs
    ]
    assert ADDITION.look_back(parse(pairs, 6), k)[:, :-1].tolist() == expected


@pytest.mark.parametrize(
    ("text", "answer", "forced", "nines", "depths"),
    [
        ("33333+88888", "122221", "11111", "00000", "111110"),
        ("44444+77777", "122221", "11111", "00000", "111110"),
        ("34567+87654", "122221", "11111", "00000", "111110"),
        ("22222+44944", "067166", "00100", "00000", "001000"),
        ("11111+88888", "099999", "00000", "11111", "000000"),
        ("22222+77777", "099999", "00000", "11111", "000000"),
        ("12345+87654", "099999", "00000", "11111", "000000"),
        ("11111+22822", "033933", "00000", "00100", "000000"),
        ("22222+44744", "066966", "00000", "00100", "000000"),
        ("00550+00450", "001000", "00010", "00100", "002100"),
        ("22662+22342", "045004", "00010", "00100", "002100"),
    ],
)
def test_the_papers_example_sums(text, answer, forced, nines, depths):
    questions = Questions.parse(text, 5)
    found = [
        f(questions) for f in (carries.answer, carries.force_carry, carries.sum9, carries.depth)
    ]
    assert [written(x.astype(int))[0] for x in found] == [answer, forced, nines, depths]


@pytest.mark.parametrize("text", ["550+450", " 550 + 450 = ", "0000000550+00450"])
def test_sums_are_padded(text):
    assert Questions.parse(text, 5).texts() == ["00550+00450"]


@pytest.mark.parametrize(
    "text", ["", "12", "1+", "+1", "1+2+3", "1*2", "-1+2", "1.5+2", "1,000+2", "1+2=3", "²+1"]
)
def test_a_malformed_sum_is_refused(text):
    with pytest.raises(InputError, match="not a sum of two whole numbers"):
        Questions.parse(text, 5)


def test_digit_limits():
    with pytest.raises(InputError, match="6 digits, and this model takes 5"):
        Questions.parse("1+123456", 5)
    for digits in (0, 257):
        with pytest.raises(InputError, match="from 1 to 256"):
            Questions.parse("1+1", digits)


def test_a_token_that_is_no_digit_is_written_as_a_question_mark():
    assert written(np.array([[3, 11, 0]])) == ["0?3"]


def test_keys_tell_all_questions_apart(every_question):
    assert len(np.unique(keys(every_question(2)))) == 10_000
