"""The form of the rule, which runs on its own numbers and needs no model.

A digit is its column's sum, plus 1 if the place's *carry signal* reaches its *threshold*.

- Each lower column casts a *vote*, which is looked up from its two digits. The signal is the sum of
  the votes.
- A Sum9 column has a *gate*, which turns the votes from below it up or down.
- The threshold is looked up from the place's own column, and nudged by the columns above.

Exact addition has this form: vote -1, 0 or +1 for a quiet, Sum9 or forcing column, and halve the
votes with each step down. So does look-back k, in which only k columns vote.

A pair of digits a and b is numbered 10 a + b.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from carrylens.addition.carries import base_add
from carrylens.questions import Digits, Integers, Questions

Floats = NDArray[np.float64]

PAIRS = 100
_A, _B = np.divmod(np.arange(PAIRS), 10)
PAIR_SUMS = _A + _B
_UNORDERED = np.unique(10 * np.minimum(_A, _B) + np.maximum(_A, _B), return_inverse=True)[1]
_SUM9_PAIR = np.eye(10)[_A] * (PAIR_SUMS == 9)[:, None]

BY_SUM, BY_DIGIT, BY_PAIR, BY_SUM9_PAIR = "by_sum", "by_digit", "by_pair", "by_sum9_pair"
GATE, CONSTANT = "gate", "constant"
# For each kind of table, `[pair, entry]`: which of its entries a pair of digits adds up.
LOOK_UPS: dict[str, Floats] = {
    BY_SUM: np.eye(19)[PAIR_SUMS],
    BY_DIGIT: np.hstack([np.eye(10)[_A], np.eye(10)[_B]]),
    BY_PAIR: np.eye(55)[_UNORDERED],
    BY_SUM9_PAIR: _SUM9_PAIR,
    GATE: _SUM9_PAIR,
    CONSTANT: np.ones((PAIRS, 1)),
}
# The tables of a column, by how far below the place it lies. Any other column has BY_SUM alone.
# Detail goes where close contests are settled, and it comes to 920 numbers for 5 digits.
_KINDS_BY_DISTANCE = {
    0: (BY_PAIR,),
    1: (BY_SUM, BY_SUM9_PAIR, GATE),
    2: (BY_SUM, BY_SUM9_PAIR, BY_DIGIT, GATE),
    3: (BY_SUM, BY_DIGIT),
}


def tables_of(digits: int, place: int) -> list[tuple[int, str]]:
    """The column and the kind of each table that a place has."""
    tables = [
        (column, kind)
        for column in range(digits)
        for kind in _KINDS_BY_DISTANCE.get(place - column, (BY_SUM,))
        if (column, kind) != (0, GATE)  # nothing lies below the units
    ]
    return [*tables, (place, CONSTANT)] if place == digits else tables


def pairs_of(questions: Questions) -> Integers:
    """`[column, question]`. The leading place gets a column of its own, 0 + 0."""
    return np.pad(10 * questions.a.T + questions.b.T, ((0, 1), (0, 0)))


def carry_free(questions: Questions) -> Digits:
    """`[question, place]`: each digit as it would be if no carry came."""
    return np.pad(base_add(questions), ((0, 0), (0, 1)))


@dataclass(frozen=True, eq=False)
class PlaceRule:
    """When one place carries. The units place never does, and has no rule."""

    digits: int
    place: int
    tables: dict[tuple[int, str], Floats]  # by column and kind

    @cached_property
    def terms(self) -> Floats:
        """`[column, pair]`: the vote of a lower column, or any other's part of the threshold."""
        terms = np.zeros((self.digits + 1, PAIRS))
        for (column, kind), entries in self.tables.items():
            if kind != GATE:
                terms[column] += LOOK_UPS[kind] @ entries
        return terms

    @cached_property
    def gates(self) -> Floats:
        """`[column, pair]`: the factor on the votes from further down. A table holds it less 1."""
        gates = np.ones((self.digits + 1, PAIRS))
        for (column, kind), entries in self.tables.items():
            if kind == GATE:
                gates[column] += LOOK_UPS[kind] @ entries
        return gates

    def signal(self, pairs: Integers, below: int | None = None) -> Floats:
        """The sum of the votes that reach the place, or that reach the column `below`."""
        signal = np.zeros(pairs.shape[1])
        for column in range(self.place if below is None else below):
            pair = pairs[column]
            signal = self.terms[column, pair] + self.gates[column, pair] * signal
        return signal

    def threshold(self, pairs: Integers) -> Floats:
        columns = range(self.place, self.digits + 1)
        return np.asarray(sum(self.terms[column, pairs[column]] for column in columns))

    def margin(self, pairs: Integers) -> Floats:
        """The place carries where this is at least 0."""
        return self.signal(pairs) - self.threshold(pairs)

    def gain(self, pairs: Integers, column: int) -> Floats:
        """The factor by which the gates between a column and the place multiply its vote."""
        gain = np.ones(pairs.shape[1])
        for between in range(column + 1, self.place):
            gain *= self.gates[between, pairs[between]]
        return gain

    def weight(self, column: int) -> float:
        """The size of a column's vote: half the gap between a forcing pair's and a quiet one's."""
        votes = self.terms[column]
        return float(votes[PAIR_SUMS > 9].mean() - votes[PAIR_SUMS < 9].mean()) / 2

    def digit(self, questions: Questions) -> Digits:
        carries = self.margin(pairs_of(questions)) >= 0
        return np.asarray((carry_free(questions)[:, self.place] + carries) % 10, np.int8)


def rule_answer(rules: Sequence[PlaceRule], questions: Questions) -> Digits:
    """`[question, place]`."""
    answer, pairs = carry_free(questions), pairs_of(questions)
    for rule in rules:
        answer[:, rule.place] += rule.margin(pairs) >= 0
    return np.asarray(answer % 10)
