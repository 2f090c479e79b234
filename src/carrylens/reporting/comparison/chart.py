"""The figure that goes in a paper: a result against a setting, with every seed drawn.

The first of a comparison's `by` goes along the axis, the second is the colour, and the rest make
the panels.
"""

import math
import textwrap
from dataclasses import dataclass, replace
from typing import Any

import altair as alt
import numpy as np
import pandas as pd

from carrylens.evidence.comparison import Compared
from carrylens.reporting.charts.style import (
    BLUE,
    FAINT_INK,
    GREEN,
    GREY,
    ORANGE,
    RED,
    SKY,
    Chart,
    drawn_width,
)
from carrylens.reporting.comparison.axes import in_order, is_a_scale, written, x_axis, y_axis
from carrylens.support.errors import InputError
from carrylens.support.survival import FEWEST_FOR_INTERVAL

MAX_PANELS = 36
_COLOURS = (BLUE, ORANGE, GREEN, RED, SKY, "#CC79A7", GREY)  # Okabe and Ito's
_LEGEND_WIDTH = 290  # which a phone has room for
_POINTS_PER_MM = 72 / 25.4
_SEED, _NEVER, _MEDIAN = "seed", "never", "median"  # the kinds of mark


@dataclass(frozen=True)
class Size:
    width: int  # of all the panels of a row together
    font: int
    narrowest_panel: int

    @property
    def dot(self) -> float:
        return self.font**2 / 7

    @property
    def line(self) -> float:
        return self.font / 8


ON_SCREEN = Size(width=840, font=11, narrowest_panel=260)


def panel_count(compared: Compared) -> int:
    panels = list(compared.by[2:])
    return len(compared.medians[panels].drop_duplicates()) if panels else 1


def for_print(compared: Compared, title: str, millimetres: float) -> Chart:
    """As a PDF, it is no wider than this, and its smallest text has 7 points."""
    wanted = millimetres * _POINTS_PER_MM
    size = Size(width=int(wanted), font=7, narrowest_panel=110)
    columns = _columns(compared, size)
    for _ in range(3):  # only drawing it shows how much room its labels take
        chart = comparison_chart(compared, title, size, columns)
        spare = wanted - drawn_width(chart)
        if 0 <= spare <= columns:
            break
        size = replace(size, width=max(size.width + math.floor(spare), 30 * columns))
    return chart


def _columns(compared: Compared, size: Size) -> int:
    """As few rows as fit, and those as even as they can be."""
    panels = panel_count(compared)
    rows = math.ceil(panels / max(size.width // size.narrowest_panel, 1))
    return math.ceil(panels / rows)


def comparison_chart(
    compared: Compared, title: str, size: Size = ON_SCREEN, columns: int | None = None
) -> Chart:
    if (panels := panel_count(compared)) > MAX_PANELS:
        raise InputError(
            f"this figure would have {panels:,} panels, and the limit is {MAX_PANELS}: give a "
            f"table that has only some values of {', '.join(compared.by[2:])}"
        )
    columns = columns or _columns(compared, size)
    along, hue, *_ = (*compared.by, None)
    assert along is not None
    rows = _rows(compared)
    offsets, band = _offsets(rows, compared)
    rows["_x"], x, share = x_axis(rows[along], offsets, size.font)
    is_share = str(compared.column).endswith("accuracy") and not rows.value.abs().gt(1).any()
    y, strip = y_axis(rows.value, rows.censored_at, title, is_share, size.font)
    _place_on_y(rows, strip)
    colour: Any = alt.value(BLUE)
    if hue is not None:
        rows["_hue"], colour = rows[hue].map(written), colour_of(rows[hue], size)

    width = min(size.width // columns, 560)
    layers = _layers(x, y, colour, is_a_scale(rows[along]), size)
    if rows.censored_at.notna().any():
        count_width = 0.62 * size.font * len(str(compared.medians.censored.max()))
        layers += _censored_layers(rows, x, y, colour, size, band * share * width > count_width)
    panel = alt.layer(*layers).properties(
        width=width, height=int(min(max(0.75 * width, 12 * size.font), 300))
    )
    chart: Any
    if len(compared.by) > 2:
        order = _name_the_panels(rows, compared)
        header = alt.Header(
            labelFontSize=size.font + 1,
            labelLimit=width,
            labelPadding=3,
            labelExpr="split(datum.value, ', ')",
        )
        facet = alt.Facet("_panel:N", sort=order, header=header)
        chart = panel.facet(facet, data=rows, columns=columns, spacing=size.font)
        chart = chart.resolve_axis(x="independent")
    else:
        chart = panel.properties(data=rows)
    lines = textwrap.wrap(_note(compared), int(width * columns / (0.5 * size.font)))
    font: dict[str, Any] = {"color": FAINT_INK, "fontSize": size.font, "fontWeight": "normal"}
    return chart.properties(title=alt.Title(lines, orient="bottom", anchor="start", **font))


def _rows(compared: Compared) -> pd.DataFrame:
    """One table for all marks, as panels share theirs. `mark` says which kind a row is for."""
    seeds = compared.seeds[compared.seeds.value.notna() | compared.seeds.censored_at.notna()]
    seeds = seeds.assign(mark=np.where(seeds.value.isna(), _NEVER, _SEED))
    medians = compared.medians.rename(columns={"median": "value"}).assign(mark=_MEDIAN)
    rows = pd.concat([medians.drop(columns="missing"), seeds], ignore_index=True)
    rows["_is_open"] = np.isinf(rows.high)
    return rows.replace(np.inf, np.nan)


def _offsets(rows: pd.DataFrame, compared: Compared) -> tuple["pd.Series[float]", float]:
    """Colours stand side by side, and within a colour the seeds do, so that none hides another.

    Also gives the distance from one median to the next.
    """
    hue = pd.Series(0, rows.index)
    if len(compared.by) > 1:
        values = rows[compared.by[1]]
        hue = values.map({value: number for number, value in enumerate(in_order(values))})
    cells = rows[rows.mark != _MEDIAN].groupby(list(compared.by), dropna=False).mark
    within = ((cells.cumcount() + 0.5) / cells.transform("size")).reindex(rows.index).fillna(0.5)
    hues = hue.max() + 1
    # On a scale they keep close, or they would seem to have other values of the setting.
    band = min((0.45 if is_a_scale(rows[compared.by[0]]) else 0.7) / hues, 0.3)
    return band * (hue - (hues - 1) / 2 + 0.7 * (within - 0.5)), band if hues > 1 else 1


def _place_on_y(rows: pd.DataFrame, strip: float) -> None:
    """An interval with no upper end runs up to the strip of the seeds that never got there."""
    rows["_y"] = rows.value.where(rows.mark != _NEVER, strip)
    rows["_top"] = rows.high.where(~rows.pop("_is_open"), strip)
    rows["_strip"] = pd.Series(strip, rows.index).where(rows.censored > 0)


def colour_of(values: "pd.Series[Any]", size: Size) -> alt.Color:
    names = [written(value) for value in in_order(values)]
    scale = alt.Scale(domain=names, range=list(_COLOURS[: len(names)]))
    if len(names) > len(_COLOURS):
        scale = alt.Scale(domain=names, scheme=alt.SchemeParams("viridis", extent=[0, 0.9]))
    entry = (max(map(len, names)) * 0.6 + 3) * size.font
    legend = alt.Legend(
        labelFontSize=size.font + 1,
        titleFontSize=size.font + 1,
        symbolOpacity=1,
        symbolType="circle",
        symbolSize=5 * size.font,
        symbolLimit=100,
        labelLimit=min(size.width, _LEGEND_WIDTH),
        columns=max(int(min(size.width, _LEGEND_WIDTH) // entry), 1),
        columnPadding=size.font,
        offset=size.font,
    )
    return alt.Color("_hue:O", scale=scale, title=str(values.name), legend=legend)


def _marks(mark: str, x: alt.X, y: alt.Y, colour: Any) -> alt.Chart:
    return alt.Chart().transform_filter(alt.datum.mark == mark).encode(x=x, y=y, color=colour)


def _layers(x: alt.X, y: alt.Y, colour: Any, is_joined: bool, size: Size) -> list[alt.Chart]:
    seeds, medians = (_marks(mark, x, y, colour) for mark in (_SEED, _MEDIAN))
    layers = [
        seeds.mark_circle(size=size.dot, opacity=0.5),
        medians.mark_rule(strokeWidth=size.line).encode(y=_as(y, "low"), y2="_top:Q"),
        medians.mark_point(shape="diamond", filled=True, size=4 * size.dot, opacity=1),
    ]
    if is_joined:  # a median that was not reached leaves a gap
        layers.insert(0, medians.mark_line(strokeWidth=size.line, tooltip=False))
    return layers


def _censored_layers(
    rows: pd.DataFrame, x: alt.X, y: alt.Y, colour: Any, size: Size, has_room: bool
) -> list[alt.Chart]:
    """`has_room` is whether their counts can stand side by side."""
    never = _marks(_NEVER, x, y, colour)
    layers = [never.mark_point(shape="triangle-up", size=1.5 * size.dot, strokeWidth=size.line / 2)]
    if rows.censored_at.min() >= rows[["value", "censored_at"]].max(axis=None):
        end = alt.Chart().transform_aggregate(_y="max(censored_at)").encode(y=y)
        layers.append(end.mark_rule(color=GREY, strokeDash=[3, 3]))
    else:  # the recipes end at different steps
        ends = never.encode(y=_as(y, "censored_at"), color=alt.value(GREY))
        layers.append(ends.mark_point(shape="stroke", size=size.dot, tooltip=False))
    if has_room:
        counts = _marks(_MEDIAN, x, _as(y, "_strip"), colour).encode(text="censored:Q")
        layers.append(counts.mark_text(fontSize=size.font, dy=-size.font))
    return layers


def _as(y: alt.Y, field: str) -> alt.Y:
    """The same axis, for another column."""
    other = y.copy()
    other.shorthand = f"{field}:Q"
    return other


def _name_the_panels(rows: pd.DataFrame, compared: Compared) -> list[str]:
    """Adds the column `_panel`, and gives its values in order."""
    names = list(compared.by[2:])
    labels = [f"{name} " + rows[name].map(written) for name in names]
    rows["_panel"] = pd.concat(labels, axis=1).agg(", ".join, axis=1)
    ranks = {name: {v: n for n, v in enumerate(in_order(rows[name]))} for name in names}
    ordered = rows.sort_values(names, key=lambda values: values.map(ranks[str(values.name)]))
    return list(ordered["_panel"].unique())


def _note(compared: Compared) -> str:
    """A figure's file has no caption, and must be true without one."""
    cells = compared.medians
    least, most = cells.seeds.min(), cells.seeds.max()
    count = f"{least}" if least == most else f"{least} to {most}"
    sentences = [f"A dot is a seed, and a diamond the median of {count}."]
    if most >= FEWEST_FOR_INTERVAL:
        sentences.append("Upright lines are 95% intervals.")
    if least < FEWEST_FOR_INTERVAL:
        sentences.append(f"An interval takes {FEWEST_FOR_INTERVAL} seeds.")
    if cells.censored.any():
        sentences.append(
            "Triangles are seeds that had not got there when training ended, at the grey dashes. "
            "If they are half or more, there is no median."
        )
    if missing := cells.missing.sum():
        sentences.append(f"{missing:,} values are missing, and leave no median.")
    return " ".join([*sentences, *compared.caveats])
