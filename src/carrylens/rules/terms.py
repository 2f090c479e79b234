"""The terms of a rule: how large each column's vote is, and whether it has a say.

A lower column's *say* at a place is the share of questions in which the digit goes up by 1 when
that column goes from quiet to forcing, with Sum9 in every column between. In true addition it is
100 %. It takes only answers, so it can be measured on a rule, and on a model at any checkpoint.
"""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from numpy.random import default_rng

from carrylens import tasks
from carrylens.addition import samplers
from carrylens.circuits.accuracy import predictions
from carrylens.model.transformer import Model
from carrylens.questions import Integers, Questions, join
from carrylens.rules.form import BY_SUM, LOOK_UPS, PlaceRule, carry_free
from carrylens.rules.questions import decided_by
from carrylens.streams import Stream

TWINS = 100
REACH = 5  # a model's say is measured this far below a place
HAS_A_SAY = 0.5

TERM_COLUMNS = ["place", "column", "weight", "say", "model_say"]
VOTE_COLUMNS = ["place", "column", "column_sum", "vote"]
PARAMETER_COLUMNS = ["place", "column", "kind", "entry", "value"]


def term_table(model: Model, rules: Sequence[PlaceRule]) -> pd.DataFrame:
    rows = []
    for rule in rules:
        measured = says(model, rule.place)
        for column in reversed(range(rule.place)):
            say = rule_say(rule, column)
            rows.append(
                [rule.place, column, rule.weight(column), say, measured.get(column, np.nan)]
            )
    return pd.DataFrame(rows, columns=TERM_COLUMNS)


def rule_say(rule: PlaceRule, column: int) -> float:
    return _say(rule.digit(_twins(rule.digits, rule.place, column)))


def vote_table(rules: Sequence[PlaceRule]) -> pd.DataFrame:
    """Each column's mean vote over the pairs with each sum."""
    by_sum = LOOK_UPS[BY_SUM] / LOOK_UPS[BY_SUM].sum(0)
    rows = [
        [rule.place, column, total, vote]
        for rule in rules
        for column in reversed(range(rule.place))
        for total, vote in enumerate(rule.terms[column] @ by_sum)
    ]
    return pd.DataFrame(rows, columns=VOTE_COLUMNS)


def parameter_table(rules: Sequence[PlaceRule]) -> pd.DataFrame:
    """Every number of the rule, a row each, so that it can be run from a study's tables."""
    rows = [
        [rule.place, column, kind, entry, value]
        for rule in rules
        for (column, kind), entries in rule.tables.items()
        for entry, value in enumerate(entries)
    ]
    return pd.DataFrame(rows, columns=PARAMETER_COLUMNS)


def says(model: Model, place: int) -> dict[int, float]:
    """The say of the columns below a place. That of its own column is how much more often than by
    chance the digit is the column's sum or 1 more. The leading place has no column of its own."""
    digits = model.config.digits
    below = range(place - 1, max(place - REACH, 0) - 1, -1)
    plain = samplers.uniform(default_rng([Stream.RULE_TERMS, place]), 2 * TWINS, digits)
    questions = join([plain, *(_twins(digits, place, column) for column in below)])
    own, *lower = predictions(model, questions, place).reshape(-1, 2 * TWINS)
    found = {column: _say(said) for column, said in zip(below, lower, strict=True)}
    if place == digits:
        return found
    adds = np.mean((own - carry_free(plain)[:, place]) % 10 <= 1)
    return {place: float(adds - 0.2) / 0.8} | found


def reach(terms: pd.DataFrame) -> "pd.Series[int]":
    """For each place, how many of the columns below it have a say."""
    return (terms.say >= HAS_A_SAY).astype(int).groupby(terms.place).sum()


def _twins(digits: int, place: int, column: int) -> Questions:
    """Questions in which the column is quiet, and then the same with it forcing."""
    rng = default_rng([Stream.RULE_TERMS, place, column, 1])
    questions, where = decided_by(rng, TWINS, digits, place, column), np.arange(digits) == column
    kinds = (tasks.QUIET, tasks.FORCED)
    return join([samplers.redraw(rng, questions, where, kind) for kind in kinds])


def _say(said: Integers) -> float:
    """Digits that go down count against it, so that noise has no say."""
    quiet, forced = said.reshape(2, -1)
    rise = (forced - quiet) % 10
    return float(np.mean(rise == 1) - np.mean(rise == 9))
