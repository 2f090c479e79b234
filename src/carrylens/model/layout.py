"""The order of tokens in a question. No other code turns a place into a token position."""

import re
from collections import Counter
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import groupby
from typing import Any

import numpy as np
from numpy.typing import NDArray

from carrylens.arithmetic.operations.choices import ADD, operations_in, operations_named, rows_of
from carrylens.arithmetic.operations.operation import MINUS, PLUS, Operation
from carrylens.arithmetic.questions import Questions, require_digits, written
from carrylens.support.errors import InputError, UnmeasurableError

# `a`, `b` and `c` stand for whole numbers written high digit first; `~` writes one backwards.
NAMED_LAYOUTS = {
    "standard": "a 10 b 11 c",
    "reversed-answer": "a 10 b 11 ~c",
    "reversed": "~a 10 ~b 11 ~c",
    "quanta-maths": "a 10 b 12 10 c",  # the answer starts with its sign
    "mingpt": "a b ~c",
}
# Two more slots hold + or -: the one between the operands, and the answer's own.
OP, SIGN = "op", "sign"
# What the names stand for in a model that subtracts. The standard one is that of quanta_maths.
SIGNED_LAYOUTS = {
    "standard": "a op b 12 sign c",
    "reversed-answer": "a op b 12 sign ~c",
    "reversed": "~a op ~b 12 sign ~c",
    "quanta-maths": "a op b 12 sign c",
}
# Why something cannot be measured where `sees_lower_digits`.
LOWER_DIGITS_TELL = "in this layout, the lower answer digits already written give the carry away"

START = 0  # the coupled position of a token before the question, which every other can see

_WHOLE_NUMBER = re.compile(r"~?[abc]")


@dataclass(frozen=True)
class Layout:
    """Slots such as `a1 a0 10 b1 b0 11 c2 c1 c0`: digits by place, and literal token ids.

    The answer may lack its leading digit, here `c2`. It is then the sum's other digits.
    If it has a sign, that is one more place, after the leading digit's.
    """

    slots: tuple[str, ...]
    hidden_places: tuple[int, ...] = ()  # answer digits that the model predicts, but never reads
    operation: str = ADD  # which questions the model is for: add, subtract or mixed

    def __post_init__(self) -> None:
        for slot in self.slots:
            if not re.fullmatch(r"[abc]?(0|[1-9][0-9]{0,4})|op|sign", slot):
                raise InputError(
                    f"{slot!r} is neither a layout slot (such as a4, b0, c5, op, sign or a token "
                    f"id) nor a layout's name ({', '.join(NAMED_LAYOUTS)})"
                )
        require_digits(self.digits)
        used = Counter(slot for slot in self.slots if not slot.isdigit())
        needed = Counter(slot for number in "abc" for slot in _spell(number, self.digits))
        if self.has_sign or self.operation != ADD:
            needed[SIGN] = 1
        elif self.digits > 1 and not self.has_leading_digit:
            del needed[f"c{self.digits}"]
        if len(self.operations) > 1 or OP in used:
            needed[OP] = 1
        if used != needed:
            faults = [f"lacks {slot}" for slot in needed - used]
            faults += [f"has {slot} over" for slot in used - needed]
            nouns = " and ".join(f"{operation.noun}s" for operation in self.operations)
            raise InputError(f"the layout of {self.digits}-digit {nouns} {', '.join(faults)}")
        if any(slot[0] in "ab" or slot == OP for slot in self.slots[min(self.positions) + 1 :]):
            raise InputError("the layout must give both numbers before the answer")
        for place in self.hidden_places:
            if not 0 <= place <= (last := self.digits + self.has_sign):
                raise InputError(f"hidden_places cannot hold {place}: the places are 0 to {last}")

    @staticmethod
    def parse(text: str, digits: int, operation: str = ADD) -> "Layout":
        """Read slots, whole numbers or both. `digits` is used unless an operand is in slots."""
        words = _words(text, signed=operation != ADD)
        if is_shorthand(text):
            require_digits(digits)
        else:
            digits = _digits_in_slots(words)
        words = [slot for word in words for slot in _spell(word, digits)]
        return Layout(tuple(words), operation=operation)

    def at_digits(self, digits: int) -> "Layout":
        """The same order of numbers and signs, for operands of another length."""
        if digits == self.digits:
            return self
        require_digits(digits)
        if self.digits == 1 or self.hidden_places or not self.has_leading_digit:
            raise InputError(f"the layout '{self}' does not show how to write {digits} digits")
        slots: list[str] = []
        for number, together in groupby(self.slots, _number_of):
            own = list(together)
            if not number:
                slots += own
                continue
            words = [word for word in (number, f"~{number}") if _spell(word, self.digits) == own]
            if not words:
                raise InputError(
                    f"the layout '{self}' does not write each number whole and in order"
                )
            slots += _spell(words[0], digits)
        return replace(self, slots=tuple(slots))

    @cached_property
    def coupled_positions(self) -> tuple[int, ...]:
        """For each token that is read, its position if the digits of one column share theirs.

        Column c has position c + 2. The signs stand next to the answer digit that is written
        first: before the units, or above the leading digit. A start token has 0.
        """
        is_units_first = (
            self.positions[0] < self.positions[self.digits + self.has_leading_digit - 1]
        )
        of_signs = 1 if is_units_first else self.digits + 3
        found = [int(slot[1:]) + 2 if _number_of(slot) else of_signs for slot in self.slots]
        if self.slots[0].isdigit():
            found[0] = START
        return tuple(found[: self.length])

    def __str__(self) -> str:
        return " ".join(self.slots)

    @cached_property
    def digits(self) -> int:
        return sum(slot[0] == "a" for slot in self.slots)

    @property
    def has_leading_digit(self) -> bool:
        return f"c{self.digits}" in self.slots

    @property
    def has_sign(self) -> bool:
        return SIGN in self.slots

    @property
    def digits_as_signs(self) -> list[str]:
        """The fixed slots whose token is also a digit, as in `a 0 b 0 c`."""
        return [slot for slot in self.slots if slot.isdigit() and int(slot) < 10]

    @property
    def operations(self) -> tuple[Operation, ...]:
        return operations_named(self.operation)

    @property
    def only_operation(self) -> Operation:
        """An instrument looks at one operation at a time, even of a model that has two."""
        if len(self.operations) > 1:
            raise UnmeasurableError("this looks at one operation, and the model is mixed")
        return self.operations[0]

    @cached_property
    def places(self) -> tuple[int, ...]:
        """Those that the model writes."""
        return tuple(range(self.digits + self.has_leading_digit + self.has_sign))

    def slot_of(self, place: int) -> str:
        return SIGN if place > self.digits else f"c{place}"

    @cached_property
    def positions(self) -> tuple[int, ...]:
        """For each place, the position that predicts it: the one before its own slot."""
        return tuple(self.slots.index(self.slot_of(place)) - 1 for place in self.places)

    @property
    def length(self) -> int:
        """How many tokens the model reads. Nothing follows from the last answer digit."""
        return max(self.positions) + 1

    @property
    def vocabulary(self) -> int:
        last = MINUS if OP in self.slots else self.outputs - 1
        return max([last, *(int(slot) for slot in self.slots if slot.isdigit())]) + 1

    @property
    def outputs(self) -> int:
        """How many tokens the model must be able to write: the digits, and any signs."""
        return MINUS + 1 if self.has_sign else 10

    @cached_property
    def slots_as_read(self) -> tuple[str, ...]:
        """The slots, with the last sign in place of each hidden answer digit, or 0 if none.

        Any fixed token hides a digit. One that the model has already leaves its shape, and so a
        seed's starting weights, as they are.
        """
        signs = [slot for slot in self.slots if slot.isdigit()]
        blank = signs[-1] if signs else "0"
        hidden = {self.slot_of(place) for place in self.hidden_places}
        return tuple(blank if slot in hidden else slot for slot in self.slots)

    def visible_places(self, place: int) -> list[int]:
        """The answer digits that the position which predicts this place can see."""
        read = self.slots_as_read[: self.positions[place] + 1]
        return [other for other in self.places if self.slot_of(other) in read]

    def sees_lower_digits(self, *places: int) -> bool:
        """Whether any of these places is predicted with a lower answer digit in view.

        Under teacher forcing that digit is true, and tells of the carry: a Sum9 column comes out
        as 0 if it passes one on, and as 9 if not.
        """
        return any(seen < place for place in places for seen in self.visible_places(place))

    def tokens(self, questions: Questions, answers: NDArray[np.integer[Any]]) -> NDArray[np.int64]:
        """`[question, position]` token ids, with `answers` in the answer's slots."""
        numbers: dict[str, NDArray[Any]] = {"a": questions.a, "b": questions.b, "c": answers}
        tokens = np.empty((len(questions), self.length), np.int64)
        for position, slot in enumerate(self.slots_as_read[: self.length]):
            if slot.isdigit():
                tokens[:, position] = int(slot)
            elif slot == OP:
                tokens[:, position] = np.where(questions.is_difference, MINUS, PLUS)
            elif slot == SIGN:
                tokens[:, position] = answers[:, self.digits + 1]
            else:
                tokens[:, position] = numbers[slot[0]][:, int(slot[1:])]
        return tokens

    def written(self, answers: NDArray[np.integer[Any]]) -> list[str]:
        """Answers `[question, place]` as text. A token that does not belong shows as "?"."""
        digits = written(answers[:, : self.digits + self.has_leading_digit])
        if not self.has_sign:
            return digits
        signs = [{PLUS: "+", MINUS: "-"}.get(token, "?") for token in answers[:, -1].tolist()]
        return [sign + number for sign, number in zip(signs, digits, strict=True)]

    def require_fitting(self, questions: Questions) -> None:
        if questions.digits != self.digits:
            does = " and ".join(f"{operation.name}s" for operation in self.operations)
            raise InputError(f"the model {does} {self.digits} digits, not {questions.digits}")
        for operation in operations_in(questions):
            if operation not in self.operations:
                raise InputError(
                    f"{rows_of(operation, questions)[0].texts()[0]} is a {operation.noun}, and "
                    f"this model only {self.only_operation.name}s"
                )


def require_signs_apart(layout: Layout) -> None:
    """For our own training, where a digit as a sign is most likely a slip. Others' may have one."""
    if layout.digits_as_signs:
        raise InputError(
            f"the layout '{layout}' uses the digit {layout.digits_as_signs[0]} as a sign. Tokens 0 "
            "to 9 are the digits, and carrylens trains only models whose signs are numbered from 10"
        )


def is_shorthand(text: str) -> bool:
    """Whether it leaves the number of digits open, as a name or "12 a 10 b 11 c1 c0" does."""
    words = _words(text)
    return any(map(_WHOLE_NUMBER.fullmatch, words)) and not _digits_in_slots(words)


def _number_of(slot: str) -> str:
    """Which of a, b and c it is a digit of, if any."""
    return slot[0] if slot[0] in "abc" else ""


def _digits_in_slots(words: list[str]) -> int:
    """Those of an operand that is given slot by slot, or 0. The answer may lack one of its own."""
    slots = [word for word in words if re.fullmatch(r"[ab][0-9]+", word)]
    return max(Counter(slot[0] for slot in slots).values(), default=0)


def _words(text: str, signed: bool = False) -> list[str]:
    text = text.strip().lower().replace("_", "-")
    names = NAMED_LAYOUTS | SIGNED_LAYOUTS if signed else NAMED_LAYOUTS
    return names.get(text, text).replace(",", " ").split()


def _spell(word: str, digits: int) -> list[str]:
    if not _WHOLE_NUMBER.fullmatch(word):
        return [word]
    number = word[-1]
    places = digits + 1 if number == "c" else digits
    slots = [f"{number}{place}" for place in range(places)]
    return slots if word.startswith("~") else slots[::-1]
