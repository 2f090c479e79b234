"""Find the tables in Python's data, as a user passes it or as a JSON file holds it."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from carrylens.curves.arrays import is_tensorboard_download, list_rows, named_columns
from carrylens.curves.cells import as_name, is_list, parse_objects
from carrylens.curves.frames import frame_table, has_default_index
from carrylens.curves.keys import WRAPPERS, holds_weights, is_setup, under_key
from carrylens.curves.lists import Lists, list_tables, warn_of_unused_steps
from carrylens.curves.names import names_metric
from carrylens.curves.records import Record, are_runs, holds_records, record_table, run_names
from carrylens.curves.roles import is_axis
from carrylens.curves.table import Origin, Table, require_size
from carrylens.errors import InputError

_STEP_KEY = re.compile(r"\d{1,15}(\.\d+)?", re.ASCII)


def data_tables(origin: Origin, data: object, lines: Sequence[int] = ()) -> list[Table]:
    """`lines` has the line of each item, if `data` is the list that a file of JSON Lines holds."""
    if isinstance(data, Mapping) and holds_weights(data):
        raise InputError(f"{origin} holds a model's weights, not curves")
    try:
        tables = _record_tables(origin, data, lines) if lines else _tables(origin, data, {})
    except RecursionError:
        raise InputError(f"{origin} is nested too deeply to hold curves") from None
    if not tables and isinstance(data, Mapping):
        raise InputError(f"{origin} has no list of numbers among its keys {list(data)!r:.200}")
    warn_of_unused_steps(tables)
    return tables


def _tables(origin: Origin, data: Any, outer_axes: Lists) -> list[Table]:
    data = _as_pandas(origin, data)
    if isinstance(data, pd.DataFrame) and list(data.columns.names) == [None, None]:
        return _dict_tables(origin, _by_upper_name(data), outer_axes)
    if isinstance(data, pd.DataFrame):
        return [frame_table(origin, data)]
    if isinstance(data, pd.Series):
        return [frame_table(origin, data.to_frame("value" if data.name is None else data.name))]
    if isinstance(data, Mapping):
        return _dict_tables(origin, data, outer_axes)
    if holds_records(data):
        return _record_tables(replace(origin, row="record"), data, range(1, len(data) + 1))
    if not is_list(data):
        raise InputError(f"{origin} holds a single value, not curves")
    rows = list_rows(origin, data)
    if rows.shape[1] == 1 and rows[0].dtype != float:
        example = rows[0].dropna().iloc[0]
        raise InputError(f"{origin} holds values such as {example!r:.60}, not numbers")
    if is_tensorboard_download(rows):
        rows = rows.set_axis(["Wall time", "Step", "Value"], axis="columns")
    return [Table(origin, rows)]


def _by_upper_name(frame: pd.DataFrame) -> dict[Any, Any]:
    """Two rows of column names, as `concat` and `agg` give them, as a dict of dicts."""
    parts = {name: frame[name] for name in frame.columns.unique(0)}
    return {
        name: dict(part.items()) if isinstance(part, pd.DataFrame) else part
        for name, part in parts.items()
    }


def _as_pandas(origin: Origin, data: Any) -> Any:
    """A DataFrame or a Series if the data is one in another form, and otherwise the data."""
    if hasattr(type(data), "to_pandas"):  # Polars, Arrow and xarray
        return data.to_pandas()
    if isinstance(data, np.ndarray) and data.dtype.names and data.ndim == 1:
        return pd.DataFrame(data)
    if not isinstance(data, Mapping) or not data:
        return data
    if set(data) - {"index"} == {"columns", "data"}:  # pandas' "split" form, and W&B's tables
        try:
            return pd.DataFrame(data["data"], data.get("index"), data["columns"], dtype=object)
        except (TypeError, ValueError) as error:
            raise InputError(f"{origin}: 'data' does not fit 'columns': {error}") from None
    if not all(_STEP_KEY.fullmatch(str(key)) for key in data):
        return data
    keys = sorted(data, key=float)  # JSON's keys are text, so "100" may come before "20"
    steps, values = pd.Index([float(key) for key in keys]), [data[key] for key in keys]
    if not any(isinstance(value, Mapping) or is_list(value) for value in values):
        return parse_objects(origin, values).set_axis(steps)
    if holds_records(values) and not are_runs(values):
        return [{"index": step, **record} for step, record in zip(steps, values, strict=True)]
    return data


def _dict_tables(origin: Origin, data: Record, outer_axes: Lists) -> list[Table]:
    """The dict's own lists and Series, and then whatever lies deeper. Single values are ignored."""
    require_size(origin, 0, len(data) if any(map(is_list, data.values())) else 0)
    lists: dict[str, pd.Series] = {}
    indexed: dict[str, pd.Series] = {}  # those with steps of their own in the index
    deeper = {}
    for name, value in _by_name(origin, data).items():
        if isinstance(value, Mapping) and is_setup(name, value):
            continue
        inner = origin.within(f"key {name!r}")
        value = _as_pandas(inner, value)
        if isinstance(value, pd.DataFrame | Mapping) or holds_records(value):
            deeper[name] = value
        elif is_list(value) and len(value):
            for whole_name, column in named_columns(inner, name, value).items():
                if has_default_index(column):
                    lists[whole_name] = column
                else:
                    indexed[whole_name] = column
    tables = list_tables(origin, lists, outer_axes) + _indexed_tables(origin, indexed)

    axes = {name: column for name, column in lists.items() if is_axis(name)} or outer_axes
    found = {}
    for name, value in deeper.items():
        inside = _tables(origin.within(f"key {name!r}"), value, axes)
        if inside := [table for table in inside if _may_hold_curves(table)]:
            found[name] = inside
    for name, inside in found.items():
        is_wrapper = name.lower() in WRAPPERS and len(found) == 1
        repeats = any(column in lists for table in inside for column in _curve_names(table))
        tables += inside if is_wrapper and not repeats else [under_key(t, name) for t in inside]
    return [table for table in tables if _may_hold_curves(table)]


def _by_name(origin: Origin, data: Record) -> dict[str, Any]:
    named = {as_name(key): value for key, value in data.items()}
    if len(named) < len(data):
        raise InputError(f"{origin} has two keys that are written alike; rename one")
    return named


def _curve_names(table: Table) -> list[str]:
    return [name for name in table.rows.columns if not is_axis(name)]


def _may_hold_curves(table: Table) -> bool:
    """Lists of tags are passed over, but text under a name such as "loss" is worth a warning."""
    has_numbers = (table.rows.dtypes == np.float64).any()
    return bool(has_numbers) or any(names_metric(str(name)) for name in table.rows.columns)


def _indexed_tables(origin: Origin, columns: Mapping[str, pd.Series]) -> list[Table]:
    """Series with the same index share a table, in which one of them may be the step."""
    groups: list[tuple[pd.Index, dict[str, NDArray[Any]]]] = []
    for name, column in columns.items():
        group = next((group for index, group in groups if index.equals(column.index)), None)
        if group is None:
            group = {}
            groups.append((column.index, group))
        group[name] = column.to_numpy()
    return [frame_table(origin, pd.DataFrame(group, index)) for index, group in groups]


def _record_tables(origin: Origin, records: Any, numbers: Sequence[int]) -> list[Table]:
    if not are_runs(records):
        return [record_table(origin, records, numbers)]
    names = run_names(records) or [f"run {number}" for number in range(len(records))]
    tables = []
    for name, run, number in zip(names, records, numbers, strict=True):
        inner = replace(origin.within(f"{origin.row} {number}"), row="row")
        tables += [table.under(name) for table in _dict_tables(inner, run, {})]
    return tables
