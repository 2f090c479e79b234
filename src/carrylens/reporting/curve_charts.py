"""Charts of our own runs' loss and accuracy over training."""

from collections.abc import Sequence

import altair as alt
import pandas as pd

from carrylens.addition.shares import loss_shelves
from carrylens.curves.phases import Phases
from carrylens.learning.phases import MEAN, main_changes, place_name
from carrylens.learning.timeline import cascade_loss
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
from carrylens.reporting.seeds import seed_labels
from carrylens.reporting.style import (
    BLUE,
    FAINT_INK,
    GREY,
    INK,
    ORANGE,
    TASK_COLOURS,
    Chart,
    colour,
    own_step_axes,
    step_axis,
)
from carrylens.tasks import DIGIT_TASKS

MAX_LINES = 16  # more seeds than this make a thicket, and a heavy page
# Paul Tol's bright palette, so that no place has the colour of a task.
_PLACE_COLOURS = ("#4477AA", "#EE6677", "#228833", "#B8A626", "#33BBEE", "#BB4499", "#999999")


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
    drawn = {"curve": curves, "shelf": shelves, "change": marks, **trouble_layers}
    base = layered(**{name: _as_loss(table) for name, table in drawn.items()})
    x = step_axis(last_step(curves))
    y = alt.Y("loss:Q", scale=alt.Scale(type="sqrt"), axis=alt.Axis(grid=False))
    tasks = dict.fromkeys([*DIGIT_TASKS, *curves.get("task", ()), *changes.task])
    tint = colour("task", {task: TASK_COLOURS.get(task, GREY) for task in tasks}, "task")
    shelf = only(base, "shelf").encode(y=y)
    line = only(base, "curve").mark_line(color=INK, strokeWidth=1).encode(x=x, y=y)
    if "task" in curves:
        line = line.encode(color=tint)
    layers = [
        shelf.mark_rule(color=GREY, strokeDash=[4, 3]),
        shelf.mark_text(align="right", x="width", dy=-6, color=FAINT_INK, fontSize=10).encode(
            text="shelf:N"
        ),
        line,
        *change_marks(only(base, "change").encode(color=tint), x, y),
        only(base, "change")
        .mark_text(align="left", dx=7, dy=-5, color=INK, fontSize=11)
        .encode(x=x, y=y, text=alt.Text("step:Q", format=",.0f")),
    ]
    if trouble_layers:
        layers += trouble_marks(base, x, y)
    return own_step_axes(panels(layers, alt.Facet("curve:N", sort=names), len(names)))


def _as_loss(table: pd.DataFrame) -> pd.DataFrame:
    return table.rename(columns={"value": "loss"})


def all_digits(run: Results, digits: int) -> Chart:
    """Every place's loss in one panel. The key gives the step of each one's largest change."""
    curves = _as_loss(run[tables.CURVES][run[tables.CURVES].curve != MEAN])
    changes = _as_loss(at_midpoints(main_changes(run[tables.CHANGES], digits)))
    changes = changes.assign(_place=changes.index, curve=changes.index.map(place_name))
    changes = changes[changes.curve.isin(curves.curve)].sort_values("step")
    marks = changes.dropna(subset="step")[["curve", "_place", "task", "step", "loss"]]
    marks["_height"] = _clear_of_one_another(marks, last_step(curves), curves.loss.max())

    tint = _key_with_steps(changes, digits)
    base = layered(curve=curves, change=marks).encode(x=step_axis(last_step(curves)))
    lines = only(base, "curve").encode(y=alt.Y("loss:Q", title="loss", axis=alt.Axis(tickCount=5)))
    circles = only(base, "change").encode(y="_height:Q")
    return alt.layer(
        lines.mark_line(strokeWidth=1.8).encode(color=tint),
        circles.mark_point(fill="white", size=260, opacity=1).encode(color=tint),
        circles.mark_text(color=INK, fontSize=11).encode(text="_place:O"),
    ).properties(width=490, height=280)


def _key_with_steps(changes: pd.DataFrame, digits: int) -> alt.Color:
    notes, labels, colours = {0: " (units)", digits: " (leading)"}, {}, {}
    for place, step in zip(changes._place, changes.step, strict=True):
        when = f"step {step:,.0f}" if pd.notna(step) else "none found"
        labels[place_name(place)] = f"{place_name(place)}{notes.get(place, '')}: {when}"
        colours[place_name(place)] = _place_colour(place)
    return colour("curve", colours, "Each digit's main drop").legend(
        labelExpr=f"{labels}[datum.value]",
        orient="bottom",
        direction="vertical",
        columns=2,
        symbolType="stroke",
        symbolStrokeWidth=3,
    )


def _clear_of_one_another(marks: pd.DataFrame, last: float, top: float) -> list[float]:
    """Heights for circles. One that would cover another moves up or down its drop, at its step."""
    room = 0.07  # about a circle's width, as a share of an axis
    spots: list[tuple[float, float]] = []
    for x, y in zip((marks.step / last) ** 0.5, marks.loss / top, strict=True):
        near = [other for at, other in spots if abs(at - x) < 0.8 * room]
        choices = [y + shift * room for shift in (0, -1, 1, -2, 2, -3, 3)]
        free = [h for h in choices if 0 < h < 1 and all(abs(h - other) >= room for other in near)]
        spots.append((x, free[0] if free else y))
    return [height * top for _, height in spots]


def _place_colour(place: int) -> str:
    """Colours repeat in a long answer, where the numbers on the marks tell places apart."""
    return _PLACE_COLOURS[place % len(_PLACE_COLOURS)]


def place_scale(digits: int) -> alt.Scale:
    places = range(digits + 1)
    return alt.Scale(domain=list(places), range=[_place_colour(place) for place in places])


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


def generalisation(group: Group) -> Chart:
    table = _stacked(group, [run[tables.ANSWERS] for run in group.runs[:MAX_LINES]])
    lines = alt.Chart(table.drop(columns="count"), width=400, height=220)
    lines = lines.mark_line(strokeWidth=1.2, opacity=0.8).encode(
        x=step_axis(last_step(table)),
        detail="seed:N",
        color=colour("split", {"train": ORANGE, "test": BLUE}, "questions"),
    )
    return alt.hconcat(
        lines.encode(y=alt.Y("accuracy:Q", title="whole answers right", axis=alt.Axis(format="%"))),
        lines.encode(y=alt.Y("loss:Q", scale=alt.Scale(type="sqrt"))),
    )


def sum9_visibility(group: Group) -> Chart:
    runs = group.runs[:MAX_LINES]
    means = [run[tables.CURVES][run[tables.CURVES].curve == MEAN] for run in runs]
    overall = _stacked(group, [_as_loss(mean.drop(columns="curve")) for mean in means])
    alone = _stacked(
        group, [cascade_loss(r[tables.HELDOUT]).reset_index(name="loss") for r in runs]
    )

    def panel(table: pd.DataFrame, title: str) -> alt.Chart:
        chart = alt.Chart(table, title=alt.Title(title, fontSize=12), width=400, height=200)
        return chart.mark_line(strokeWidth=1, opacity=0.6, color=BLUE).encode(
            x=step_axis(last_step(alone)), y="loss:Q", detail="seed:N"
        )

    return alt.hconcat(
        panel(overall, "All digits"), panel(alone, "The carry on UseSum9 digits and near misses")
    )


def _stacked(group: Group, of_runs: Sequence[pd.DataFrame]) -> pd.DataFrame:
    """The tables of the group's first runs as one, with the column `seed`."""
    # Vega trips over a name such as "constructor", but not if a space follows it.
    seeds = [f"{label} " for label in seed_labels(group).values()]
    return pd.concat(table.assign(seed=seed) for table, seed in zip(of_runs, seeds, strict=False))


def last_step(table: pd.DataFrame) -> float:
    """Rounded up a little, since a smoothed curve stops just short of a round last step."""
    last = float(table.step.max())
    return max(last, float(f"{last:.2g}"))
