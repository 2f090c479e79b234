"""The form of the rule, which runs on its own numbers and needs no model.

A digit is its column's sum, plus 1 if the place's *carry signal* reaches its *threshold*.

- Each lower column casts a *vote*, which is looked up from its two digits. The signal is the sum of
  the votes.
- A Sum9 column has a *gate*, which turns the votes from below it up or down.
- The threshold is looked up from the place's own column, and nudged by the columns above.

Exact addition has this form: vote -1, 0 or +1 for a quiet, Sum9 or forcing column, and halve the
votes with each step down. So does look-back k, in which only k columns vote.

A pair of digits a and b is numbered 10 a + b. For a difference, they are its twin's digits.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from carrylens.arithmetic.operations.operation import Operation
from carrylens.arithmetic.questions import Digits, Integers, Mask, Questions
from carrylens.instruments.rule.target import Target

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


def tables_of(target: Target) -> list[tuple[int, str]]:
    """The column and the kind of each table that a place has."""
    own = target.own_column
    tables = [
        (column, kind)
        for column in range(target.digits)
        for kind in _KINDS_BY_DISTANCE.get(own - column, (BY_SUM,))
        if (column, kind) != (0, GATE)  # nothing lies below the units
    ]
    return [*tables, (own, CONSTANT)] if own == target.digits else tables


@dataclass(frozen=True, eq=False)
class PlaceRule:
    """When one place carries. The units place never does, and has no rule."""

    target: Target
    tables: dict[tuple[int, str], Floats]  # by column and kind

    @property
    def voters(self) -> range:
        """The lower columns, nearest first."""
        return range(self.target.own_column)[::-1]

    @cached_property
    def terms(self) -> Floats:
        """`[column, pair]`: the vote of a lower column, or any other's part of the threshold."""
        terms = np.zeros((self.target.digits + 1, PAIRS))
        for (column, kind), entries in self.tables.items():
            if kind != GATE:
                terms[column] += LOOK_UPS[kind] @ entries
        return terms

    @cached_property
    def gates(self) -> Floats:
        """`[column, pair]`: the factor on the votes from further down. A table holds it less 1."""
        gates = np.ones((self.target.digits + 1, PAIRS))
        for (column, kind), entries in self.tables.items():
            if kind == GATE:
                gates[column] += LOOK_UPS[kind] @ entries
        return gates

    def signal(self, pairs: Integers, below: int | None = None) -> Floats:
        """The sum of the votes that reach the place, or that reach the column `below`."""
        signal = np.zeros(pairs.shape[1])
        for column in range(self.target.own_column if below is None else below):
            pair = pairs[column]
            signal = self.terms[column][pair] + self.gates[column][pair] * signal
        return signal

    def threshold(self, pairs: Integers) -> Floats:
        columns = range(self.target.own_column, self.target.digits + 1)
        return np.asarray(sum(self.terms[column][pairs[column]] for column in columns))

    def margin(self, pairs: Integers) -> Floats:
        """The place carries where this is at least 0."""
        return self.signal(pairs) - self.threshold(pairs)

    def gain(self, pairs: Integers, column: int) -> Floats:
        """The factor by which the gates between a column and the place multiply its vote."""
        gain = np.ones(pairs.shape[1])
        for between in range(column + 1, self.target.own_column):
            gain *= self.gates[between][pairs[between]]
        return gain

    def weight(self, column: int) -> float:
        """The size of a column's vote: half the gap between a forcing pair's and a quiet one's."""
        votes = self.terms[column]
        return float(votes[PAIR_SUMS > 9].mean() - votes[PAIR_SUMS < 9].mean()) / 2

    def carries(self, questions: Questions) -> Mask:
        return self.margin(self.target.pairs(questions)) >= 0

    def digit(self, questions: Questions) -> Digits:
        return self.target.digit(questions, self.carries(questions))


def rule_answer(operation: Operation, rules: Sequence[PlaceRule], questions: Questions) -> Digits:
    """`[question, place]`, from the rules of one operation."""
    carried = np.zeros((len(questions), questions.digits + 2), bool)
    for rule in rules:
        carried[:, rule.target.place] |= rule.target.covers(questions) & rule.carries(questions)
    return operation.answer_given(questions, carried)
