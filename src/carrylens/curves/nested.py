"""Find the tables in Python's data, as a user passes it or as a JSON file holds it."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from carrylens.curves.cells import as_cell, as_name, is_whole, parse_objects
from carrylens.curves.columns import run_label
from carrylens.curves.detector import MIN_POINTS
from carrylens.curves.frames import (
    array_rows,
    as_array,
    frame_table,
    has_default_index,
    is_tensorboard_download,
    series_column,
)
from carrylens.curves.lists import Lists, list_tables, warn_of_unused_steps
from carrylens.curves.records import SETTINGS, Record, is_list, record_table
from carrylens.curves.roles import RUN_LABELS, counts_up, is_axis, role
from carrylens.curves.table import (
    MAX_COLUMNS,
    Origin,
    Table,
    require_curve_count,
    require_size,
    warn,
)
from carrylens.errors import InputError

# Keys that say nothing about the curves under them, and so are left out of their names.
_WRAPPERS = ["log_history", "history", "log", "logs", "metrics", "results", "data", "records"]
_STEP_KEY = re.compile(r"\d{1,15}(\.\d+)?", re.ASCII)


def data_tables(origin: Origin, data: object, lines: Sequence[int] = ()) -> list[Table]:
    """`lines` has the line of each item, if `data` is the list that a file of JSON Lines holds."""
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
    if isinstance(data, pd.DataFrame):
        return [frame_table(origin, data)]
    if isinstance(data, pd.Series):
        return [frame_table(origin, data.to_frame("value" if data.name is None else data.name))]
    if isinstance(data, Mapping):
        return _dict_tables(origin, data, outer_axes)
    if _holds_records(data):
        return _record_tables(replace(origin, row="record"), data, range(1, len(data) + 1))
    rows = _list_rows(origin, data)
    if is_tensorboard_download(rows):
        rows = rows.set_axis(["Wall time", "Step", "Value"], axis="columns")
    return [Table(origin, rows)]


def _as_pandas(origin: Origin, data: Any) -> Any:
    """A DataFrame or a Series if the data is one in another form, and otherwise the data."""
    if hasattr(type(data), "to_pandas"):  # Polars, Arrow and xarray
        return data.to_pandas()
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
    if _holds_records(values) and not _are_runs(values):
        return [{"index": step, **record} for step, record in zip(steps, values, strict=True)]
    return data


def _dict_tables(origin: Origin, data: Record, outer_axes: Lists) -> list[Table]:
    """The dict's own lists and Series, and then whatever lies deeper. Single values are ignored."""
    require_size(origin, 0, len(data) if any(map(is_list, data.values())) else 0)
    lists: dict[str, pd.Series] = {}
    indexed: dict[str, pd.Series] = {}  # those with steps of their own in the index
    deeper = {}
    for name, value in _by_name(origin, data).items():
        if isinstance(value, Mapping) and name.lower() in SETTINGS:
            continue
        inner = origin.within(f"key {name!r}")
        value = _as_pandas(inner, value)
        if isinstance(value, pd.DataFrame | Mapping) or _holds_records(value):
            deeper[name] = value
        elif is_list(value) and len(value):
            for whole_name, column in _named_columns(inner, name, value).items():
                if has_default_index(column):
                    lists[whole_name] = column
                else:
                    indexed[whole_name] = column
    tables = list_tables(origin, lists, outer_axes) + _indexed_tables(origin, indexed)

    axes = {name: column for name, column in lists.items() if is_axis(name)} or outer_axes
    found = {}
    for name, value in deeper.items():
        inside = _tables(origin.within(f"key {name!r}"), value, axes)
        if inside := [table for table in inside if _has_numbers(table)]:
            found[name] = inside
    is_alone = len(found) == 1 and all(is_axis(name) for name in [*lists, *indexed])
    for name, inside in found.items():
        is_wrapper = is_alone and name.lower() in _WRAPPERS
        tables += inside if is_wrapper else [table.under(name) for table in inside]
    return [table for table in tables if _has_numbers(table)]


def _by_name(origin: Origin, data: Record) -> dict[str, Any]:
    named = {as_name(key): value for key, value in data.items()}
    if len(named) < len(data):
        raise InputError(f"{origin} has two keys that are written alike; rename one")
    return named


def _has_numbers(table: Table) -> bool:
    return bool((table.rows.dtypes == np.float64).any())


def _named_columns(origin: Origin, name: str, value: Any) -> dict[str, pd.Series]:
    """What a dict holds under one name: a list, pairs of a step and a value, or several columns."""
    if isinstance(value, pd.Series):
        return {name: series_column(origin, value).set_axis(value.index)}
    shape = _shape(value)
    if len(shape) > 2 or (len(shape) == 2 and not 0 < shape[1] < shape[0]):
        warn(f"{origin}: left out, as it does not have the shape [step] or [step, curve]")
        return {}
    rows = _list_rows(origin, value)
    if is_tensorboard_download(rows):
        rows = rows.drop(columns=0)
    first = rows[rows.columns[0]]
    if rows.shape[1] > 1 and is_whole(first) and counts_up(first):
        rows = rows.drop(columns=rows.columns[0]).set_axis(pd.Index(first.to_numpy()))
    if rows.shape[1] == 1:
        return {name: rows[rows.columns[0]]}
    return {f"{name}[{number}]": column for number, (_, column) in enumerate(rows.items())}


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


def _shape(value: Any) -> tuple[int, ...]:
    """As an array's. Lists of unequal lengths get a width of 0."""
    if hasattr(value, "shape"):
        return tuple(value.shape)
    if not is_list(value):
        return ()
    if not len(value) or not is_list(value[0]):
        return (len(value),)
    if any(not is_list(row) or len(row) != len(value[0]) for row in value):
        return (len(value), 0)
    return (len(value), *_shape(value[0]))


def _list_rows(origin: Origin, data: Any) -> pd.DataFrame:
    """The rows of an array, of a list of values, or of a list of such lists."""
    if not isinstance(data, Sequence) or isinstance(data, str):
        data = as_array(data)
        if data.ndim != 1 or data.dtype.kind not in "OUb":
            return array_rows(origin, data)
    shape = _shape(data)
    if not len(data):
        raise InputError(f"{origin} is an empty list")
    if len(shape) > 2 or 0 in shape:
        raise InputError(
            f"{origin} does not have the shape [step] or [step, curve]. "
            "Give several curves or tables as a dict, by name"
        )
    if len(shape) == 1:
        require_size(origin, len(data), 1)
        return parse_objects(origin, data).to_frame(0)
    if shape[1] > shape[0]:
        raise InputError(
            f"{origin} has shape {list(shape)}; transpose it to [step, curve], "
            "or give the curves as a dict, by name"
        )
    require_size(origin, *shape)
    columns = [parse_objects(origin, column) for column in zip(*data, strict=True)]
    return pd.DataFrame(dict(enumerate(columns)))


def _holds_records(data: object) -> bool:
    if not isinstance(data, Sequence) or isinstance(data, str) or not data:
        return False
    return all(isinstance(item, Mapping) for item in data)


def _record_tables(origin: Origin, records: Any, numbers: Sequence[int]) -> list[Table]:
    if not _are_runs(records):
        return [record_table(origin, records, numbers)]
    require_curve_count(origin, len(records))
    tables = []
    for name, run, number in zip(_run_names(records), records, numbers, strict=True):
        inner = replace(origin.within(f"{origin.row} {number}"), row="row")
        tables += [table.under(name) for table in _dict_tables(inner, run, {})]
    return tables


def _are_runs(records: Sequence[Record]) -> bool:
    """Whether each record is a whole run, with lists of its own, and not one step of a run."""
    if len(records) > MAX_COLUMNS:
        return False
    for key in filter(is_axis, records[-1]):
        steps = [record.get(key) for record in records]
        if counts_up(pd.Series([step for step in steps if isinstance(step, int | float)]) * 1.0):
            return False
    has_curves = [_longest_list(record) >= MIN_POINTS for record in records]
    return np.mean(has_curves).item() >= 0.5


def _longest_list(value: Any) -> int:
    if isinstance(value, Mapping):
        return max(map(_longest_list, value.values()), default=0)
    return len(value) if is_list(value) else 0


def _run_names(runs: Sequence[Record]) -> list[str]:
    """By a key such as "name" or "seed" if it tells all of them apart, and else by position."""
    if len(runs) == 1:
        return [""]
    for key in runs[0]:
        if role(key) in [*RUN_LABELS, "name", "model"]:
            names = [run_label(as_name(key), as_cell(run.get(key))) for run in runs]
            if all(names) and len(set(names)) == len(runs):
                return names
    return [f"run {number}" for number in range(len(runs))]
