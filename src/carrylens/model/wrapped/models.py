"""The two kinds of wrapped model: a module from tokens to logits, and a function that adds."""

import math
import operator
from collections.abc import Callable, Container, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from carrylens.errors import InputError, UnmeasurableError
from carrylens.model.layout import token_order
from carrylens.model.transformer import Model, Tap
from carrylens.model.wrapped.calling import call_module, device_of, embedding_of, standing_in
from carrylens.model.wrapped.config import NO_WEIGHTS
from carrylens.model.wrapped.hooks import Hook, hooked, tapping
from carrylens.operations.choices import answer
from carrylens.questions import Integers, Questions, written

NO_DIGIT = 10  # what a function says at a place where its answer has no digit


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
    zero_token: int  # its id for the digit 0. The config has our ids, with the digits first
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
        if self.zero_token:
            logits = logits[..., token_order(self.zero_token, self.config.outputs)]
        return logits.float()

    def their_tokens(self, ours: Tensor) -> Tensor:
        if not self.zero_token:
            return ours
        return torch.tensor(token_order(self.zero_token, self.config.vocabulary))[ours]

    def _call(self, tokens: Tensor) -> Tensor:
        with standing_in(self.module, self.stand_ins):
            return call_module(self.module, tokens)


@dataclass(frozen=True, eq=False)
class WrappedFunction(WrappedModel):
    """It has no probabilities, and cannot be teacher-forced: its digits are those it writes."""

    add: Callable[[int, int], Any] = field(repr=False)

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
        return torch.full((*said.shape, NO_DIGIT + 1), -math.inf).scatter(2, said[..., None], 0)

    def said(self, questions: Questions) -> NDArray[np.int64]:
        """`[question, place]`."""
        pairs = zip(written(questions.a), written(questions.b), strict=True)
        return np.array([self._digits(int(a), int(b)) for a, b in pairs], np.int64)

    def _digits(self, a: int, b: int) -> list[int]:
        total, digits = self._total(a, b), self.config.digits
        if total is None or total < 0:
            return [NO_DIGIT] * (digits + 1)
        # An answer that is too long must not pass for right by its last digits.
        leading = min(total // 10**digits, NO_DIGIT)
        return [*(total // 10**place % 10 for place in range(digits)), leading]

    def _total(self, a: int, b: int) -> int | None:
        try:
            total = self.add(a, b)
        except Exception as error:
            raise InputError(
                f"the function failed on {a} and {b}, with {type(error).__name__}: {error}. It "
                "must take two integers, and return an integer, or None if it has no answer"
            ) from error
        try:
            return None if total is None else operator.index(total)
        except TypeError:
            raise InputError(
                f"for {a} and {b} the function returned {total!r}. It must return an integer, or "
                "None if it has no answer"
            ) from None
