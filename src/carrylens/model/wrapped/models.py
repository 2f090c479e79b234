"""The two kinds of wrapped model: a module from tokens to logits, and a function of numbers."""

import operator
from collections.abc import Callable, Container, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self

import torch
from torch import Tensor, nn

from carrylens.arithmetic.questions import Integers, Questions, written
from carrylens.model.answering import AnsweringModel
from carrylens.model.any_model import OutsideModel, Site, Tap
from carrylens.model.token_ids import TokenIds
from carrylens.model.wrapped.calling import call_module, device_of, embedding_of, standing_in
from carrylens.model.wrapped.hooks import Hook, hooked, tapping
from carrylens.support.errors import InputError, UnmeasurableError

TAKES_TWO = "It must take two integers"
TAKES_THREE = "For a mixed model it must be f(a, op, b), where op is '+' or '-'"


@dataclass(frozen=True, eq=False)
class WrappedModule(OutsideModel):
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

    @property
    def parameters(self) -> Mapping[str, Tensor]:
        return dict(self.module.named_parameters())

    def with_parameters(self, parameters: dict[str, Tensor]) -> Self:
        return replace(self, stand_ins=parameters)

    @property
    def settings(self) -> Sequence[str]:
        return [str(hook) for hook in self.hooks]

    def run(
        self,
        questions: Questions,
        answers: Integers,
        positions: Sequence[int],
        tap: Tap,
        tapped: Container[Site],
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
class WrappedFunction(AnsweringModel):
    function: Callable[..., Any] = field(repr=False)
    # A mixed model's is f(a, op, b), and stays so while it is asked about one operation alone.
    takes_symbol: bool = False

    def their_tokens(self, ours: Tensor) -> Tensor:
        raise UnmeasurableError("a wrapped function takes two integers, and has no tokens")

    def numbers(self, questions: Questions) -> list[int | None]:
        """What the function returns, with one call for each question."""
        rows = zip(written(questions.a), questions.is_difference, written(questions.b), strict=True)
        return [self._number(int(a), "-" if minus else "+", int(b)) for a, minus, b in rows]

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
