"""A chart for each claim of the order study, from the seeds that were given its experiment."""

from collections.abc import Callable
from functools import partial

import altair as alt
import numpy as np
import pandas as pd

from carrylens.evidence.measurement import Measurement
from carrylens.evidence.results import Group, Results
from carrylens.evidence.tables import DROPS
from carrylens.evidence.verdicts import judged
from carrylens.experiments.order import tables as tables
from carrylens.experiments.order.claims import causes, chance, rivalry
from carrylens.experiments.order.claims.common import drops
from carrylens.experiments.order.trials import grafts, rivals, sources, steering
from carrylens.experiments.order.trials.chance import FORK_STEPS
from carrylens.experiments.order.trials.steering import PLACES
from carrylens.reporting.charts.marks import (
    WIDTH,
    shares_by_step,
    steps_by_row,
    tints,
    winners_by_row,
)
from carrylens.reporting.charts.notes import noted
from carrylens.reporting.charts.style import BLUE, INK, Chart, shade, share_axis
from carrylens.training import drops as rule
from carrylens.training.drops import ORDINARY, Drops

_TURNS = ("first", "second", "third", "fourth")
_ROLES = ("the winner", "the other low places", "the top place")
_DROP = "step of the drop"


def _of_trial(
    value: Callable[[Drops], float], table: Measurement = DROPS, trial: object = ORDINARY
) -> Callable[[Results], float]:
    return lambda run: value(drops(run, table, trial))


def _turn(n: int, table: Measurement = DROPS, trial: str = ORDINARY) -> Callable[[Results], float]:
    return _of_trial(partial(rule.nth_low, n=n), table, trial)


def _winner(table: Measurement, trial: object, run: Results) -> int | None:
    return rule.winner(drops(run, table, trial))


def top_place(group: Group) -> Chart:
    rows = {ORDINARY: _of_trial(rule.top)}
    rows |= {
        name: _of_trial(rule.top, tables.SOURCES, name) for name in sources.removals(group.digits)
    }
    timing = steps_by_row(group, rows, "step of the top place's drop")
    nats = group.runs[0][tables.INFORMATION]
    if nats.empty:
        return timing
    cells = alt.Chart(nats.assign(_text=[f"{value:.2g}" for value in nats.nats])).encode(
        x=alt.X("place:O", sort="descending", axis=alt.Axis(labelAngle=0, orient="top")),
        y=alt.Y("trial:N", title=None, sort=None),
    )
    strength = shade("nats", [0.06, 0.5], nats.nats.max())
    exact = alt.layer(
        cells.mark_rect(color=BLUE, stroke="white").encode(opacity=strength),
        cells.mark_text(color=INK).encode(text="_text:N"),
    )
    exact = exact.properties(width=WIDTH, height=36 * nats.trial.nunique())
    told = "What one operand digit tells about each answer digit, in nats."
    return alt.vconcat(noted(exact, told), timing)


def no_hints(group: Group) -> Chart:
    rows = {}
    for trial, table in ((ORDINARY, DROPS), (sources.NEITHER, tables.NO_HINTS)):
        rows[f"{trial}: the top place"] = _of_trial(rule.top, table, trial)
        rows[f"{trial}: the first low one"] = _turn(1, table, trial)
    return steps_by_row(group, rows, _DROP)


def _around_the_drop(group: Group, columns: dict[str, str], width: int) -> Chart:
    """Means over seeds, with each seed's steps counted from its winner's drop."""
    parts = []
    for run in group.runs:
        looks, winner = run[tables.LOOKS], rule.winner(drops(run))
        if winner is not None:
            is_top = looks.place == looks.place.max()
            role = np.select([looks.place == winner, is_top], [_ROLES[0], _ROLES[2]], _ROLES[1])
            since = ((looks.step - drops(run)[winner]) / 20).round() * 20
            parts.append(looks.assign(role=role, since=since))
    looks = pd.concat(parts or [pd.DataFrame(columns=["role", "since", *columns])])
    means = looks[looks.since.between(-180, 160)].groupby(["role", "since"])[[*columns]].mean()
    x = alt.X("since:Q", title="steps since the winner's drop", scale=alt.Scale(nice=False))
    lines = alt.Chart(means.reset_index()).mark_line().encode(x=x, color=tints("role", _ROLES))
    chart = alt.hconcat(
        *(
            lines.encode(y=alt.Y(f"{column}:Q", title=title)).properties(width=width, height=170)
            for column, title in columns.items()
        )
    )
    return noted(chart, f"Means over the {len(parts)} seeds that have a winner.")


def change(group: Group) -> Chart:
    trials = [f"{how} {part}" for how in ("graft", "freeze") for part in grafts.PARTS]
    rows = {trial: partial(causes.wait, trial=trial) for trial in trials}
    waits = steps_by_row(group, rows, f"steps to the winner's drop; ordinarily {grafts.BEFORE}")
    watched = group.having(tables.LOOKS)
    if not watched.runs:
        return waits
    columns = {
        "loss": "loss",
        "attention": "attention on its own column",
        "firing": "share of neurons that fire",
        "tuned": "variance due to the sum",
    }
    return alt.vconcat(_around_the_drop(watched, columns, 150), waits)


def turns(group: Group) -> Chart:
    rows = {
        "the leading digit": _of_trial(lambda own: own[-1]),
        "the top place": _of_trial(rule.top),
    }
    rows |= {f"the {turn} low place": _turn(n) for n, turn in enumerate(_TURNS, 1)}
    return steps_by_row(group, rows, _DROP)


def runners_up(group: Group) -> Chart:
    rows = {"the winner": _turn(1)}
    for trial in (ORDINARY, rivals.NO_WINNER, rivals.NO_LAST):
        rows[f"the next: {trial}"] = partial(rivalry.runner_up, trial=trial)
    return steps_by_row(group, rows, _DROP)


def sharing(group: Group) -> Chart:
    trials = {
        ORDINARY: DROPS,
        rivals.OWN_POSITIONS: tables.SHARING,
        rivals.OWN_REST: tables.SHARING,
    }
    rows = {
        f"{trial}: {turn}": _turn(n, table, trial)
        for trial, table in trials.items()
        for n, turn in enumerate(_TURNS[:2], 1)
    }
    columns = {
        "like_low": "cosine with the low queries",
        "lean": "lean to its own column",
    }
    return alt.vconcat(_around_the_drop(group, columns, 270), steps_by_row(group, rows, _DROP))


def moved_carry(group: Group) -> Chart:
    rows = {"true addition": partial(_winner, DROPS, ORDINARY)}
    for column in (group.digits - 2, rivals.MOVED_COLUMN):
        rows[f"the top's carry from column {column}"] = partial(_winner, tables.MOVED_CARRY, column)
    return winners_by_row(group, rows)


def variance(group: Group) -> Chart:
    table = pd.DataFrame(
        [
            (place, cause, part.effect, part.low, part.high)
            for place in range(group.digits + 1)
            for cause, effect in chance.cause_parts(group, place).items()
            for part in [judged(effect)]
        ],
        columns=["place", "cause", "share", "low", "high"],
    )
    title = "share of the variance in timing"
    base = alt.Chart(table).encode(
        x=alt.X("place:O", sort="descending", axis=alt.Axis(labelAngle=0)),
        xOffset=alt.XOffset("cause:N", sort=list(chance.CAUSES)),
        color=tints("cause", chance.CAUSES),
    )
    chart = alt.layer(
        base.mark_rule(strokeWidth=2).encode(y=share_axis("low", title), y2="high:Q"),
        base.mark_point(filled=True, size=70, opacity=1).encode(y=share_axis("share", title)),
    ).properties(width=620, height=240)
    return noted(chart, "With 90% intervals.")


def survival(group: Group) -> Chart:
    lines = {"the winner": chance.winner_survives, "the whole order": chance.order_survives}
    titles = ("step of the fork", "seeds in which it survives")
    control = chance.chance_agreement(group), "how often two unrelated seeds have one winner"
    return shares_by_step(group, lines, FORK_STEPS, titles, *control)


def foresight(group: Group) -> Chart:
    last = max(run[tables.EARLY_LOOKS].step.max() for run in group.runs)
    lines = {"the place that leans most to its own column": chance.is_foreseen}
    titles = ("the latest step that may be looked at", "seeds in which it wins")
    steps = range(0, last + 20, 20)
    control = chance.commonest_share(group), "always guessing the commonest winner"
    return shares_by_step(group, lines, steps, titles, *control)


def head_starts(group: Group) -> Chart:
    rows = {"no head start": partial(_winner, DROPS, ORDINARY)}
    for name in map(steering.one_place_name, PLACES):
        rows[name] = partial(_winner, tables.HEAD_STARTS, name)
    return winners_by_row(group, rows)


def whole_orders(group: Group) -> Chart:
    def asked(rank: int, run: Results) -> float:
        place = steering.asked_order(run.seed or 0)[rank]
        return float(drops(run, tables.HEAD_STARTS, steering.WHOLE_ORDER)[place])

    rows = {f"the place named {turn}": partial(asked, rank) for rank, turn in enumerate(_TURNS)}
    return steps_by_row(group, rows, _DROP)


def races(group: Group, start: str) -> Chart:
    table = pd.concat(run[tables.RACES].assign(run=run.name) for run in group.runs)
    lines = alt.Chart(table[table.trial.isin([ORDINARY, start])]).mark_line(
        strokeWidth=1, opacity=0.6
    )
    return lines.encode(
        x=alt.X("step:Q"),
        y=share_axis("accuracy", "whole answers right"),
        color=tints("trial", [ORDINARY, start]),
        detail="run:N",
    ).properties(width=620, height=260)


def rotary(group: Group) -> Chart:
    trials = {"learned": (DROPS, ORDINARY), "rotary": (tables.ROTARY, steering.ROTARY)}
    rows = {}
    for name, trial in trials.items():
        rows[f"{name}: the first low place"] = _turn(1, *trial)
        rows[f"{name}: the last"] = _turn(group.digits - 1, *trial)
    return steps_by_row(group, rows, _DROP)
