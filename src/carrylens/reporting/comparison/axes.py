"""Where a comparison's marks go along each axis, and how its axes and values are written."""

import json
from collections.abc import Sequence
from typing import Any

import altair as alt
import numpy as np
import pandas as pd

from carrylens.evidence.comparison import PLACE, is_number

_LOG_RANGE = 8  # values that span this factor are read best on a log axis
_MOST_TICKS = 8  # with more values than this, a setting gets round ticks in place of its own


def written(value: object) -> str:
    """A setting's value as a label, with no more digits than it has."""
    return f"{value:.6g}" if isinstance(value, float) else str(value)


def in_order(values: "pd.Series[Any]") -> list[Any]:
    """Numbers rise, and names keep the order of the grid."""
    distinct = values.drop_duplicates()
    return list(distinct.sort_values() if is_number(values) else distinct)


def is_a_scale(values: "pd.Series[Any]") -> bool:
    """Whether a line may join its values. Places and seeds are numbered, but are only names."""
    return is_number(values) and values.name not in (PLACE, "data_seed") and values.nunique() > 1


def _is_geometric(values: Sequence[float]) -> bool:
    """Whether they are spaced more evenly on a log axis, as 32, 64 and 128 are."""
    if values[0] <= 0 or len(values) < 3:
        return False
    plain, logs = np.diff(values), np.diff(np.log(values))
    return bool(logs.std() / logs.mean() < plain.std() / plain.mean())


def x_axis(
    values: "pd.Series[Any]", offsets: "pd.Series[float]", font: int
) -> tuple["pd.Series[float]", alt.X, float]:
    """Each row's position, the axis, and the share of its length that an offset of 1 covers.

    An offset of ±0.5 reaches halfway to the next value.
    """
    ticks = in_order(values)
    style: dict[str, Any] = {"labelFontSize": font, "titleFontSize": font + 1, "grid": False}
    if not is_a_scale(values):
        labels = json.dumps([written(tick) for tick in ticks])
        is_long = max(len(written(tick)) for tick in ticks) * len(ticks) > 30
        style |= {"labelAngle": -30} if is_long else {}
        axis = alt.Axis(
            values=list(range(len(ticks))),
            labelExpr=f"{labels}[datum.value]",
            labelOverlap=False,
            **style,
        )
        scale = alt.Scale(domain=[-0.5, len(ticks) - 0.5], nice=False, zero=False)
        at = values.map({tick: number for number, tick in enumerate(ticks)}) + offsets
        return at, alt.X("_x:Q", title=str(values.name), scale=scale, axis=axis), 1 / len(ticks)

    is_log = _is_geometric(ticks)
    there, back = (np.log, np.exp) if is_log else (np.positive, np.positive)
    spaced = there(np.array(ticks, float))
    room = min(np.diff(spaced).min(), np.ptp(spaced) / 3)
    ends = back([spaced[0] - room / 2, spaced[-1] + room / 2]).tolist()
    scale = alt.Scale(type="log" if is_log else "linear", domain=ends, nice=False, zero=False)
    style |= {"values": ticks} if len(ticks) <= _MOST_TICKS else {"tickCount": 5}
    axis = alt.Axis(format=".6~g", labelOverlap="greedy", labelSeparation=4, **style)
    at = pd.Series(back(there(values.to_numpy(float)) + room * offsets.to_numpy()), values.index)
    x = alt.X("_x:Q", title=str(values.name), scale=scale, axis=axis)
    return at, x, float(room / (np.ptp(spaced) + room))


def y_axis(
    values: "pd.Series[float]", limits: "pd.Series[float]", title: str, is_share: bool, font: int
) -> tuple[alt.Y, float]:
    """The axis, and the height of a strip above it for the seeds that never got there."""
    drawn = pd.concat([values, limits]).dropna()
    least, most = (float(drawn.min()), float(drawn.max())) if len(drawn) else (0.0, 1.0)
    style: dict[str, Any] = {"labelFontSize": font, "titleFontSize": font + 1}
    is_log, strip = not is_share and 0 < least * _LOG_RANGE <= most, most
    if is_share:
        scale, axis = alt.Scale(domain=[0, 1]), alt.Axis(format="%", tickCount=5, **style)
    elif is_log:
        span = most / least
        strip, top = most * span**0.1, most * span ** (0.24 if limits.notna().any() else 0.04)
        scale = alt.Scale(type="log", domain=[least / span**0.05, top], nice=False)
        axis = alt.Axis(format=",.6~g", values=_log_ticks(least / span**0.05, most), **style)
    elif limits.notna().any():
        strip, scale = 1.1 * most, alt.Scale(domain=[0, 1.24 * most], nice=False)
        hidden = f"datum.value > {most} ? '' : datum.label"
        axis = alt.Axis(format=",d", tickCount=5, labelExpr=hidden, **style)
    else:
        scale, axis = alt.Scale(zero=False, padding=8), alt.Axis(tickCount=5, **style)
    return alt.Y("_y:Q", title=title, scale=scale, axis=axis), strip


def _log_ticks(least: float, most: float) -> list[float]:
    digits = (1, 2, 5) if most / least < 300 else (1,)
    powers = range(int(np.floor(np.log10(least))), int(np.log10(most)) + 1)
    ticks = [float(f"{digit}e{power}") for power in powers for digit in digits]
    return [tick for tick in ticks if least <= tick <= most]
