"""A chart's data as one CSV table, and for each mark a pointer to its row.

The page holds that table once. `charts.js` offers it for download, and reads tooltips from it.
"""

import json
from collections.abc import Sequence
from typing import Any

import pandas as pd

from carrylens.reporting.charts.style import Spec
from carrylens.support.files import as_text

POINTER = "aria-label"  # the one attribute of a mark that a chart can set, as its `description`
_ROW = "row_in_csv"
_TABLE = "table"  # tells the rows of a chart's tables apart, if it has several
_POINTED_AT = ("point", "circle", "rect", "bar", "tick", "line")


def as_csv(spec: Spec) -> str:
    tables = [pd.DataFrame(rows) for rows in spec["datasets"].values()]
    if len(tables) > 1:
        tables = [table.assign(**{_TABLE: n}) for n, table in enumerate(tables, 1)]
    table = pd.concat([table.dropna(axis=1, how="all") for table in tables], ignore_index=True)
    return as_text(table).to_csv(index=False, lineterminator="\n", float_format=_shortened)


def _shortened(value: Any) -> str:
    """Four significant digits, but every digit of a step."""
    return f"{value:.0f}" if abs(value) >= 1000 else f"{value:.4g}"


def with_pointers(spec: Spec) -> Spec:
    """The same chart, in which each mark names its row of `as_csv`."""
    datasets, first = {}, 0
    for name, rows in spec["datasets"].items():
        datasets[name] = [row | {_ROW: number} for number, row in enumerate(rows, first)]
        first += len(rows)
    return _pointing(spec, [_TABLE, "layer"]) | {"datasets": datasets}


def _pointing(spec: Spec, keys: Sequence[str]) -> Spec:
    """`keys` are the columns that tell one line's rows from another's, as far as is known here."""
    if "facet" in spec:
        facet = spec["facet"]
        splits = [facet] if "field" in facet else facet.values()
        return spec | {"spec": _pointing(spec["spec"], [*keys, *(s["field"] for s in splits)])}
    for kind in {"layer", "hconcat", "vconcat"} & spec.keys():
        return spec | {kind: [_pointing(panel, keys) for panel in spec[kind]]}
    mark = spec["mark"]
    if mark["type"] not in _POINTED_AT or mark.get("tooltip") is False:
        return spec
    pointer = f"'' + datum.{_ROW}"
    if mark["type"] == "line":
        pointer += " + " + json.dumps(_rest_of_line(spec["encoding"], keys))
    return spec | {"mark": mark | {"description": {"expr": pointer}}}


def _rest_of_line(encoding: dict[str, Any], keys: Sequence[str]) -> str:
    """A line is one mark, which names its first row. Its x, its y and its keys find the others."""
    own = [encoding[c]["field"] for c in ("color", "detail") if "field" in encoding.get(c, {})]
    return "|" + "|".join([encoding["x"]["field"], encoding["y"]["field"], *keys, *own])
