"""A kind of model that gives whole answers and nothing else, such as a function of two numbers."""

import math
from abc import abstractmethod
from collections.abc import Container, Sequence

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from carrylens.arithmetic.operations.choices import answer
from carrylens.arithmetic.operations.operation import MINUS, PLUS
from carrylens.arithmetic.questions import Integers, Questions
from carrylens.model.any_model import OutsideModel, Site, Tap
from carrylens.model.offers import Offer


class AnsweringModel(OutsideModel):
    """It has no probabilities, and cannot be teacher-forced: its digits are those it writes.

    Its config has one output more than its layout, for `nothing`.
    """

    @abstractmethod
    def numbers(self, questions: Questions) -> list[int | None]:
        """Its answer to each question, or None where it has none."""

    @property
    def nothing(self) -> int:
        """What it says at a place where its answer has no digit or sign: the token after those."""
        return self.config.layout.outputs

    def run(
        self,
        questions: Questions,
        answers: Integers,
        positions: Sequence[int],
        tap: Tap,
        tapped: Container[Site],
    ) -> Tensor:
        """0 for the digit that it says, and -inf for the others."""
        width = len(self.config.places)
        if not np.array_equal(answers[:, :width], answer(questions)[:, :width]):
            self.config.require(Offer.LOGITS)
        places = [self.config.layout.positions.index(position) for position in positions]
        said = torch.from_numpy(self.by_place(self.numbers(questions))[:, places])
        return torch.full((*said.shape, self.nothing + 1), -math.inf).scatter(2, said[..., None], 0)

    def by_place(self, numbers: Sequence[int | None]) -> NDArray[np.int64]:
        """`[question, place]`."""
        return np.array([self._places(number) for number in numbers], np.int64)

    def _places(self, number: int | None) -> list[int]:
        layout = self.config.layout
        if number is None or (number < 0 and not layout.has_sign):
            return [self.nothing] * len(layout.places)
        digits = [abs(number) // 10**place % 10 for place in range(layout.digits + 1)]
        # An answer that is too long must not pass for right by its last digits.
        if abs(number) >= 10 ** len(digits):
            digits[-1] = self.nothing
        return [*digits, MINUS if number < 0 else PLUS] if layout.has_sign else digits
