"""Charts of loss and accuracy over training."""

from collections.abc import Mapping

import altair as alt
import pandas as pd

from carrylens.addition.shares import loss_shelves
from carrylens.addition.tasks import DIGIT_TASKS
from carrylens.analysis import tables
from carrylens.analysis.phases import MEAN, place_name
from carrylens.analysis.results import Group, Results
from carrylens.analysis.timeline import MASTERY, cascade_loss
from carrylens.reporting.style import (
    BLUE,
    GREY,
    INK,
    ORANGE,
    RED,
    TASK_COLOURS,
    Chart,
    colour,
    share_axis,
    step_axis,
)

MAX_LINES = 16  # more seeds than this make a thicket, and a heavy page


def layered(**tables: pd.DataFrame) -> alt.Chart:
    """Several tables as one, as facets require. `only` picks a table out again."""
    parts = [table.assign(layer=name) for name, table in tables.items() if len(table)]
    return alt.Chart(pd.concat(parts, ignore_index=True) if parts else pd.DataFrame())


def only(chart: alt.Chart, layer: str) -> alt.Chart:
    return chart.transform_filter(alt.datum.layer == layer)


def phase_chart(
    curves: pd.DataFrame,
    changes: pd.DataFrame,
    spikes: pd.DataFrame | None = None,
    digits: int | None = None,
) -> Chart:
    """A panel per curve. With `digits`, the curves are a run's and get their shelves and tasks."""
    names = list(dict.fromkeys(curves.curve))
    shelves = pd.DataFrame(
        [
            {"curve": place_name(place), "shelf": shelf, "value": loss}
            for place in range(0 if digits is None else digits + 1)
            for shelf, loss in loss_shelves(digits or 0, place).items()
        ]
    )
    base = layered(
        curve=curves,
        shelf=shelves,
        change=changes.assign(value=(changes.before + changes.after) / 2),
        spike=pd.DataFrame() if spikes is None else spikes.rename(columns={"peak": "value"}),
    )
    x = alt.X("step:Q", title="step", scale=alt.Scale(zero=False, nice=False))
    y = alt.Y("value:Q", title=None, scale=alt.Scale(zero=False))
    tint: alt.Color | alt.ColorValue = alt.ColorValue(BLUE)
    layers = []
    if digits is not None:
        x = step_axis(_last_step(curves))
        y = alt.Y("value:Q", title="loss", scale=alt.Scale(type="sqrt"), axis=alt.Axis(grid=False))
        tasks = dict.fromkeys([*DIGIT_TASKS, *curves.get("task", ()), *changes.task])
        tint = colour("task", {t: TASK_COLOURS.get(t, GREY) for t in tasks}, "task")
        shelf = only(base, "shelf").encode(y=y)
        layers += [
            shelf.mark_rule(color=GREY, strokeDash=[4, 3]),
            shelf.mark_text(align="left", dx=3, dy=9, color="#666", fontSize=10).encode(
                x=alt.value(0), text="shelf:N"
            ),
        ]
    change = only(base, "change").encode(color=tint)
    line = only(base, "curve").mark_line(color=INK, strokeWidth=1).encode(x=x, y=y)
    spike = only(base, "spike").encode(x=x, y=y)
    layers += [
        change.mark_rect(opacity=0.25).encode(x=alt.X("onset:Q"), x2="end:Q"),
        line.encode(color=tint) if "task" in curves else line,
        change.mark_point(filled=True, size=70, opacity=1).encode(x=x, y=y),
        spike.mark_rule(color=RED, opacity=0.5).encode(y2="level:Q"),
        spike.mark_point(shape="triangle-down", color=RED, size=25),
    ]
    size = {"width": 520, "height": 260} if len(names) == 1 else {"width": 260, "height": 140}
    panels = (
        alt.layer(*layers).properties(**size).facet(alt.Facet("curve:N", sort=names), columns=3)
    )
    if spikes is not None:  # it stands alone, with no caption from the report
        key = "Dot: a phase change's midpoint. Band: its onset to its end. Triangle: a spike."
        panels = panels.properties(title=alt.Title(key, fontSize=12, fontWeight="normal"))
    return panels if digits is not None else panels.resolve_scale(x="independent", y="independent")


def digit_losses(run: Results, digits: int) -> Chart:
    curves, changes = (
        run[name][run[name].curve != MEAN] for name in (tables.CURVES, tables.CHANGES)
    )
    return phase_chart(curves, changes, digits=digits)


def task_losses(run: Results, digits: int) -> Chart:
    heldout, changes = run[tables.HELDOUT], run[tables.CHANGES]
    curves = heldout.assign(curve=heldout.place.map(place_name), value=heldout.loss)
    curves = curves[["curve", "task", "step", "value"]]
    return phase_chart(curves, changes[changes.curve != MEAN], digits=digits)


def task_accuracy(group: Group) -> Chart:
    table = pd.concat(run[tables.HELDOUT] for run in group.runs)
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
    table = _stacked({run.name: run[tables.ANSWERS] for run in group.runs[:MAX_LINES]})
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
    overall = _stacked(
        {run.name: run[tables.CURVES][run[tables.CURVES].curve == MEAN] for run in runs}
    )
    alone = _stacked(
        {run.name: cascade_loss(run[tables.HELDOUT]).reset_index(name="value") for run in runs}
    )

    def panel(table: pd.DataFrame, title: str) -> alt.Chart:
        chart = alt.Chart(table, title=alt.Title(title, fontSize=12), width=400, height=200)
        return chart.mark_line(strokeWidth=1, opacity=0.6, color=BLUE).encode(
            x=step_axis(_last_step(alone)), y=alt.Y("value:Q", title="loss"), detail="run:N"
        )

    return alt.hconcat(
        panel(overall, "All digits"), panel(alone, "The carry on UseSum9 digits and near misses")
    )


def _stacked(tables: Mapping[str, pd.DataFrame]) -> pd.DataFrame:
    return pd.concat([table.assign(run=name) for name, table in tables.items()])


def _last_step(table: pd.DataFrame) -> float:
    """Rounded up a little, since a smoothed curve stops just short of a round last step."""
    last = float(table.step.max())
    return max(last, float(f"{last:.2g}"))
