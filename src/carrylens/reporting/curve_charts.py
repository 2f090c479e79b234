"""Charts of our own runs' loss and accuracy over training."""

from collections.abc import Sequence

import altair as alt
import pandas as pd

from carrylens.addition.shares import loss_shelves
from carrylens.curves.phases import Phases
from carrylens.learning.phases import MEAN, place_name
from carrylens.learning.timeline import MASTERY, cascade_loss
from carrylens.measurements import tables
from carrylens.measurements.results import Group, Results
from carrylens.reporting.phase_chart import (
    at_midpoints,
    change_marks,
    key,
    layered,
    only,
    panels,
    trouble_marks,
    troubles,
)
from carrylens.reporting.style import (
    BLUE,
    GREY,
    INK,
    ORANGE,
    TASK_COLOURS,
    Chart,
    colour,
    share_axis,
    step_axis,
)
from carrylens.tasks import DIGIT_TASKS

MAX_LINES = 16  # more seeds than this make a thicket, and a heavy page


def run_chart(phases: Phases, digits: int) -> Chart:
    """A run's places, with their spikes and setbacks too, and a key."""
    chart = _place_panels(phases.curves, phases.changes, digits, **troubles(phases))
    return chart.properties(title=key(phases))


def _place_panels(
    curves: pd.DataFrame, changes: pd.DataFrame, digits: int, **trouble_layers: pd.DataFrame
) -> alt.FacetChart:
    """A panel per curve, with the shelves on which its loss may rest and its changes by task."""
    names = list(dict.fromkeys(curves.curve))
    shelves = pd.DataFrame(
        [
            {"curve": place_name(place), "shelf": shelf, "value": loss}
            for place in range(digits + 1)
            if place_name(place) in names
            for shelf, loss in loss_shelves(digits, place).items()
        ]
    )
    # Every row of a layered table carries every column, so unused ones make drawing slow.
    marks = at_midpoints(changes)[["curve", "task", "step", "onset", "end", "value"]]
    base = layered(curve=curves, shelf=shelves, change=marks, **trouble_layers)
    x = step_axis(_last_step(curves))
    y = alt.Y("value:Q", title="loss", scale=alt.Scale(type="sqrt"), axis=alt.Axis(grid=False))
    tasks = dict.fromkeys([*DIGIT_TASKS, *curves.get("task", ()), *changes.task])
    tint = colour("task", {task: TASK_COLOURS.get(task, GREY) for task in tasks}, "task")
    shelf = only(base, "shelf").encode(y=y)
    line = only(base, "curve").mark_line(color=INK, strokeWidth=1).encode(x=x, y=y)
    if "task" in curves:
        line = line.encode(color=tint)
    layers = [
        shelf.mark_rule(color=GREY, strokeDash=[4, 3]),
        shelf.mark_text(align="left", dx=3, dy=9, color="#666", fontSize=10).encode(
            x=alt.value(0), text="shelf:N"
        ),
        line,
        *change_marks(only(base, "change").encode(color=tint), x, y),
    ]
    if trouble_layers:
        layers += trouble_marks(base, x, y)
    return panels(layers, alt.Facet("curve:N", sort=names), len(names))


def digit_losses(run: Results, digits: int) -> Chart:
    curves, changes = (
        run[name][run[name].curve != MEAN] for name in (tables.CURVES, tables.CHANGES)
    )
    return _place_panels(curves, changes, digits)


def task_losses(run: Results, digits: int) -> Chart:
    heldout, changes = run[tables.HELDOUT], run[tables.CHANGES]
    curves = heldout.assign(curve=heldout.place.map(place_name), value=heldout.loss)
    curves = curves[["curve", "task", "step", "value"]]
    return _place_panels(curves, changes[changes.curve != MEAN], digits)


def _shared_steps(group: Group) -> set[int]:
    return set.intersection(*(set(run[tables.HELDOUT].step) for run in group.runs))


def task_accuracy(group: Group) -> Chart:
    table = pd.concat(run[tables.HELDOUT] for run in group.runs)
    if group.recipe is None:  # declared seeds need not have been scored at just the same steps
        table = table[table.step.isin(_shared_steps(group))]
    medians = table.groupby(["place", "task", "step"]).accuracy.median().reset_index()
    medians["panel"] = medians.place.map(place_name)
    y = share_axis("accuracy", "accuracy")
    base = layered(
        curve=medians, level=medians[["panel"]].drop_duplicates().assign(accuracy=MASTERY)
    )
    lines = only(base, "curve").mark_line(strokeWidth=1.5)
    return (
        alt.layer(
            only(base, "level").mark_rule(color=GREY, strokeDash=[4, 3]).encode(y=y),
            lines.encode(x=step_axis(_last_step(table)), y=y, color=colour("task", TASK_COLOURS)),
        )
        .properties(width=260, height=140)
        .facet(alt.Facet("panel:N", sort=list(dict.fromkeys(medians.panel))), columns=3)
    )


def generalisation(group: Group) -> Chart:
    table = _stacked([run[tables.ANSWERS] for run in group.runs[:MAX_LINES]])
    lines = (
        alt.Chart(table).mark_line(strokeWidth=1.2, opacity=0.8).properties(width=400, height=220)
    )
    lines = lines.encode(
        x=step_axis(_last_step(table)),
        detail="run:N",
        color=colour("split", {"train": ORANGE, "test": BLUE}, "questions"),
    )
    return alt.hconcat(
        lines.encode(y=alt.Y("accuracy:Q", title="whole answers right", axis=alt.Axis(format="%"))),
        lines.encode(y=alt.Y("loss:Q", scale=alt.Scale(type="sqrt"))),
    )


def sum9_visibility(group: Group) -> Chart:
    runs = group.runs[:MAX_LINES]
    overall = _stacked([run[tables.CURVES][run[tables.CURVES].curve == MEAN] for run in runs])
    alone = _stacked([cascade_loss(run[tables.HELDOUT]).reset_index(name="value") for run in runs])

    def panel(table: pd.DataFrame, title: str) -> alt.Chart:
        chart = alt.Chart(table, title=alt.Title(title, fontSize=12), width=400, height=200)
        return chart.mark_line(strokeWidth=1, opacity=0.6, color=BLUE).encode(
            x=step_axis(_last_step(alone)), y=alt.Y("value:Q", title="loss"), detail="run:N"
        )

    return alt.hconcat(
        panel(overall, "All digits"), panel(alone, "The carry on UseSum9 digits and near misses")
    )


def _stacked(tables: Sequence[pd.DataFrame]) -> pd.DataFrame:
    """Runs are told apart by number, since Vega trips over a name such as "constructor"."""
    return pd.concat([table.assign(run=number) for number, table in enumerate(tables)])


def _last_step(table: pd.DataFrame) -> float:
    """Rounded up a little, since a smoothed curve stops just short of a round last step."""
    last = float(table.step.max())
    return max(last, float(f"{last:.2g}"))
