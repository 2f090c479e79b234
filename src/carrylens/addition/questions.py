"""Addition questions as digit arrays, so that 30 digits are as exact as one."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from carrylens.errors import InputError

MAX_DIGITS = 30

Digits = NDArray[np.int8]
Mask = NDArray[np.bool_]


def require_digits(digits: int) -> None:
    if not 1 <= digits <= MAX_DIGITS:
        raise InputError(f"digits must be from 1 to {MAX_DIGITS}, not {digits}")


@dataclass(frozen=True, eq=False)
class Questions:
    """Sums a + b. Both arrays are `[question, column]`, and column 0 holds the units."""

    a: Digits
    b: Digits

    def __post_init__(self) -> None:
        # The fast path looks digits up without checking its bounds.
        for array in (self.a, self.b):
            whole = isinstance(array, np.ndarray) and array.dtype.kind in "iu"
            if not whole or array.ndim != 2 or array.shape != self.a.shape:
                raise InputError("a and b must be NumPy integer arrays, both [question, column]")
            if array.size and not 0 <= array.min() <= array.max() <= 9:
                raise InputError("a and b must hold digits, from 0 to 9")

    @property
    def digits(self) -> int:
        return int(self.a.shape[1])

    def __len__(self) -> int:
        return len(self.a)

    def __getitem__(self, rows: int | slice | NDArray[Any]) -> "Questions":
        return Questions(np.atleast_2d(self.a[rows]), np.atleast_2d(self.b[rows]))

    def texts(self) -> list[str]:
        """Each question as it is written, such as "00550+00450"."""
        return [f"{a}+{b}" for a, b in zip(written(self.a), written(self.b), strict=True)]

    @staticmethod
    def parse(sums: str | Iterable[str], digits: int) -> "Questions":
        """Read sums such as "550+450", padding short numbers with zeros."""
        require_digits(digits)
        texts = [sums] if isinstance(sums, str) else sums
        pairs = np.array([_parse(text, digits) for text in texts], np.int8).reshape(-1, 2, digits)
        return Questions(pairs[:, 0], pairs[:, 1])


def _parse(text: str, digits: int) -> list[list[int]]:
    match = re.fullmatch(r"\s*([0-9]+)\s*\+\s*([0-9]+)\s*=?\s*", text)
    if not match:
        raise InputError(f"{text!r} is not a sum of two whole numbers, such as 22662+22342")
    numbers = [number.lstrip("0") for number in match.groups()]
    for number in numbers:
        if len(number) > digits:
            raise InputError(f"{number} has {len(number)} digits, and this model takes {digits}")
    return [[int(digit) for digit in reversed(number.zfill(digits))] for number in numbers]


def written(numbers: NDArray[np.integer[Any]]) -> list[str]:
    """Rows of digits, units first, as they are written. A token that is no digit shows as "?"."""
    return ["".join(str(d) if d < 10 else "?" for d in reversed(row)) for row in numbers.tolist()]


def join(parts: Sequence[Questions]) -> Questions:
    return Questions(np.concatenate([q.a for q in parts]), np.concatenate([q.b for q in parts]))


def keys(questions: Questions) -> NDArray[np.void]:
    """One comparable value per question, for `np.unique` and `np.isin`."""
    pairs = np.ascontiguousarray(questions.a * 10 + questions.b)
    return pairs.view(np.dtype((np.void, questions.digits))).ravel()
