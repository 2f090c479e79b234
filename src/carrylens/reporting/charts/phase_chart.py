"""Draw anyone's curves with their phase changes. `curve_charts.py` adds a run's tasks to these."""

from collections.abc import Mapping, Sequence

import altair as alt
import pandas as pd

from carrylens.curves.names import listed
from carrylens.curves.phases import Phases
from carrylens.reporting.charts.style import BLUE, GREEN, GREY, INK, ORANGE, RED, SKY, Chart, colour
from carrylens.support.text import printable

# Okabe and Ito's palette with its purple and without its red, which marks setbacks and spikes.
_RUN_COLOURS = (BLUE, ORANGE, GREEN, "#CC79A7", SKY, INK, GREY)


def layered(**tables: pd.DataFrame) -> alt.Chart:
    """Several tables as one, as facets require. `only` picks a table out again."""
    parts = [table.assign(layer=name) for name, table in tables.items() if len(table)]
    return alt.Chart(pd.concat(parts, ignore_index=True) if parts else pd.DataFrame())


def only(chart: alt.Chart, layer: str) -> alt.Chart:
    return chart.transform_filter(alt.datum.layer == layer)


def file_chart(phases: Phases) -> Chart:
    """A panel for each curve that was searched, or for every curve if none was.

    Curves of one name from several files share a panel, with a colour for each file.
    """
    names = _drawn(phases)
    runs = {name: phases.runs[name] for name in names if name in phases.runs}
    shared = _shared_headings(runs, phases.kinds)
    headings = shared or {name: name for name in names}
    tables = {"curve": phases.curves, "change": at_midpoints(phases.changes)} | troubles(phases)
    runs = runs if shared else {}
    base = layered(**{layer: _in_panels(table, headings, runs) for layer, table in tables.items()})
    x = alt.X("step:Q", title="step", scale=alt.Scale(zero=False, nice=False))
    y = alt.Y("value:Q", title=None, scale=alt.Scale(zero=False))
    lines = only(base, "curve").mark_line(color=INK, strokeWidth=1).encode(x=x, y=y)
    changes = only(base, "change").encode(color=alt.ColorValue(BLUE))
    if shared:
        labels = dict.fromkeys(map(_label, runs.values()))
        by_run = colour("run", dict(zip(labels, _RUN_COLOURS, strict=False)))
        lines, changes = lines.encode(color=by_run), changes.encode(color=by_run)
    layers = [lines, *change_marks(changes, x, y), *trouble_marks(base, x, y)]
    facet = alt.Facet("panel:N", sort=alt.EncodingSortField("position", op="min"))
    chart = panels(layers, facet, len(set(headings.values())))
    return chart.resolve_scale(x="independent", y="independent").properties(title=key(phases))


def _drawn(phases: Phases) -> list[str]:
    """A single point, such as a final score, draws no line."""
    points = phases.curves.curve.value_counts()
    searched = [name for name in phases.names if name not in phases.skipped]
    return [name for name in searched if points.get(name, 0) > 1] or searched or list(phases.names)


def _shared_headings(runs: Mapping[str, str], kinds: Mapping[str, str]) -> dict[str, str]:
    """Each curve's name without its run. Empty if that shares no panel, or colours run out."""
    headings = {}
    for name, run in runs.items():
        metric = name.removeprefix(f"{run} - ")
        # Under a name as bare as "value", one file may hold a loss and another an accuracy.
        headings[name] = kinds[name] if metric.lower() in ("value", "values") else metric
    lines = {(heading, runs[name]) for name, heading in headings.items()}
    shares = len(set(headings.values())) < len(lines) == len(headings)
    return headings if shares and len(set(runs.values())) <= len(_RUN_COLOURS) else {}


def _in_panels(
    table: pd.DataFrame, headings: Mapping[str, str], runs: Mapping[str, str]
) -> pd.DataFrame:
    """The rows of the curves that have a heading, each with its panel, its position and its run."""
    positions = {name: position for position, name in enumerate(headings)}
    rows = table[table.curve.isin(list(headings))]
    rows = rows.assign(
        panel=[_label(headings[name]) for name in rows.curve], position=rows.curve.map(positions)
    )
    return rows.assign(run=[_label(runs[name]) for name in rows.curve]) if runs else rows


def _label(name: str) -> str:
    # Vega keeps panels in a JavaScript object, where "constructor" is taken. With a space after
    # it, which is not drawn, no name is.
    return f"{printable(name)} "


def at_midpoints(changes: pd.DataFrame) -> pd.DataFrame:
    return changes.assign(value=(changes.before + changes.after) / 2)


def troubles(phases: Phases) -> dict[str, pd.DataFrame]:
    """The layers that `trouble_marks` draws."""
    spikes = phases.spikes.rename(columns={"peak": "value"})
    return {"setback": at_midpoints(phases.setbacks), "spike": spikes}


def change_marks(changes: alt.Chart, x: alt.X, y: alt.Y, shape: str = "circle") -> list[alt.Chart]:
    return [
        changes.mark_rect(opacity=0.25).encode(x=alt.X("onset:Q"), x2="end:Q"),
        changes.mark_point(shape=shape, filled=True, size=70, opacity=1).encode(x=x, y=y),
    ]


def trouble_marks(base: alt.Chart, x: alt.X, y: alt.Y) -> list[alt.Chart]:
    setbacks = only(base, "setback").encode(color=alt.ColorValue(RED))
    spikes = only(base, "spike").encode(x=x, y=y)
    return [
        *change_marks(setbacks, x, y, shape="square"),
        spikes.mark_rule(color=RED, opacity=0.5).encode(y2="level:Q"),
        spikes.mark_point(shape="triangle-down", color=RED, size=25),
    ]


def panels(layers: Sequence[alt.Chart], facet: alt.Facet, count: int) -> alt.FacetChart:
    size = {"width": 520, "height": 260} if count == 1 else {"width": 260, "height": 140}
    return alt.layer(*layers).properties(**size).facet(facet, columns=3)


def key(phases: Phases, notes: Sequence[str] = ()) -> alt.Title:
    """For a chart that stands alone, with no caption from the report."""
    lines = [
        "Dot: a phase change's midpoint. Band: its onset to its end. "
        "Red square: a setback. Triangle: a spike.",
        *notes,
    ]
    if phases.skipped:
        lines.append(
            f"Neither a loss nor an accuracy, so not searched: {listed(phases.skipped, 6)}"
        )
    return alt.Title(lines, fontSize=12, fontWeight="normal")
