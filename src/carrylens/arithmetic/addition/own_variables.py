"""A variable that a user defines, as a function from questions to one whole number each.

Nothing is known about the function, so it is tried on many questions: which operand digits does
it read, and which values does it take? That is enough to change it and leave all else alone.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from carrylens.arithmetic.addition import samplers
from carrylens.arithmetic.addition.carries import answer
from carrylens.arithmetic.questions import Mask, Questions
from carrylens.support.errors import InputError

VariableFunction = Callable[[Questions], Any]
Values = NDArray[np.int64]

EXAMPLES = 50_000
MAX_VALUES = 100  # as many as a column has digit pairs
MIN_EXAMPLES = 30  # a rarer value is left out, as too little is known of what it implies
_TRIES = 100  # of other digits with the same value; an exception in 3 % of them is hardly missed


@dataclass(frozen=True, eq=False)
class OwnVariable:
    function: VariableFunction
    reads: Mask  # [operand, column]: the digits that its value depends on
    values: Values  # ascending
    examples: Questions  # in order of their values
    bounds: Values  # those of `values[i]` are `examples[bounds[i] : bounds[i + 1]]`

    @property
    def columns(self) -> list[int]:
        """Those in which it reads a digit."""
        return np.flatnonzero(self.reads.any(0)).tolist()

    def of(self, questions: Questions) -> Values:
        return _values(self.function, questions)

    def with_values(self, rng: Generator, values: Values) -> Questions:
        """A random example of each of these values."""
        index = np.searchsorted(self.values, values)
        return self.examples[rng.integers(self.bounds[index], self.bounds[index + 1])]


def examine(rng: Generator, function: VariableFunction, digits: int) -> OwnVariable:
    if not callable(function):
        raise InputError(
            "a variable is a function of the questions, such as "
            f"lambda q: q.a[:, 2] + q.b[:, 2], and not {function!r}"
        )
    # Enriched in Sum9 columns, or a cascade would be too rare to tell a carry from ForceCarry.
    examples = samplers.enriched(rng, EXAMPLES, digits)
    labels, some = _values(function, examples), rng.permutation(EXAMPLES)[:1000]
    if (_values(function, examples[some]) != labels[some]).any():
        raise InputError(
            "the variable gave one question two different values. It must depend on that "
            "question alone, and not on chance or on the other questions"
        )
    values, counts = np.unique(labels, return_counts=True)
    if len(values) > MAX_VALUES:
        raise InputError(
            f"the variable takes {len(values):,} values, and the limit is {MAX_VALUES}; group them"
        )
    common = counts >= MIN_EXAMPLES
    if common.sum() < 2:
        raise InputError(
            f"the variable is constant, or nearly: it is {values[counts.argmax()]} on "
            f"{counts.max():,} of {EXAMPLES:,} random questions"
        )
    order = np.argsort(labels, kind="stable")
    order = order[np.isin(labels[order], values[common])]
    reads = _digits_read(rng, function, examples[order], labels[order])
    bounds = np.cumsum([0, *counts[common]])
    return OwnVariable(function, reads, values[common], examples[order], bounds)


def spliced(questions: Questions, others: Questions, where: Mask) -> Questions:
    """The questions with the others' digits wherever `[operand, (question,) column]` says."""
    return Questions(
        np.where(where[0], others.a, questions.a), np.where(where[1], others.b, questions.b)
    )


def draw_changes(
    rng: Generator, variable: OwnVariable, count: int, columns: int
) -> tuple[Questions, Questions]:
    """At most `count` questions, and each again with another value of the variable.

    The two differ only in digits that it reads, in at most so many `columns`. Every value is
    drawn equally often, so that a rare one is tested too.
    """
    digits = variable.examples.digits
    first, second = (variable.with_values(rng, v) for v in rng.choice(variable.values, (2, count)))
    before = spliced(samplers.enriched(rng, count, digits), first, variable.reads)
    ranks = np.tile(np.arange(len(variable.columns)), (count, 1))
    chosen = np.zeros((count, digits), bool)
    chosen[:, variable.columns] = rng.permuted(ranks, axis=1) < columns
    after = spliced(before, second, variable.reads[:, None] & chosen)
    old, new = variable.of(before), variable.of(after)
    keep = (old != new) & np.isin(old, variable.values) & np.isin(new, variable.values)
    return before[keep], after[keep]


def settles(rng: Generator, variable: OwnVariable, questions: Questions, place: int) -> Mask:
    """Where the variable's value and the digits that it does not read are enough to give a place.

    Only there does "the digit if the variable had this value" mean anything. That a column forces
    no carry settles the next digit unless a carry arrives, as the column might then sum to 9.
    """
    left = np.arange(len(questions))
    if not len(left):
        return np.zeros(0, bool)
    values, digit = variable.of(questions), answer(questions)[:, place]
    for _ in range(_TRIES):
        alike = spliced(questions[left], variable.with_values(rng, values[left]), variable.reads)
        left = left[answer(alike)[:, place] == digit[left]]
    return np.isin(np.arange(len(questions)), left)


def _digits_read(
    rng: Generator, function: VariableFunction, examples: Questions, labels: Values
) -> Mask:
    reads = np.zeros((2, examples.digits), bool)
    for digit in np.ndindex(reads.shape):
        where = np.zeros_like(reads)
        where[digit] = True
        others = samplers.uniform(rng, len(examples), examples.digits)
        reads[digit] = (_values(function, spliced(examples, others, where)) != labels).any()
    return reads


def _values(function: VariableFunction, questions: Questions) -> Values:
    try:
        # On copies, in case the function writes to them.
        given = function(Questions(questions.a.copy(), questions.b.copy()))
        values = np.asarray(given)
    except Exception as error:
        raise InputError(
            f"the variable raised {type(error).__name__}: {error}. It gets many questions at "
            f"once, whose a and b are arrays [question, column], with columns 0 to "
            f"{questions.digits - 1}"
        ) from error
    if values.shape != (len(questions),):
        gave = f"shape {list(values.shape)}" if values.ndim else repr(given)
        raise InputError(
            f"the variable must give one value per question, and for {len(questions):,} "
            f"questions it gave {gave}"
        )
    if values.dtype.kind not in "biuf":
        raise InputError(f"the variable must give whole numbers or booleans, not {values.dtype}")
    if values.dtype.kind == "f":
        whole = np.isfinite(values) & (values == values.round())
        if not whole.all():
            row = int(whole.argmin())
            raise InputError(
                f"the variable must give whole numbers or booleans, and for "
                f"{questions[row].texts()[0]} it gave {values[row]}"
            )
    return values.astype(np.int64)
