"""Tables from pandas' frames."""

from collections import Counter
from collections.abc import Hashable

import numpy as np
import pandas as pd

from carrylens.curves.cells import as_name, parse_objects
from carrylens.curves.roles import AXES, RUN_LABELS, is_axis, role, run_label
from carrylens.curves.table import Origin, Table, joined, require_size
from carrylens.errors import InputError


def frame_table(origin: Origin, frame: pd.DataFrame) -> Table:
    """A DataFrame, in which NaN is a blank. Its index counts as columns, as in its CSV file."""
    require_size(origin, *frame.shape)
    if frame.index.inferred_type == "string" and frame.shape[1] > len(frame):
        raise InputError(f"{origin} has a row for each curve; transpose it with .T")
    levels = _index_levels(frame)
    names: list[Hashable] = [*_level_names(levels), *_column_names(frame.columns)]
    is_numbered = frame.columns.name is None and frame.columns.equals(pd.RangeIndex(len(names)))
    if is_numbered:  # made from an array, so without a header
        names = list(frame.columns)
    repeated = [name for name, count in Counter(names).items() if count > 1]
    if repeated:
        raise InputError(f"{origin}: two columns are named {repeated[0]!r}; rename one")
    columns = [*map(pd.Series, levels), *(column for _, column in frame.items())]
    parsed = [series_column(origin, column) for column in columns]
    rows = pd.DataFrame(dict(zip(names, parsed, strict=True)))
    if levels:  # an entry in the index does not keep a row from being blank
        rows = rows[frame.notna().any(axis="columns").to_numpy()]
    return Table(origin, without_blanks(rows))


def _index_levels(frame: pd.DataFrame) -> list[pd.Index]:
    """Without dates, and without what `set_index(drop=False)` has left as a column too."""
    if has_default_index(frame):
        return []
    levels = [frame.index.get_level_values(number) for number in range(frame.index.nlevels)]
    return [
        level
        for level in levels
        if level.dtype.kind not in "mM" and (level.name is None or level.name not in frame.columns)
    ]


def has_default_index(data: pd.DataFrame | pd.Series) -> bool:
    return data.index.name is None and data.index.equals(pd.RangeIndex(len(data)))


def series_column(origin: Origin, series: pd.Series) -> pd.Series:
    """Floats or text, indexed by position."""
    if series.dtype.kind in "fiu":
        return pd.Series(series.to_numpy(float, na_value=np.nan))
    if series.dtype.kind in "mM":  # dates and durations are clocks, whatever their name
        return pd.Series(np.nan, range(len(series)))
    return parse_objects(origin, series.astype(object).where(series.notna(), None))


def without_blanks(rows: pd.DataFrame) -> pd.DataFrame:
    """Drop the empty columns, and the empty rows unless a row's position is its step."""
    if rows.empty or not isinstance(rows.columns[0], str):
        return rows
    rows = rows.dropna(how="all", axis="columns")
    return rows.dropna(how="all") if any(map(is_axis, rows.columns)) else rows


def _column_names(columns: pd.Index) -> list[str]:
    """A pivot on seeds gives "seed 1", and one of two levels "seed 1 - loss"."""

    def part(level: Hashable, label: object) -> str:
        is_number = isinstance(label, int | float | np.number)
        return run_label(as_name(level), label) if is_number and level else as_name(label)

    if columns.nlevels == 1:
        return [part(columns.name, label) for label in columns]
    # `pivot` puts the metric first and leaves its level unnamed, but a curve's name ends in it.
    order = sorted(range(columns.nlevels), key=lambda level: columns.names[level] is None)
    return [joined(*(part(columns.names[n], labels[n]) for n in order)) for labels in columns]


def _level_names(levels: list[pd.Index]) -> list[str]:
    """Where names do not say otherwise, the last level is the axis and the others label runs."""
    names = ["" if level.name is None else as_name(level.name) for level in levels]
    for number, level in enumerate(levels):
        if names[number] and role(names[number]) in AXES + RUN_LABELS:
            continue
        if number == len(levels) - 1 and level.dtype.kind in "fiu":
            names[number] = "index"
        elif not names[number]:
            names[number] = "run"
    return names
