"""The two kinds of wrapped model: a module from tokens to logits, and a function of numbers."""

import math
import operator
from collections.abc import Callable, Container, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from carrylens.arithmetic.operations.choices import answer
from carrylens.arithmetic.operations.operation import MINUS, PLUS
from carrylens.arithmetic.questions import Integers, Questions, written
from carrylens.model.token_ids import TokenIds
from carrylens.model.transformer import Model, Tap
from carrylens.model.wrapped.calling import call_module, device_of, embedding_of, standing_in
from carrylens.model.wrapped.config import NO_WEIGHTS
from carrylens.model.wrapped.hooks import Hook, hooked, tapping
from carrylens.support.errors import InputError, UnmeasurableError

TAKES_TWO = "It must take two integers"
TAKES_THREE = "For a mixed model it must be f(a, op, b), where op is '+' or '-'"


@dataclass(frozen=True, eq=False)
class WrappedModel(Model):
    """Its `config` is a `WrappedConfig`, and its `weights` are never set."""

    weights: dict[str, Tensor] = field(init=False, repr=False)

    def __getattr__(self, name: str) -> Any:
        if name == "weights":
            raise UnmeasurableError(NO_WEIGHTS)
        raise AttributeError(name)

    @property
    def device(self) -> torch.device:
        return torch.device("cpu")

    @property
    def embedding(self) -> Tensor | None:
        return None

    def to(self, device: torch.device | str) -> Self:
        """It is never moved. The CPU, which is everyone's default, stands for where it is."""
        if torch.device(device).type not in ("cpu", self.device.type):
            raise InputError(f"a wrapped model runs where it is: move it to {device} yourself")
        return self

    def detached(self) -> Self:
        return self

    def run(
        self,
        questions: Questions,
        answers: Integers,
        positions: Sequence[int],
        tap: Tap,
        tapped: Container[tuple[int, str]],
    ) -> Tensor:
        """Logits `[question, len(positions), output]`. The tap sees only the `tapped` sites."""
        raise NotImplementedError


@dataclass(frozen=True, eq=False)
class WrappedModule(WrappedModel):
    module: nn.Module = field(repr=False)
    ids: TokenIds  # its own. The config has ours
    last_only: bool  # whether it gives the last position's logits alone, as nanoGPT does
    hooks: tuple[Hook, ...] = ()
    # Used in place of its own parameters, for an untrained control.
    stand_ins: Mapping[str, Tensor] = field(default_factory=dict, repr=False)

    @property
    def device(self) -> torch.device:
        return device_of(self.module)

    @property
    def embedding(self) -> Tensor | None:
        return embedding_of(self.module)

    def run(
        self,
        questions: Questions,
        answers: Integers,
        positions: Sequence[int],
        tap: Tap,
        tapped: Container[tuple[int, str]],
    ) -> Tensor:
        layout = self.config.layout
        tokens = self.their_tokens(torch.from_numpy(layout.tokens(questions, answers)))
        hooks = [hook for hook in self.hooks if (hook.layer, hook.kind) in tapped]
        with hooked(self.module, {hook: tapping(hook, tap, layout.length) for hook in hooks}):
            if self.last_only:
                # The longest goes first, as only it shows the tap all the positions wanted.
                ends = sorted(set(positions), reverse=True)
                by_end = {end: self._call(tokens[:, : end + 1])[:, -1] for end in ends}
                logits = torch.stack([by_end[position] for position in positions], 1)
            else:
                logits = self._call(tokens)[:, list(positions)]
        if not self.ids.are_ours:
            logits = logits[..., self.ids.order(self.config.outputs)]
        return logits.float()

    def their_tokens(self, ours: Tensor) -> Tensor:
        if self.ids.are_ours:
            return ours
        return torch.tensor(self.ids.order(self.config.vocabulary))[ours]

    def _call(self, tokens: Tensor) -> Tensor:
        with standing_in(self.module, self.stand_ins):
            return call_module(self.module, tokens)


@dataclass(frozen=True, eq=False)
class WrappedFunction(WrappedModel):
    """It has no probabilities, and cannot be teacher-forced: its digits are those it writes."""

    function: Callable[..., Any] = field(repr=False)
    # A mixed model's is f(a, op, b), and stays so while it is asked about one operation alone.
    takes_symbol: bool = False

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
        tapped: Container[tuple[int, str]],
    ) -> Tensor:
        """0 for the digit that it says, and -inf for the others."""
        width = len(self.config.places)
        if not np.array_equal(answers[:, :width], answer(questions)[:, :width]):
            raise UnmeasurableError("a wrapped function cannot be shown another answer's digits")
        places = [self.config.layout.positions.index(position) for position in positions]
        said = torch.from_numpy(self.said(questions)[:, places])
        return torch.full((*said.shape, self.nothing + 1), -math.inf).scatter(2, said[..., None], 0)

    def said(self, questions: Questions) -> NDArray[np.int64]:
        """`[question, place]`."""
        return self.by_place(self.numbers(questions))

    def numbers(self, questions: Questions) -> list[int | None]:
        """What the function returns, with one call for each question."""
        rows = zip(written(questions.a), questions.is_difference, written(questions.b), strict=True)
        return [self._number(int(a), "-" if minus else "+", int(b)) for a, minus, b in rows]

    def by_place(self, numbers: Sequence[int | None]) -> NDArray[np.int64]:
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

    def _number(self, a: int, symbol: str, b: int) -> int | None:
        arguments = (a, symbol, b) if self.takes_symbol else (a, b)
        asked = f"{a}, {symbol!r} and {b}" if self.takes_symbol else f"{a} and {b}"
        try:
            number = self.function(*arguments)
        except Exception as error:
            raise InputError(
                f"the function failed on {asked}, with {type(error).__name__}: {error}. "
                f"{TAKES_THREE if self.takes_symbol else TAKES_TWO}, and return an integer, or "
                "None if it has no answer"
            ) from error
        try:
            return None if number is None else operator.index(number)
        except TypeError:
            raise InputError(
                f"for {asked} the function returned {number!r}. It must return an integer, or "
                "None if it has no answer"
            ) from None
