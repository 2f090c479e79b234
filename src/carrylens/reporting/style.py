"""Colours and chart settings, and a chart's way to a file."""

import re
from collections.abc import Callable, Sequence
from concurrent.futures import Executor, Future
from functools import partial
from pathlib import Path
from typing import Any

import altair as alt
import vl_convert

from carrylens.errors import InputError
from carrylens.files import write_atomic
from carrylens.tasks import CASES

Chart = alt.Chart | alt.LayerChart | alt.FacetChart | alt.HConcatChart | alt.VConcatChart

# Okabe and Ito's palette, which colour-blind readers can tell apart.
BLUE, ORANGE, GREEN, SKY, RED = "#0072B2", "#E69F00", "#009E73", "#56B4E9", "#D55E00"
GREY, INK = "#8a8a8a", "#222222"
# Its blue is left out here: without blue cones, it looks like its green.
TASK_COLOURS = dict(zip(CASES, (SKY, ORANGE, GREEN, RED), strict=True))

_CONFIG = {
    "aria": False,  # labels on thousands of marks triple the size; the page has captions instead
    "font": "Helvetica, Arial, sans-serif",
    "view": {"stroke": None},
    "axis": {
        "gridColor": "#eeeeee",
        "titleFontWeight": "normal",
        "labelFontSize": 11,
        "titleFontSize": 12,
        "labelSeparation": 8,
    },
    "legend": {
        "columnPadding": 28,  # room for a wider font than the one that the text was measured in
        "orient": "top",
        "titleFontWeight": "normal",
        "labelFontSize": 12,
        "titleFontSize": 12,
        "labelLimit": 300,
    },
    "header": {"labelFontSize": 12, "labelFontWeight": "bold", "title": None},
}
_WRITERS: dict[str, Callable[[dict[str, Any]], str | bytes]] = {
    ".svg": vl_convert.vegalite_to_svg,
    ".pdf": vl_convert.vegalite_to_pdf,
    ".png": partial(vl_convert.vegalite_to_png, ppi=300),
}


def colour(field: str, colours: dict[str, str], title: str | None = None) -> alt.Color:
    scale = alt.Scale(domain=list(colours), range=list(colours.values()))
    return alt.Color(f"{field}:N", scale=scale, title=title, legend=alt.Legend(symbolOpacity=1))


def share_axis(field: str, title: str | None) -> alt.Y:
    axis = alt.Axis(format="%", tickCount=5)
    return alt.Y(f"{field}:Q", title=title, axis=axis, scale=alt.Scale(domain=[0, 1]))


def step_axis(last: float) -> alt.X:
    """A square-root axis gives the early steps room without hiding step 0."""
    ticks = [float(f"{last * share:.1g}") for share in (0, 0.02, 0.1, 0.3, 0.6)]
    scale = alt.Scale(type="sqrt", domain=[0, max(last, 1)], nice=False)
    return alt.X(
        "step:Q",
        title="step",
        scale=scale,
        axis=alt.Axis(values=[*ticks, last], format=",d", labelOverlap="greedy"),
    )


def figure_formats(names: str | Sequence[str]) -> list[str]:
    """Read "pdf", ".PNG" or "pdf,png"."""
    text = names if isinstance(names, str) else " ".join(names)
    formats = re.findall(r"\w+", text.lower())
    unknown = [name for name in formats if f".{name}" not in _WRITERS]
    if unknown:
        raise InputError(f"figures are drawn as {', '.join(_WRITERS)}, not as {unknown[0]}")
    return formats


def chart_spec(chart: Chart) -> dict[str, Any]:
    with alt.data_transformers.enable("default", max_rows=None):
        return chart.to_dict(validate=False) | {"config": _CONFIG}


def standalone(chart: Chart) -> Chart:
    """With its style and its data inside: a notebook refuses to show a table of over 5,000 rows."""
    spec, copy = chart_spec(chart), chart.copy()
    _name_the_data(copy, spec)
    copy.datasets, copy.config = spec["datasets"], spec["config"]
    return copy


def _name_the_data(chart: Any, spec: dict[str, Any]) -> None:
    """In the chart and in all its panels, put a dataset's name in the place of each table."""
    chart.data = spec.get("data", alt.Undefined)
    if "spec" in spec:  # the one panel that a facet repeats
        _name_the_data(chart.spec, spec["spec"])
    for kind in {"layer", "hconcat", "vconcat", "concat"} & spec.keys():
        for panel, panel_spec in zip(chart[kind], spec[kind], strict=True):
            _name_the_data(panel, panel_spec)


def save_chart(chart: Chart, path: Path) -> str | bytes:
    """Write a chart as SVG, PDF or PNG, by the path's ending, and return what was written."""
    if path.suffix.lower() not in _WRITERS:
        raise InputError(f"cannot draw {path}: the name must end in {', '.join(_WRITERS)}")
    return save_drawing(_WRITERS[path.suffix.lower()](chart_spec(chart)), path)


def start_drawing(executor: Executor, spec: dict[str, Any], path: Path) -> Future[str | bytes]:
    """The first half of `save_chart`, in another process, which need import only the converter."""
    return executor.submit(_WRITERS[path.suffix], spec)


def save_drawing(content: str | bytes, path: Path) -> str | bytes:
    if isinstance(content, str):
        content = _with_rounded_coordinates(content)
    write_atomic(path, content)
    return content


def _with_rounded_coordinates(svg: str) -> str:
    """A tenth of a pixel is plenty. Text between tags may be a user's, and is left as it is."""

    def round_attribute(attribute: re.Match[str]) -> str:
        return re.sub(r"(\.\d)\d+", r"\1", attribute[0])

    def round_tag(tag: re.Match[str]) -> str:
        return re.sub(r' (d|transform)="[^"]*"', round_attribute, tag[0])

    return re.sub(r"<[^>]*>", round_tag, svg)
