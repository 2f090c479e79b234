"""Questions on which to test a user's own variable, in which no written digit gives it away."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.random import Generator

from carrylens.arithmetic.addition.own_variables import OwnVariable, draw_changes, settles, spliced
from carrylens.arithmetic.operations.adding import ADDITION
from carrylens.arithmetic.questions import Mask, Questions, distinct, join, keys
from carrylens.arithmetic.tasks import SUM9
from carrylens.instruments.circuits.interchange import MIN_PAIRS, Pairs
from carrylens.model.layout import Layout
from carrylens.support.errors import InputError

DRAWS = 100_000  # some layouts leak in 99 changes of 100
_MOST_DRAWS = 1_000_000


class UntestableError(InputError):
    """The algorithm gives no digit to expect when this variable changes, so no test can pass."""


@dataclass(frozen=True)
class Trials:
    """Pairs in which copying the donor's answer is no help, each with a control."""

    place: int
    recipients: Questions
    donors: Questions  # with another value, and unrelated in the digits that the variable ignores
    changed: Questions  # the recipient with the donor's value: its digit is the counterfactual
    controls: Questions  # unrelated donors with the recipient's own value, which must do nothing

    def __len__(self) -> int:
        return len(self.recipients)

    def __getitem__(self, rows: slice | Mask) -> "Trials":
        parts = (self.recipients, self.donors, self.changed, self.controls)
        return Trials(self.place, *(questions[rows] for questions in parts))

    @property
    def pairs(self) -> Pairs:
        return Pairs(self.place, self.recipients, self.changed)


def closest_pairs(
    rng: Generator, layout: Layout, variable: OwnVariable, place: int, count: int
) -> Pairs:
    """Up to `count` pairs that differ in the variable, in as few columns as will do."""
    wanted = max(count, MIN_PAIRS)
    return _deciding_pairs(rng, layout, variable, place, _widths(variable), wanted, MIN_PAIRS)[
        :count
    ]


def draw_trials(
    rng: Generator, layout: Layout, variable: OwnVariable, place: int, count: int
) -> Trials:
    """Up to `count`. All the digits that the variable reads are drawn anew, if the layout allows:
    the more differs, the less can pass for the variable."""
    widths = _widths(variable)[::-1]
    pairs = _deciding_pairs(rng, layout, variable, place, widths, 2 * count, count // 2)
    recipients, changed = pairs.recipients, pairs.donors
    unrelated = layout.only_operation.enriched(rng, len(pairs), layout.digits)
    donors = spliced(unrelated, changed, variable.reads)
    controls = variable.with_values(rng, variable.of(recipients))
    # The donor's own written digits must not show the change either.
    leaks = Pairs(place, spliced(unrelated, recipients, variable.reads), donors).leaks(layout)
    usable = ~leaks & (variable.of(donors) == variable.of(changed))
    return Trials(place, recipients, donors, changed, controls)[usable][:count]


def probe_questions(
    rng: Generator, layout: Layout, variable: OwnVariable, place: int, count: int
) -> tuple[Questions, bool]:
    """Up to `count` distinct questions, and whether they are free of leaks.

    Each is one side of a change that leaves the written digits alone, if there are enough of those.
    """
    best = Pairs(place, variable.examples[:0], variable.examples[:0])
    for width in _widths(variable)[::-1]:
        pairs = Pairs(place, *draw_changes(rng, variable, DRAWS, width)).leak_free(layout)
        best = max(best, pairs, key=len)
        if len(best) >= count:
            break
    if len(best) < 10 * MIN_PAIRS:
        drawn = variable.with_values(rng, rng.choice(variable.values, 2 * count))
        return distinct(drawn)[:count], False
    second = rng.random((len(best), 1)) < 0.5
    drawn = spliced(best.recipients, best.donors, np.stack([second, second]))
    return distinct(drawn)[:count], True


def lost_cascades(variable: OwnVariable, pairs: Pairs) -> str | None:
    """In some layouts the written digits give away every cascade, so that none is left to test."""
    below = pairs.place - 1
    if not any(column < below for column in variable.columns) or below not in variable.columns:
        return None
    if ADDITION.base_task(join([pairs.recipients, pairs.donors]), SUM9, pairs.place)[
        :, below
    ].any():
        return None
    return (
        f"In no leak-free pair does column {below} sum to 9, so no carry from further down is "
        "tested. The score cannot tell the variable from what that column alone decides."
    )


def _widths(variable: OwnVariable) -> list[int]:
    """How many columns to change at once: one, two, or all that the variable reads."""
    every = len(variable.columns)
    return sorted({1, min(2, every), every})


def _deciding_pairs(
    rng: Generator,
    layout: Layout,
    variable: OwnVariable,
    place: int,
    widths: Sequence[int],
    count: int,
    enough: int,
) -> Pairs:
    """Distinct leak-free pairs in which the donor's value of the variable decides on a new digit.

    They are of the first width that gives `enough`, or else of the one that gives most.
    """
    draws = min(max(DRAWS, 10 * count), _MOST_DRAWS)
    found, most_bearing, most_leak_free = [], 0, 0
    for width in widths:
        pairs = Pairs(place, *draw_changes(rng, variable, draws, width))
        bearing = pairs[pairs.original != pairs.counterfactual]
        leak_free = _distinct(bearing.leak_free(layout))[: max(4 * count, 2000)]
        found.append(leak_free[settles(rng, variable, leak_free.donors, place)][:count])
        if len(found[-1]) >= max(enough, MIN_PAIRS):
            return found[-1]
        most_bearing = max(most_bearing, len(bearing))
        most_leak_free = max(most_leak_free, len(leak_free))
    best = max(found, key=len)
    if len(best) >= MIN_PAIRS:
        return best
    if most_bearing < MIN_PAIRS:
        raise UntestableError(
            f"the variable does not bear on place {place}, or too rarely to test: in {draws:,} "
            f"tries, changing it changed that digit {most_bearing} times"
        )
    if most_leak_free < MIN_PAIRS:
        raise UntestableError(
            f"in this layout, the digits written before place {place} give the variable away"
        )
    raise UntestableError(
        f"the variable does not decide place {place}: that digit depends on more about the digits "
        f"that it reads (in columns {variable.columns}) than its value, so there is no answer to "
        "expect when it alone changes"
    )


def _distinct(pairs: Pairs) -> Pairs:
    """Short sums repeat, and an interval must not count a pair twice."""
    first, second = pairs.recipients, pairs.donors
    both = Questions(np.hstack([first.a, second.a]), np.hstack([first.b, second.b]))
    once = np.zeros(len(pairs), bool)
    once[np.unique(keys(both), return_index=True)[1]] = True
    return pairs[once]
