"""Both operations, held to Python's integers and to counts over all short questions."""

import math
from collections import Counter
from fractions import Fraction
from itertools import product

import numpy as np
import pytest

import carrylens
from carrylens.arithmetic import tasks
from carrylens.arithmetic.operations import choices
from carrylens.arithmetic.operations.adding import ADDITION
from carrylens.arithmetic.operations.families import families
from carrylens.arithmetic.operations.pairs import draw_pairs, variables
from carrylens.arithmetic.operations.subtracting import SUBTRACTION
from carrylens.arithmetic.questions import Questions, distinct, join, without
from carrylens.experiments.order.trials.information import information
from carrylens.model.layout import Layout
from carrylens.support.errors import InputError

BOTH = pytest.mark.parametrize("operation", [ADDITION, SUBTRACTION], ids=lambda each: each.name)


def rng():
    return np.random.default_rng(0)


def all_questions(operation, digits):
    every = np.array(list(product(range(10), repeat=2 * digits)))
    return operation.posed(Questions(every[:, :digits], every[:, digits:]))


def by_python(text):
    a, symbol, b = text.partition("+" if "+" in text else "-")
    return f"{int(a) + int(symbol + b):+0{len(a) + 2}}"


@pytest.mark.parametrize("digits", [1, 2, 5, 19, 30])
@pytest.mark.parametrize("name", choices.CHOICES)
def test_answers_are_pythons(name, digits):
    sums = ADDITION.cascade_rich(rng(), 400, digits, 0.8)
    nines = Questions(sums.a[:5], 9 - sums.a[:5])  # posed as differences, these have equal operands
    questions = choices.posed(rng(), choices.CHOICES[name], join([sums, nines]))
    written = Layout.parse("standard", digits, "mixed").written(choices.answer(questions))
    assert written == [by_python(text) for text in questions.texts()]
    assert Questions.parse(questions.texts(), digits).texts() == questions.texts()


def test_a_borrow_arrives_where_the_lower_digits_of_the_larger_operand_are_less():
    questions = SUBTRACTION.cascade_rich(rng(), 500, 6, 0.5)
    for text, depths in zip(questions.texts(), SUBTRACTION.depth(questions), strict=True):
        a, b = map(int, text.split("-"))
        larger, smaller = max(a, b), min(a, b)
        borrows = [larger % 10**place < smaller % 10**place for place in range(7)]
        assert (depths > 0).tolist() == [*borrows, a < b]


def test_the_sign_is_the_longest_cascade():
    questions = Questions.parse(["55550-55551", "10000-00001", "77777-77777"], 5)
    assert SUBTRACTION.depth(questions).tolist() == [
        [0, 0, 0, 0, 0, 0, 5],
        [0, 1, 2, 3, 4, 0, 0],
        [0, 0, 0, 0, 0, 0, 0],
    ]


@BOTH
@pytest.mark.parametrize("digits", [1, 2, pytest.param(3, marks=pytest.mark.slow)])
def test_exact_figures_are_counts_over_all_questions(operation, digits):
    questions = all_questions(operation, digits)
    true = operation.answer(questions)
    for place in range(digits + 2):
        for case, share in operation.case_shares(digits, place).items():
            count = int(operation.is_case(questions, case, place).sum())
            assert Fraction(count, len(questions)) == share, (place, case)
        chances = np.unique(true[:, place], return_counts=True)[1] / len(questions)
        if digits > 1:
            entropy = -(chances * np.log(chances)).sum()
            assert operation.guessing_loss(digits, place) == pytest.approx(entropy, abs=0.03)
    for k in range(digits + 1):
        right = int((operation.look_back(questions, k) == true).all(1).sum())
        assert Fraction(right, len(questions)) == operation.look_back_accuracy(digits, k)


@BOTH
def test_questions_of_a_depth_are_all_equally_likely(operation):
    every = all_questions(operation, 2)
    for place in range(4):
        for depth in range(3):
            having = every[operation.depth(every)[:, place] == depth]
            drawn = operation.with_depth(rng(), 10 * len(having), 2, place, depth)
            assert len(drawn) == 10 * len(having)
            assert len(without(drawn, having)) == 0
            assert len(distinct(drawn)) >= 0.999 * len(having)
    # Swapping equal operands gives the same question again, which must not make it commoner.
    drawn = operation.with_depth(rng(), 20_000, 1, 0, 0)
    assert (drawn.a == drawn.b).mean() == pytest.approx(0.1, abs=0.01)


@BOTH
def test_questions_of_a_case_have_it(operation):
    for place, case in product(range(6), tasks.CASES):
        drawn = operation.with_case(rng(), 50, 4, place, case)
        assert len(drawn) == (50 if operation.case_shares(4, place)[case] else 0)
        assert operation.is_case(drawn, case, place).all()


def test_a_pair_of_differences_differs_in_its_variable_and_keeps_its_sign():
    for variable in variables(SUBTRACTION, 4, reach=4):
        recipients, donors = draw_pairs(rng(), SUBTRACTION, 300, 4, variable)
        place, column = variable.place, variable.column
        moved = (recipients.a != donors.a) | (recipients.b != donors.b)
        assert np.flatnonzero(moved.any(0)).tolist() == [column]
        before, after = (
            SUBTRACTION.base_task(q, variable.task, place) for q in (recipients, donors)
        )
        assert (before[:, column] != after[:, column]).all()
        changed = SUBTRACTION.answer(recipients) != SUBTRACTION.answer(donors)
        share = 0.5 if variable.task == tasks.SUM9 else 1
        assert changed[:, place].mean() == pytest.approx(share, abs=0.1)
        if place != 5:
            assert not changed[:, 5].any()
            assert set(SUBTRACTION.answer(donors)[:, 5]) == {10, 11}


def test_a_family_of_differences_has_its_borrow_and_its_controls_do_not():
    for family in families(4, operation=SUBTRACTION):
        questions, controls = family.sample(rng(), 100)
        depth = {tasks.FORCE_CARRY: 1, tasks.SUM9: 0, tasks.USE_SUM9: 2}[family.task]
        assert (SUBTRACTION.depth(questions)[:, family.places] == depth).all(), family
        assert not SUBTRACTION.depth(controls)[:, family.places].any(), family


def test_information_about_a_difference_is_that_counted_over_all_questions():
    layout, questions = Layout.parse("standard", 2, "subtract"), all_questions(SUBTRACTION, 2)
    true = SUBTRACTION.answer(questions)

    def entropy(*columns):
        counts = Counter(zip(*columns, strict=True)).values() if columns else [len(questions)]
        return -sum(n / len(questions) * math.log(n / len(questions)) for n in counts)

    for place in layout.places:
        seen = [true[:, other] for other in layout.visible_places(place)]
        a, c = questions.a[:, min(place, 1)], true[:, place]
        counted = entropy(a, *seen) + entropy(c, *seen) - entropy(a, c, *seen) - entropy(*seen)
        assert information(layout, place) == pytest.approx(counted, abs=1e-9)


def test_the_signed_layout_is_that_of_quanta_maths():
    questions = Questions.parse(["123\N{MINUS SIGN}456", "123 + 456"], 3)
    tokens = Layout.parse("standard", 3, "mixed").tokens(questions, choices.answer(questions))
    assert tokens.tolist() == [
        [1, 2, 3, 11, 4, 5, 6, 12, 11, 0, 3, 3],
        [1, 2, 3, 10, 4, 5, 6, 12, 10, 0, 5, 7],
    ]


@pytest.mark.parametrize(
    ("layout", "operation", "message"),
    [
        ("a 11 b 12 c", "subtract", "differences lacks sign"),
        ("a 11 b 12 sign c", "mixed", "lacks op"),
        ("a b sign op c", "mixed", "before the answer"),
        ("standard", "times", "unknown operation 'times'; choose from add, subtract, mixed"),
    ],
)
def test_a_layout_must_suit_its_operation(layout, operation, message):
    with pytest.raises(InputError, match=message):
        Layout.parse(layout, 3, operation)


def test_samples_and_expected_digits_of_both_operations():
    assert carrylens.expected("123-456").tolist() == [[3, 3, 3, 0, 11]]
    assert carrylens.expected("123+456").tolist() == [[9, 7, 5, 0]]
    mixed = carrylens.sample(5, digits=3, place=2, depth=2, operation="mixed")
    assert mixed.minus.tolist() == [False, True, False, True, False]
    assert (choices.depth(mixed)[:, 2] == 2).all()
    with pytest.raises(InputError, match="place 3 never has the depth 1"):
        carrylens.sample(5, digits=3, place=3, depth=1, operation="subtract")
