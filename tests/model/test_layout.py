import numpy as np
import pytest

from carrylens.arithmetic.questions import Questions
from carrylens.model.layout import Layout
from carrylens.support.errors import InputError


@pytest.mark.parametrize(
    ("text", "tokens", "positions", "vocabulary"),
    [
        ("standard", [5, 7, 10, 6, 8, 11, 1, 2], (7, 6, 5), 12),
        ("reversed-answer", [5, 7, 10, 6, 8, 11, 5, 2], (5, 6, 7), 12),
        (" Reversed ", [7, 5, 10, 8, 6, 11, 5, 2], (5, 6, 7), 12),
        ("12 a1 a0 10 b1 b0 11 c2 c1 c0 13", [12, 5, 7, 10, 6, 8, 11, 1, 2], (8, 7, 6), 14),
        ("a1 a0 10 b1 b0 12 10 c2 c1 c0", [5, 7, 10, 6, 8, 12, 10, 1, 2], (8, 7, 6), 13),
        ("a 0 b 0 c", [5, 7, 0, 6, 8, 0, 1, 2], (7, 6, 5), 10),
        ("a0,b0,a1,b1,c0,c1,c2", [7, 8, 5, 6, 5, 2], (3, 4, 5), 10),
    ],
)
def test_tokens_of_57_plus_68(text, tokens, positions, vocabulary):
    layout = Layout.parse(text, 2)
    assert layout.tokens(Questions.parse("57+68", 2), np.array([[5, 2, 1]])).tolist() == [tokens]
    assert (layout.digits, layout.positions, layout.vocabulary) == (2, positions, vocabulary)
    assert Layout.parse(str(layout), 7) == layout


@pytest.mark.parametrize(
    ("text", "digits", "slots"),
    [
        ("a 10 b 11 c1 c0", 2, "a1 a0 10 b1 b0 11 c1 c0"),
        ("a 10 b 11 c1 c0", 1, "a0 10 b0 11 c1 c0"),
        ("a0 a1 10 b 11 ~c", 7, "a0 a1 10 b1 b0 11 c0 c1 c2"),
        ("~a 10 b1 b0 11 c0 c1", 7, "a0 a1 10 b1 b0 11 c0 c1"),
    ],
)
def test_whole_numbers_mix_with_slots(text, digits, slots):
    assert str(Layout.parse(text, digits)) == slots


def test_the_standard_layout():
    slots = "a4 a3 a2 a1 a0 10 b4 b3 b2 b1 b0 11 c5 c4 c3 c2 c1 c0"
    assert str(Layout.parse("standard", 5)) == slots
    assert Layout.parse("standard", 30).positions == tuple(range(91, 60, -1))


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("backwards", "neither a layout slot"),
        ("a0 + b0 = c1 c0", "'\\+' is neither"),
        ("a0 10 b0 11 c0", "lacks c1"),
        ("a0 10 b0 b0 11 c1 c0", "has b0 over"),
        ("a0 10 c1 b0 c0", "both numbers before the answer"),
        ("c1 c0 a0 b0", "both numbers before the answer"),
        ("a 10 b 11 c c0", "has c0 over"),
        ("a 10 b 11 c2 c1 c0", "has c2 over"),
        ("", "digits must be from 1"),
    ],
)
def test_a_bad_layout_is_refused(text, cause):
    with pytest.raises(InputError, match=cause):
        Layout.parse(text, 1)
