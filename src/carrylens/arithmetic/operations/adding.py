"""Addition as an operation. A sum is its own twin, and its sign is always plus."""

import math
from fractions import Fraction
from types import MappingProxyType

import numpy as np
from numpy.random import Generator

from carrylens.arithmetic.addition import carries, samplers, shares
from carrylens.arithmetic.operations.operation import PLUS, Operation
from carrylens.arithmetic.questions import Depths, Digits, Mask, Questions, SomeIntegers
from carrylens.arithmetic.tasks import BASE_TASKS, DIGIT_TASKS


class Addition(Operation):
    name, symbol, noun, carry = "add", "+", "sum", "carry"
    title, signs = "addition", (PLUS,)
    task_names = MappingProxyType({task: task for task in (*BASE_TASKS, *DIGIT_TASKS)})
    # For each column sum: 7 + 0, or 9 + 4.
    plain_pairs = np.array([(min(total, 9), max(total - 9, 0)) for total in range(19)], np.int8)

    def top_place(self, digits: int) -> int:
        return digits

    def twins(self, questions: Questions, place: int) -> Questions:
        return questions

    def column_value(self, twin_sum: int) -> int:
        return twin_sum

    def answer(self, questions: Questions) -> Digits:
        return _with_sign(carries.answer(questions), PLUS)

    def depth(self, questions: Questions) -> Depths:
        return _with_sign(carries.depth(questions), 0)

    def answer_given(self, questions: Questions, carried: Mask | bool) -> Digits:
        bare = np.pad(carries.base_add(questions), ((0, 0), (0, 2)))
        return _with_sign(((bare + carried) % 10)[:, :-1], PLUS)

    def case_shares(self, digits: int, place: int) -> dict[str, Fraction]:
        return shares.case_shares(self.columns_below(digits, place))

    def look_back_accuracy(self, digits: int, k: int) -> Fraction:
        return shares.look_back_accuracy(digits, k)

    def guessing_loss(self, digits: int, place: int) -> float:
        if place > digits:
            return 0.0
        return math.log(2 if place == digits else 10)

    def loss_shelves(self, digits: int, place: int) -> dict[str, float]:
        return shares.loss_shelves(digits, place) if place <= digits else {}

    def posed(self, sums: Questions) -> Questions:
        return sums

    def with_depth(
        self, rng: Generator, count: int, digits: int, place: int, depth: int
    ) -> Questions:
        return samplers.with_depth(rng, count, digits, self.columns_below(digits, place), depth)

    def with_case(
        self, rng: Generator, count: int, digits: int, place: int, case: str
    ) -> Questions:
        return samplers.with_case(rng, count, digits, self.columns_below(digits, place), case)

    def from_pattern(self, rng: Generator, kinds: Digits, place: int) -> Questions:
        return samplers.from_pattern(rng, kinds)

    def redraw(
        self, rng: Generator, questions: Questions, where: Mask, kind: int, place: int
    ) -> Questions:
        return samplers.redraw(rng, questions, where, kind)


def _with_sign(by_place: SomeIntegers, of_sign: int) -> SomeIntegers:
    return np.concatenate([by_place, np.full((len(by_place), 1), of_sign, by_place.dtype)], 1)


ADDITION = Addition()
