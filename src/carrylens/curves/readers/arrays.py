"""Wide tables from numbers in memory: arrays, tensors and lists, and pandas' frames."""

from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np
import pandas as pd

from carrylens.curves.readers.cells import as_name, is_list, parse_objects
from carrylens.curves.readers.columns import AXES, RUN_LABELS, is_axis, role, run_label
from carrylens.curves.readers.table import Origin, joined, require_distinct, require_size
from carrylens.support.errors import InputError


def shape_of(value: Any) -> tuple[int, ...]:
    """As an array's. Lists of unequal lengths get a width of 0."""
    if hasattr(value, "shape"):
        return tuple(value.shape)
    if not is_list(value):
        return ()
    if not len(value) or not is_list(value[0]):
        return (len(value),)
    if any(not is_list(row) or len(row) != len(value[0]) for row in value):
        return (len(value), 0)
    return (len(value), *shape_of(value[0]))


def array_rows(origin: Origin, data: Any) -> pd.DataFrame:
    """The rows, without a header, of an array, a tensor or a list: [step] or [step, curve]."""
    shape = shape_of(data)
    if not shape or not shape[0]:
        raise InputError(f"{origin} is empty" if shape else f"{origin} holds a single value")
    rows, columns = (*shape, 1)[:2]
    if len(shape) > 2 or not 0 < columns <= rows:
        raise InputError(
            f"{origin} has {f'shape {list(shape)}' if columns else 'lists of unequal lengths'}. "
            "Curves have the shape [step] or [step, curve]: transpose it if need be, or give the "
            "curves or tables as a dict, by name"
        )
    require_size(origin, rows, columns)
    if isinstance(data, Sequence):
        lists = zip(*data, strict=True) if len(shape) == 2 else [data]
        return pd.DataFrame({n: parse_objects(origin, cells) for n, cells in enumerate(lists)})
    if hasattr(data, "detach"):  # it may need gradients, lie on a GPU, or be of a type NumPy lacks
        data = data.detach().cpu()
        data = (data.double() if data.is_floating_point() else data).numpy()
    array = np.asanyarray(data)
    if array.dtype.kind in "OUb":
        return array_rows(origin, array.tolist())
    if array.dtype.kind not in "fiu":
        raise InputError(f"{origin} holds {array.dtype}, not real numbers")
    # Only a mask makes blanks in an array. Each NaN was logged, which tables mark by infinity.
    numbers = pd.DataFrame(np.array(array, dtype=float)).fillna(np.inf)
    return numbers.mask(np.ma.getmaskarray(array).reshape(rows, columns))


def frame_rows(origin: Origin, frame: pd.DataFrame) -> pd.DataFrame:
    """A DataFrame, in which NaN is a blank. Its index counts as columns, as in its CSV file."""
    require_size(origin, *frame.shape)
    if frame.index.inferred_type == "string" and frame.shape[1] > len(frame):
        raise InputError(f"{origin} has a row for each curve; transpose it with .T")
    is_filled = frame.notna().any(axis="columns").to_numpy()
    levels = {} if has_default_index(frame) else _index_columns(origin, frame)
    columns = [*levels.values(), *(column for _, column in frame.items())]
    rows = pd.DataFrame({n: _parsed(origin, column) for n, column in enumerate(columns)})
    if frame.columns.name is None and frame.columns.equals(pd.RangeIndex(len(columns))):
        return rows  # made from an array, so without a header
    names = [*levels, *_column_names(frame.columns)]
    require_distinct(origin, "columns", names)
    rows = rows.set_axis(names, axis="columns")
    return rows[is_filled] if any(map(is_axis, names)) else rows  # where a blank row is a step too


def _parsed(origin: Origin, series: pd.Series) -> pd.Series:
    """Floats or text, indexed by position."""
    if series.dtype.kind in "fiu":
        return pd.Series(series.to_numpy(float, na_value=np.nan))
    if series.dtype.kind in "mM":  # dates and durations are clocks, whatever their name
        return pd.Series(np.nan, range(len(series)))
    return parse_objects(origin, series.astype(object).where(series.notna(), None))


def has_default_index(data: pd.DataFrame | pd.Series) -> bool:
    return data.index.name is None and data.index.equals(pd.RangeIndex(len(data)))


def _index_columns(origin: Origin, frame: pd.DataFrame) -> dict[str, pd.Series]:
    """Where names do not say otherwise, the last level is the axis and the others label runs."""
    columns: dict[str, pd.Series] = {}
    for number, given in enumerate(frame.index.names):
        level = pd.Series(frame.index.get_level_values(number))
        name = "" if given is None else as_name(given)
        if not name or role(name) not in AXES + RUN_LABELS:
            is_steps = number == frame.index.nlevels - 1 and level.dtype.kind in "fiu"
            name = "index" if is_steps else name or "run"
        if given is None or given not in frame.columns:  # `set_index(drop=False)` leaves both
            require_distinct(origin, "levels of the index", [*columns, name])
            columns[name] = level
    return columns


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
