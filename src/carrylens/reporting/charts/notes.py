"""The small print under a chart. A chart's file has no caption, and must be true without one.

A note says whose numbers these are, and whatever the axes and the key alone would get wrong.
"""

from typing import Any

import altair as alt

from carrylens.evidence.results import Group, Results
from carrylens.reporting.charts.style import FAINT_INK, Chart


def noted(chart: Chart, *notes: str) -> Chart:
    """Each note that is not empty gets a line, so keep it to about the chart's width."""
    lines = [note.strip() for note in notes if note]
    font: dict[str, Any] = {"color": FAINT_INK, "fontSize": 11, "fontWeight": "normal"}
    small_print = alt.Title(lines, orient="bottom", anchor="start", offset=12, **font)
    return chart.properties(title=small_print)


def of_run(run: Results) -> str:
    return f"One model{', which diverged' if run.status == 'diverged' else ''}: {run.name}"


def of_seeds(group: Group, how: str, most: int | None = None) -> str:
    """`how` is such as "Means over". The chart may have room for only the first `most` seeds."""
    count = len(group.runs)
    if count == 1:
        return of_run(group.runs[0])
    if most is not None and count > most:
        return f"{how} the first {most} of {count} seeds."
    return f"{how} {count} seeds."
