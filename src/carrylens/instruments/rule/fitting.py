"""Fit the rule of one place to a model's answers. It sees the digits chosen, and no logits.

This is logistic regression of "the model carried" on the rule's margin. Most questions are far from
any threshold and teach nothing, so each round asks those that the rule so far finds hardest.

SciPy's minimisers take a hundred passes or more over data that is so nearly separable. The
Gauss-Newton steps here take about ten, which a study can afford for every run.
"""

from dataclasses import dataclass
from itertools import groupby, pairwise

import numpy as np
from numpy.random import default_rng
from scipy import linalg, special

from carrylens.arithmetic.questions import Integers, Mask, Questions, join
from carrylens.instruments.behaviour.accuracy import predictions
from carrylens.instruments.rule import form
from carrylens.instruments.rule.form import PAIRS, Floats, PlaceRule
from carrylens.instruments.rule.questions import close_calls
from carrylens.instruments.rule.target import Target
from carrylens.model.any_model import AnyModel
from carrylens.support.streams import Stream

ROUNDS = 4
PER_ROUND = 5000
CANDIDATES = 8  # drawn for each question that a later round asks
# In a toss-up, a plain fit sides with the right answer, as that is the commoner. Counting mistakes
# for a little more makes the rule err about as often as the model does.
MISTAKE_WEIGHT = 1.35

# The prior: the standard deviation of an entry of each kind of table, in log-odds.
_SPREADS = {
    form.BY_SUM: 4.5,
    form.BY_DIGIT: 2.2,
    form.BY_PAIR: 1.8,
    form.BY_SUM9_PAIR: 2.2,
    form.GATE: 0.5,
    form.CONSTANT: 0.0,
}
# The same for what a table's entries share: a threshold's level, and a vote's step at 9 and slope.
# Answers cannot show how large a vote is that always wins, and there the prior keeps it flat.
_LEVEL, _STEP, _SLOPE = 20.0, 60.0, 0.5
_MAX_STEPS, _SETTLED = 30, 0.5  # a step that gains fewer nats than this is the last


@dataclass(frozen=True)
class _Answers:
    """What the model did with the questions so far."""

    pairs: Integers  # [column, question]
    signs: Floats  # +1 where it carried, and -1 where it did not
    weights: Floats


@dataclass(frozen=True)
class _Part:
    """The tables that add up to one column's term, or to its gate."""

    column: int
    is_gate: bool
    look_up: Floats  # [pair, number]


def fit_place(model: AnyModel, target: Target) -> PlaceRule:
    rng = default_rng([Stream.RULE_FIT, target.place])
    numbers = np.zeros(len(_precision(target)))
    asked, said = [], []
    for round in range(ROUNDS):
        questions = close_calls(rng, PER_ROUND * (CANDIDATES if round else 1), target)
        asked.append(_hardest(_as_rule(target, numbers), questions))
        said.append(predictions(model, asked[-1], target.place))
        numbers = _improved(target, numbers, _answers(target, join(asked), np.hstack(said)))
    return _in_units_of_the_largest_vote(_as_rule(target, numbers))


def _hardest(rule: PlaceRule, questions: Questions) -> Questions:
    """Those that the rule gets wrong, and then those that it gets right most narrowly."""
    margin = rule.margin(rule.target.pairs(questions))
    to_spare = np.where(_should_carry(rule.target, questions), margin, -margin)
    return questions[np.argsort(to_spare, kind="stable")[:PER_ROUND]]


def _should_carry(target: Target, questions: Questions) -> Mask:
    return target.operation.depth(questions)[:, target.place] > 0


def _answers(target: Target, questions: Questions, said: Integers) -> _Answers:
    """A digit that is wrong both with a carry and without one tells nothing of the carry."""
    carried = said == target.digit(questions, True)
    usable = carried | (said == target.digit(questions, False))
    weights = np.where(carried == _should_carry(target, questions), 1, MISTAKE_WEIGHT)
    return _Answers(target.pairs(questions[usable]), 2.0 * carried[usable] - 1, weights[usable])


def _as_rule(target: Target, numbers: Floats) -> PlaceRule:
    tables = form.tables_of(target)
    ends = np.cumsum([form.LOOK_UPS[kind].shape[1] for _, kind in tables])
    return PlaceRule(target, dict(zip(tables, np.split(numbers, ends[:-1]), strict=True)))


def _in_units_of_the_largest_vote(rule: PlaceRule) -> PlaceRule:
    """Only the margin's sign counts, so any unit will do. With no votes, it stays log-odds."""
    unit = max(1.0, *(abs(rule.weight(column)) for column in rule.voters))
    tables = {
        (column, kind): entries if kind == form.GATE else entries / unit
        for (column, kind), entries in rule.tables.items()
    }
    return PlaceRule(rule.target, tables)


def _precision(target: Target) -> Floats:
    """The inverse of the prior's covariance."""
    from_nine, blocks = np.arange(19) - 9, []
    for column, kind in form.tables_of(target):
        entries = form.LOOK_UPS[kind].shape[1]
        covariance = _SPREADS[kind] ** 2 * np.eye(entries)
        if column == target.own_column:
            covariance += _LEVEL**2
        elif column < target.own_column and kind == form.BY_SUM:
            for shape in (_STEP * np.sign(from_nine), _SLOPE * from_nine):
                covariance += np.outer(shape, shape)
        blocks.append(np.linalg.inv(covariance))
    return np.asarray(linalg.block_diag(*blocks))


def _improved(target: Target, numbers: Floats, answers: _Answers) -> Floats:
    """Gauss-Newton steps on the weighted log loss, plus the prior's penalty."""
    precision, parts = _precision(target), _parts(target)

    def loss(numbers: Floats) -> float:
        agreement = answers.signs * _as_rule(target, numbers).margin(answers.pairs)
        penalty = numbers @ precision @ numbers / 2
        return float(-answers.weights @ special.log_expit(agreement) + penalty)

    before = loss(numbers)
    for _ in range(_MAX_STEPS):
        gradient, hessian = _derivatives(_as_rule(target, numbers), parts, answers)
        factors = linalg.cho_factor(hessian + precision)  # it reads only the upper half
        step = linalg.cho_solve(factors, gradient + precision @ numbers)
        while (after := loss(numbers - step)) > before:
            step /= 2
        numbers = numbers - step
        if before - after < _SETTLED:
            break
        before = after
    return numbers


def _parts(target: Target) -> list[_Part]:
    """In the order of the rule's numbers."""
    grouped = groupby(form.tables_of(target), lambda table: (table[0], table[1] == form.GATE))
    return [
        _Part(column, is_gate, np.hstack([form.LOOK_UPS[kind] for _, kind in tables]))
        for (column, is_gate), tables in grouped
    ]


def _derivatives(rule: PlaceRule, parts: list[_Part], answers: _Answers) -> tuple[Floats, Floats]:
    """The gradient of the log loss, and the upper half of its Gauss-Newton Hessian.

    A part sees only one column's pair of digits. So the questions are first summed by that pair,
    or for a block of the Hessian by two such pairs, and only the sums meet the look-ups.
    """
    miss = special.expit(-answers.signs * rule.margin(answers.pairs))
    rows = np.flatnonzero(miss > 1e-4)  # the rest are settled, and leaving them out saves time
    miss, signs, weights = miss[rows], answers.signs[rows], answers.weights[rows]
    pairs = answers.pairs.take(rows, axis=1)
    slopes = [_margin_slopes(rule, part, pairs) for part in parts]
    pull = -weights * signs * miss
    # A confident miss has no curvature of its own, and would ask for an endless step.
    curvature = weights * miss * np.maximum(1 - miss, 0.05)

    ends = np.cumsum([0, *(part.look_up.shape[1] for part in parts)])
    spans = [slice(*both) for both in pairwise(ends)]
    gradient, hessian = np.zeros(ends[-1]), np.zeros((ends[-1], ends[-1]))
    for i, part in enumerate(parts):
        own, bent = pairs[part.column], curvature * slopes[i]
        gradient[spans[i]] = np.bincount(own, pull * slopes[i], PAIRS) @ part.look_up
        for j, other in enumerate(parts[i:], i):
            sums = np.bincount(PAIRS * own + pairs[other.column], bent * slopes[j], PAIRS**2)
            hessian[spans[i], spans[j]] = part.look_up.T @ (sums.reshape(PAIRS, -1) @ other.look_up)
    return gradient, hessian


def _margin_slopes(rule: PlaceRule, part: _Part, pairs: Integers) -> Floats:
    """The derivative of each question's margin, by the value that it looks up in this part."""
    if part.is_gate:
        return rule.gain(pairs, part.column) * rule.signal(pairs, below=part.column)
    if part.column in rule.voters:
        return rule.gain(pairs, part.column)
    return -np.ones(pairs.shape[1])
