"""What every instrument asks of an operation: its arithmetic, its tasks, and questions to order.

A question's *twin* is the sum whose carries run as the question's own carries or borrows do. So
the work on sums in `addition/` serves every operation, which has only to translate.

Arrays about the answer are `[question, place]`, with n + 2 places: n + 1 digits, and then the sign.
A model's own places, `config.places`, are the first so many of these.
"""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from fractions import Fraction

import numpy as np
from numpy.random import Generator

from carrylens.arithmetic.addition import carries, samplers
from carrylens.arithmetic.questions import Depths, Digits, Mask, Questions
from carrylens.arithmetic.tasks import BASE_ADD, DIGIT_TASKS, FORCE_CARRY, SUM9

PLUS, MINUS = 10, 11  # the tokens of the two signs, between the operands and in the answer


class Operation(ABC):
    name: str  # as in the setting `operation`, and a verb
    title: str  # as in "true addition"
    symbol: str
    signs: tuple[int, ...]  # those that an answer can have
    noun: str  # for one of its questions
    carry: str  # its word for what one column hands to the next
    task_names: Mapping[str, str]  # its own names, by the name in addition
    plain_pairs: Digits  # [pair, operand]: the simplest digits for each value of a column

    def __repr__(self) -> str:
        return f"{type(self).__name__}()"

    # The places.

    @abstractmethod
    def top_place(self, digits: int) -> int:
        """The place that is decided by the carry out of the top column alone."""

    def columns_below(self, digits: int, place: int) -> int:
        """How many columns a carry into this place can come from, which is its greatest depth.

        A sum's sign and a difference's leading digit never vary, and so have none.
        """
        if place < digits:
            return place
        return digits if place == self.top_place(digits) else 0

    def place_above(self, digits: int, column: int) -> int:
        """The place that receives this column's carry."""
        return column + 1 if column + 1 < digits else self.top_place(digits)

    def tasks_at(self, digits: int, place: int) -> list[str]:
        """The tasks that there are to learn. Past the last column, there is none to add."""
        possible = list(DIGIT_TASKS[: self.columns_below(digits, place) + 1])
        return possible if place < digits else possible[1:]

    # The arithmetic.

    @abstractmethod
    def twins(self, questions: Questions, place: int) -> Questions:
        """The sums in which place `columns_below(place)` gets its carry as this place does here."""

    def from_twins(self, twins: Questions, sign: int | None) -> Questions:
        """The reverse of `twins`. At a digit, two questions can share one: `sign` says which."""
        return self.posed(twins)

    @abstractmethod
    def column_value(self, twin_sum: int) -> int:
        """The sum or difference of a column whose twin has this sum."""

    @abstractmethod
    def answer(self, questions: Questions) -> Digits: ...

    @abstractmethod
    def depth(self, questions: Questions) -> Depths:
        """0 where no carry arrives, and d where it was forced d columns below."""

    @abstractmethod
    def answer_given(self, questions: Questions, carried: Mask | bool) -> Digits:
        """The answer if carries arrived at just these places, rightly or not."""

    def look_back(self, questions: Questions, k: int) -> Digits:
        """The five-task algorithm's answer, blind to carries deeper than k."""
        depths = self.depth(questions)
        return self.answer_given(questions, (depths >= 1) & (depths <= k))

    def is_case(self, questions: Questions, case: str, place: int) -> Mask:
        below = self.columns_below(questions.digits, place)
        return np.asarray(carries.is_case(self.twins(questions, place), case)[:, below])

    def base_task(self, questions: Questions, task: str, place: int) -> Digits:
        """`[question, column]`: the values of a base task, as they bear on this place."""
        if task == BASE_ADD:
            return self.answer_given(questions, False)[:, : questions.digits]
        of_sums = {FORCE_CARRY: carries.force_carry, SUM9: carries.sum9}[task]
        return of_sums(self.twins(questions, place)).astype(np.int8)

    # Exact figures for uniform questions.

    @abstractmethod
    def case_shares(self, digits: int, place: int) -> dict[str, Fraction]:
        """The three digit tasks, which add up to 1, and the near misses among the first."""

    @abstractmethod
    def look_back_accuracy(self, digits: int, k: int) -> Fraction:
        """The share of whole answers that look-back k gets right."""

    @abstractmethod
    def guessing_loss(self, digits: int, place: int) -> float:
        """Of a model that knows how often each digit occurs at a place, and no more."""

    def loss_shelves(self, digits: int, place: int) -> dict[str, float]:
        """The lowest loss for a model that knows only so much, where that is known exactly."""
        return {}

    # Questions.

    @abstractmethod
    def posed(self, sums: Questions) -> Questions:
        """Questions whose columns, as they are written, are of the same kinds as these."""

    def uniform(self, rng: Generator, count: int, digits: int) -> Questions:
        return self.posed(samplers.uniform(rng, count, digits))

    def enriched(self, rng: Generator, count: int, digits: int) -> Questions:
        """In 40 % of them, 40 % of the columns pass a carry on."""
        return self.posed(samplers.enriched(rng, count, digits))

    def cascade_rich(self, rng: Generator, count: int, digits: int, columns: float) -> Questions:
        """In all of them, this share of the columns is made to pass a carry on."""
        return self.posed(samplers.enrich(rng, samplers.uniform(rng, count, digits), 1, columns, 1))

    @abstractmethod
    def with_depth(
        self, rng: Generator, count: int, digits: int, place: int, depth: int
    ) -> Questions:
        """Uniform questions, given that a place has this depth. There are none if it never has."""

    @abstractmethod
    def with_case(
        self, rng: Generator, count: int, digits: int, place: int, case: str
    ) -> Questions:
        """Uniform questions, given a place's case. There are none if the place never has it."""

    @abstractmethod
    def from_pattern(self, rng: Generator, kinds: Digits, place: int) -> Questions:
        """Questions whose columns are of these kinds, as they bear on this place."""

    @abstractmethod
    def redraw(
        self, rng: Generator, questions: Questions, where: Mask, kind: int, place: int
    ) -> Questions:
        """Questions of `from_pattern` again, with new digits of one kind in the masked columns."""
