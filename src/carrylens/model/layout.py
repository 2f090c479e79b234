"""The order of tokens in a question. No other code turns a place into a token position."""

import re
from collections import Counter
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from carrylens.addition.questions import Questions, require_digits
from carrylens.errors import InputError

# `a`, `b` and `c` stand for whole numbers written high digit first; `~` writes one backwards.
NAMED_LAYOUTS = {
    "standard": "a 10 b 11 c",
    "reversed-answer": "a 10 b 11 ~c",
    "reversed": "~a 10 ~b 11 ~c",
    "quanta-maths": "a 10 b 12 10 c",  # the answer starts with its sign
    "mingpt": "a b ~c",
}


@dataclass(frozen=True)
class Layout:
    """Slots such as `a1 a0 10 b1 b0 11 c2 c1 c0`: digits by place, and literal token ids.

    The answer may lack its leading digit, here `c2`. It is then the sum's other digits.
    """

    slots: tuple[str, ...]
    hidden_places: tuple[int, ...] = ()  # answer digits that the model predicts, but never reads

    def __post_init__(self) -> None:
        for slot in self.slots:
            if not re.fullmatch(r"[abc]?(0|[1-9][0-9]{0,4})", slot):
                raise InputError(
                    f"{slot!r} is neither a layout slot (such as a4, b0, c5 or a token id) nor a "
                    f"layout's name ({', '.join(NAMED_LAYOUTS)})"
                )
        require_digits(self.digits)
        used = Counter(slot for slot in self.slots if not slot.isdigit())
        needed = Counter(slot for number in "abc" for slot in _spell(number, self.digits))
        if self.digits > 1 and not self.has_leading_digit:
            del needed[f"c{self.digits}"]
        if used != needed:
            faults = [f"lacks {slot}" for slot in needed - used]
            faults += [f"has {slot} over" for slot in used - needed]
            raise InputError(f"the layout of {self.digits}-digit sums {', '.join(faults)}")
        if any(slot[0] in "ab" for slot in self.slots[min(self.positions) + 1 :]):
            raise InputError("the layout must give both numbers before the answer")
        for place in self.hidden_places:
            if not 0 <= place <= self.digits:
                raise InputError(
                    f"hidden_places cannot hold {place}: the places are 0 to {self.digits}"
                )

    @staticmethod
    def parse(text: str, digits: int) -> "Layout":
        """Read slots, which carry their own digit count, or a shorthand, which takes `digits`."""
        if not is_shorthand(text):
            return Layout(tuple(_words(text)))
        require_digits(digits)
        return Layout(tuple(slot for word in _words(text) for slot in _spell(word, digits)))

    def __str__(self) -> str:
        return " ".join(self.slots)

    @cached_property
    def digits(self) -> int:
        return sum(slot[0] == "a" for slot in self.slots)

    @property
    def has_leading_digit(self) -> bool:
        return f"c{self.digits}" in self.slots

    @cached_property
    def places(self) -> tuple[int, ...]:
        """Those that the model writes."""
        return tuple(range(self.digits + self.has_leading_digit))

    @cached_property
    def positions(self) -> tuple[int, ...]:
        """For each place, the position that predicts it: the one before its own slot."""
        return tuple(self.slots.index(f"c{place}") - 1 for place in self.places)

    @property
    def length(self) -> int:
        """How many tokens the model reads. Nothing follows from the last answer digit."""
        return max(self.positions) + 1

    @property
    def vocabulary(self) -> int:
        return max([9, *(int(slot) for slot in self.slots if slot.isdigit())]) + 1

    @cached_property
    def slots_as_read(self) -> tuple[str, ...]:
        """The slots, with the last sign in place of each hidden answer digit, or 0 if none.

        Any fixed token hides a digit. One that the model has already leaves its shape, and so a
        seed's starting weights, as they are.
        """
        signs = [slot for slot in self.slots if slot.isdigit()]
        blank = signs[-1] if signs else "0"
        hidden = {f"c{place}" for place in self.hidden_places}
        return tuple(blank if slot in hidden else slot for slot in self.slots)

    def visible_places(self, place: int) -> list[int]:
        """The answer digits that the position which predicts this place can see."""
        read = self.slots_as_read[: self.positions[place] + 1]
        return [other for other in self.places if f"c{other}" in read]

    def tokens(self, questions: Questions, answers: NDArray[np.integer[Any]]) -> NDArray[np.int64]:
        """`[question, position]` token ids, with `answers` in the answer's slots."""
        numbers: dict[str, NDArray[Any]] = {"a": questions.a, "b": questions.b, "c": answers}
        tokens = np.empty((len(questions), self.length), np.int64)
        for position, slot in enumerate(self.slots_as_read[: self.length]):
            tokens[:, position] = (
                int(slot) if slot.isdigit() else numbers[slot[0]][:, int(slot[1:])]
            )
        return tokens


def require_signs_apart(layout: Layout) -> None:
    """`Layout` cannot ask this: until an import has renumbered its tokens, any id may be a sign."""
    signs = [slot for slot in layout.slots if slot.isdigit() and int(slot) < 10]
    if signs:
        raise InputError(
            f"the layout '{layout}' uses the digit {signs[0]} as a sign. Tokens 0 to 9 are the "
            "digits, so number the signs from 10; if an imported model has its digits elsewhere, "
            "give --zero-token"
        )


def token_order(zero: int, count: int) -> list[int]:
    """Another tool's token ids in the order of ours: its digits, from `zero` on, and the rest."""
    return [*range(zero, zero + 10), *range(zero), *range(zero + 10, count)]


def renumbered(layout: Layout, zero: int) -> Layout:
    """With our token ids in place of theirs."""
    order = token_order(zero, layout.vocabulary)
    slots = [str(order.index(int(slot))) if slot.isdigit() else slot for slot in layout.slots]
    return Layout(tuple(slots))


def is_shorthand(text: str) -> bool:
    """Whether it is a layout's name, or is written as those are, such as "12 a 10 b 11 ~c"."""
    words = _words(text)
    numbers = [word for word in words if not re.fullmatch(r"[0-9]+", word)]
    return bool(numbers) and all(re.fullmatch(r"~?[abc]", word) for word in numbers)


def _words(text: str) -> list[str]:
    text = text.strip().lower().replace("_", "-")
    return NAMED_LAYOUTS.get(text, text).replace(",", " ").split()


def _spell(word: str, digits: int) -> list[str]:
    if word.isdigit():
        return [word]
    number = word[-1]
    places = digits + 1 if number == "c" else digits
    slots = [f"{number}{place}" for place in range(places)]
    return slots if word.startswith("~") else slots[::-1]
