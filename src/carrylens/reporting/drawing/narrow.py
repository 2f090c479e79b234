"""The same chart laid out for a phone: its panels one under another, and none wider than that."""

import textwrap

from carrylens.reporting.charts.style import Spec

WIDTH = 290  # of a panel, which leaves a 360-pixel screen room for the axis
_NOTE_LETTERS = 46  # of the small print, in a line that even a narrow panel has room for
# Room on the right for a wider font than the one that the text was measured in.
_PADDING = {"left": 5, "right": 30, "top": 5, "bottom": 5}


def narrow(spec: Spec) -> Spec:
    config = spec["config"]
    legend = config["legend"] | {"columns": 2, "columnPadding": 16}
    return _stacked(spec) | {"config": config | {"legend": legend}, "padding": _PADDING}


def _stacked(spec: Spec) -> Spec:
    spec = dict(spec)
    if "hconcat" in spec:
        spec["vconcat"] = spec.pop("hconcat")
    for kind in {"layer", "vconcat"} & spec.keys():
        spec[kind] = [_stacked(panel) for panel in spec[kind]]
    if "facet" in spec:
        spec["spec"] = _stacked(spec["spec"])
        width = spec["spec"].get("width")
        spec["columns"] = 2 if isinstance(width, int) and width <= WIDTH / 2 else 1
    if isinstance(spec.get("width"), int):
        spec["width"] = min(spec["width"], WIDTH)
    if isinstance(title := spec.get("title"), dict) and isinstance(title["text"], list):
        lines = [line for note in title["text"] for line in textwrap.wrap(note, _NOTE_LETTERS)]
        spec["title"] = title | {"text": lines}
    if _has_named_rows(spec):
        spec["encoding"] = spec["encoding"] | {"y": _named_above(spec["encoding"]["y"])}
    return spec


def _has_named_rows(spec: Spec) -> bool:
    y = spec.get("encoding", {}).get("y", {})
    return bool(y.get("type") == "nominal")


def _named_above(y: Spec) -> Spec:
    """A row's name can be as wide as the screen, so it goes above the row and not beside it."""
    axis = {
        "labelAlign": "left",
        "labelBaseline": "bottom",
        "labelPadding": -4,
        "labelOffset": -12,
        "labelLimit": WIDTH,
        "ticks": False,
    }
    scale = {"type": "band", "paddingInner": 0.42, "paddingOuter": 0.42}
    return y | {"axis": y.get("axis", {}) | axis, "scale": y.get("scale", {}) | scale}
