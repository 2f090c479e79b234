"""Three plain kinds of chart over seeds: steps by row, winners by row, and shares by step."""

from collections.abc import Callable, Mapping, Sequence

import altair as alt
import numpy as np
import pandas as pd

from carrylens.evidence.results import Group, Results
from carrylens.reporting.charts.notes import noted
from carrylens.reporting.charts.style import (
    BLUE,
    GREEN,
    GREY,
    INK,
    ORANGE,
    RED,
    Chart,
    colour,
    share_axis,
)
from carrylens.support.statistics import proportion

COLOURS = (BLUE, ORANGE, GREEN, RED, GREY)
WIDTH = 520
# Room for long labels in a wider font than the one that they were measured in.
PADDING = {"left": 40, "right": 30, "top": 5, "bottom": 5}


def tints(field: str, names: Sequence[str], title: str | None = None) -> alt.Color:
    return colour(field, dict(zip(names, COLOURS, strict=False)), title)


def steps_by_row(
    group: Group,
    rows: Mapping[str, Callable[[Results], float]],
    title: str,
    missing: str = "no drop",
) -> Chart:
    """A dot for each seed's step, and a tick at the median. A note ends each row, and calls an
    infinite step `missing`."""
    records, notes = [], []
    for name, step_of in rows.items():
        steps = {run.name: step for run in group.runs if not np.isnan(step := step_of(run))}
        spread = np.linspace(0.15, 0.85, len(steps))  # so that equal seeds are not drawn as one
        records += [(name, *seed, at) for seed, at in zip(steps.items(), spread, strict=True)]
        notes.append((name, _note(list(steps.values()), missing)))
    table = pd.DataFrame(records, columns=["row", "run", "step", "_offset"])
    medians = table.groupby("row").step.median().reset_index().assign(run="the median")
    x = alt.X("step:Q", title=title, scale=alt.Scale(zero=True), axis=alt.Axis(tickCount=8))
    y = alt.Y("row:N", title=None, scale=alt.Scale(domain=[*rows]), axis=alt.Axis(labelLimit=340))
    offset = alt.YOffset("_offset:Q", scale=alt.Scale(domain=[0, 1]))
    dots = alt.Chart(table[table.step < np.inf]).mark_circle(color=BLUE, size=28, opacity=0.55)
    ticks = alt.Chart(medians[medians.step < np.inf]).mark_tick(color=INK, thickness=2, size=22)
    texts = alt.Chart(pd.DataFrame(notes, columns=["row", "note"])).mark_text(
        align="left", color=INK, lineBreak="|", x="width", dx=8
    )
    chart = alt.layer(
        dots.encode(x=x, y=y, yOffset=offset),
        ticks.encode(x=x, y=y),
        texts.encode(y=y, text="note:N"),
    ).properties(width=WIDTH, height=40 * len(rows))
    stopped = f"“{missing.capitalize()}” means that training was stopped first."
    has_missing = (table.step == np.inf).any()
    return noted(
        chart, "A dot is a seed, and the tick is the median.", stopped if has_missing else ""
    )


def _note(steps: Sequence[float], missing: str) -> str:
    """The median step, and a count of those that never came."""
    lines = []
    if steps and np.isfinite(median := np.median(steps)):
        lines.append(f"median {median:,.0f}")
    if never := sum(np.isinf(steps)):
        lines.append(f"{missing} in {never} of {len(steps)}")
    return "|".join(lines)


def winners_by_row(group: Group, rows: Mapping[str, Callable[[Results], int | None]]) -> Chart:
    """The share of seeds that each of the four lowest places wins."""
    names = [*(f"place {place}" for place in range(4)), "another, or none"]
    table = pd.DataFrame(
        (row, names[-1 if winner is None else min(winner, 4)])
        for row, winner_of in rows.items()
        for winner in map(winner_of, group.runs)
    ).set_axis(["row", "winner"], axis=1)
    bars = alt.Chart(table.value_counts().reset_index(name="seeds")).mark_bar()
    return bars.encode(
        x=alt.X("seeds:Q", stack="normalize", title=f"share of {len(group.runs)} seeds"),
        y=alt.Y("row:N", title=None, sort=list(rows), axis=alt.Axis(labelLimit=340)),
        color=tints("winner", names, "winner"),
    ).properties(width=WIDTH, height=alt.Step(34))


def shares_by_step(
    group: Group,
    lines: Mapping[str, Callable[[Results, int], bool | None]],
    steps: Sequence[int],
    titles: tuple[str, str],
    by_chance: float,
    chance_is: str,
) -> Chart:
    """The share of seeds in which something holds, with its interval, and a dashed control."""
    records = []
    for name, holds in lines.items():
        for step in steps:
            share = proportion(sum(holds(run, step) is True for run in group.runs), len(group.runs))
            records.append((name, step, share.value, share.low, share.high))
    table = pd.DataFrame(records, columns=["line", "step", "share", "low", "high"])
    x_title, y_title = titles
    base = alt.Chart(table).encode(x=alt.X("step:Q", title=x_title), color=tints("line", [*lines]))
    control = alt.Chart(pd.DataFrame({"share": [by_chance]}))
    chart = alt.layer(
        base.mark_area(opacity=0.15).encode(y=share_axis("low", y_title), y2="high:Q"),
        base.mark_line(point=True).encode(y=share_axis("share", y_title)),
        control.mark_rule(color=INK, strokeDash=[4, 4]).encode(y=share_axis("share", y_title)),
    ).properties(width=620, height=240)
    return noted(chart, f"{len(group.runs)} seeds, with 95% intervals. Dashed: {chance_is}.")
