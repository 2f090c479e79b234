"""Subtraction as an operation.

The twin of a - b is the sum of b and the digits 9 - a. A column of that sum forces a carry where
a < b, and sums to 9 where a = b. So its carries are the borrows of a - b, its digits are 9 less
those of a - b, and it carries out of the top column just when a - b is negative.

That gives the sign. The digits of a negative answer are those of b - a, so the digits have a twin
of their own: that of the larger operand less the smaller, which never carries out of the top.
"""

import math
from fractions import Fraction
from types import MappingProxyType

import numpy as np
from numpy.random import Generator

from carrylens.arithmetic import tasks
from carrylens.arithmetic.addition import carries, samplers, shares
from carrylens.arithmetic.addition.shares import FORCE_CARRY_SHARE, SUM9_SHARE
from carrylens.arithmetic.operations.operation import MINUS, PLUS, Operation
from carrylens.arithmetic.questions import Depths, Digits, Mask, Questions


class Subtraction(Operation):
    name, symbol, noun, carry = "subtract", "-", "difference", "borrow"
    title, signs = "subtraction", (PLUS, MINUS)
    task_names = MappingProxyType(
        {
            tasks.BASE_ADD: "BaseSub",
            tasks.FORCE_CARRY: "ForceBorrow",
            tasks.SUM9: "Diff0",
            tasks.USE_FORCE_CARRY: "UseForceBorrow",
            tasks.USE_SUM9: "UseDiff0",
        }
    )
    # For each column difference: 7 - 0, or 0 - 4.
    plain_pairs = np.array([(max(gap, 0), max(-gap, 0)) for gap in range(-9, 10)], np.int8)

    def top_place(self, digits: int) -> int:
        return digits + 1  # the sign

    def twins(self, questions: Questions, place: int) -> Questions:
        if place == self.top_place(questions.digits):
            return _twin(questions)
        return _twin(_swapped(questions, _is_negative(questions)))

    def from_twins(self, twins: Questions, sign: int | None) -> Questions:
        return _swapped(self.posed(twins), np.full(len(twins), sign == MINUS))

    def column_value(self, twin_sum: int) -> int:
        return 9 - twin_sum

    def answer(self, questions: Questions) -> Digits:
        return self.answer_given(questions, self.depth(questions) > 0)

    def depth(self, questions: Questions) -> Depths:
        of_sign = carries.depth(_twin(questions))[:, -1:]
        return np.concatenate([carries.depth(self.twins(questions, 0)), of_sign], 1)

    def answer_given(self, questions: Questions, carried: Mask | bool) -> Digits:
        """The digits are those of the larger operand less the smaller, whatever the sign says."""
        count, digits = len(questions), questions.digits
        borrowed = np.broadcast_to(carried, (count, digits + 2))
        ordered = _swapped(questions, _is_negative(questions))
        answer = np.zeros((count, digits + 2), np.int8)
        answer[:, :digits] = (ordered.a - ordered.b - borrowed[:, :digits]) % 10
        answer[:, -1] = np.where(borrowed[:, -1], MINUS, PLUS)
        return answer

    def case_shares(self, digits: int, place: int) -> dict[str, Fraction]:
        of_sums = shares.case_shares(self.columns_below(digits, place))
        if not 0 < place < digits:
            return of_sums
        # Each twin that does not carry out of the top stands for two questions, a - b and b - a,
        # unless the two are equal. If all the columns from here up pass a borrow on, it gets out.
        passed_out, equal = SUM9_SHARE ** (digits - place), SUM9_SHARE**digits
        found = {case: share * (1 - passed_out) for case, share in of_sums.items()}
        for case in (tasks.BASE_ADD, tasks.NEAR_MISS):
            found[case] += 2 * of_sums[case] * passed_out - equal
        return found

    def look_back_accuracy(self, digits: int, k: int) -> Fraction:
        right = SUM9_SHARE**digits  # equal operands
        for equal in range(digits):  # top columns, above the one that settles the sign
            lower = shares.look_back_accuracy(digits - equal - 1, k)
            signs = 2 if equal < k else 1  # a minus has the depth equal + 1
            right += signs * SUM9_SHARE**equal * FORCE_CARRY_SHARE * lower
        return right

    def guessing_loss(self, digits: int, place: int) -> float:
        if place >= digits:
            return math.log(2) if place == self.top_place(digits) else 0.0
        if place < digits - 1:
            return math.log(10)
        # Small differences are commoner than large ones, which shows in the top digit.
        chances = [(19 - 2 * digit) / 100 for digit in range(10)]
        return -sum(chance * math.log(chance) for chance in chances)

    def posed(self, sums: Questions) -> Questions:
        return Questions(9 - sums.a, sums.b, np.ones(len(sums), bool))

    def with_depth(
        self, rng: Generator, count: int, digits: int, place: int, depth: int
    ) -> Questions:
        below = self.columns_below(digits, place)
        twins = samplers.with_depth(rng, _with_spare(count), digits, below, depth)
        return self._uniform_among(rng, twins, place)[:count]

    def with_case(
        self, rng: Generator, count: int, digits: int, place: int, case: str
    ) -> Questions:
        below = self.columns_below(digits, place)
        twins = samplers.with_case(rng, _with_spare(count), digits, below, case)
        return self._uniform_among(rng, twins, place)[:count]

    def from_pattern(self, rng: Generator, kinds: Digits, place: int) -> Questions:
        """For a digit, half are negative, and the top column settles that whatever lies below it.

        So a change to a lower column never changes the sign, and with it every digit.
        """
        if place == self.top_place(kinds.shape[1]):
            return self.posed(samplers.from_pattern(rng, kinds))
        kinds = kinds.copy()
        kinds[:, -1] = tasks.QUIET
        positive = self.posed(samplers.from_pattern(rng, kinds))
        return _swapped(positive, rng.random(len(kinds)) < 0.5)

    def redraw(
        self, rng: Generator, questions: Questions, where: Mask, kind: int, place: int
    ) -> Questions:
        new = self.from_pattern(rng, tasks.pattern(len(questions), questions.digits, kind), place)
        if place != self.top_place(questions.digits):
            new = _swapped(new, _is_negative(new) != _is_negative(questions))
        return questions.with_columns(new, where)

    def _uniform_among(self, rng: Generator, twins: Questions, place: int) -> Questions:
        """The questions that have one of these twins at a place, each as likely as any other."""
        questions = self.posed(twins)
        if place == self.top_place(twins.digits):
            return questions
        swap = rng.random(len(twins)) < 0.5
        is_equal = np.asarray((questions.a == questions.b).all(1))
        return _swapped(questions, swap)[~_is_negative(questions) & ~(swap & is_equal)]


def _twin(questions: Questions) -> Questions:
    return Questions(9 - questions.a, questions.b)


def _is_negative(questions: Questions) -> Mask:
    """The highest column in which the operands differ decides."""
    gaps = (questions.a - questions.b)[:, ::-1]
    return np.asarray(gaps[np.arange(len(gaps)), (gaps != 0).argmax(1)] < 0)


def _swapped(questions: Questions, which: Mask) -> Questions:
    reverse = Questions(questions.b, questions.a, questions.minus)
    return questions.with_columns(reverse, which[:, None])


def _with_spare(count: int) -> int:
    """At least 45 % of twins do not carry out of the top, so this many leave enough."""
    return 3 * count + 100


SUBTRACTION = Subtraction()
