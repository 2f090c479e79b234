"""The long table of Python's data, as a user passes it or as a JSON or PyTorch file holds it."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from carrylens.curves.readers import records
from carrylens.curves.readers.arrays import array_rows, frame_rows, has_default_index, shape_of
from carrylens.curves.readers.cells import as_name, is_list, is_whole
from carrylens.curves.readers.columns import counts_up, is_axis, own_unit, owns
from carrylens.curves.readers.records import Record, holds_records
from carrylens.curves.readers.table import Origin, require_size, stacked, under, under_key, warn
from carrylens.curves.readers.wide import from_wide
from carrylens.support.errors import InputError

Lists = Mapping[str, pd.Series]

# These keys say nothing, and so are left out of the curves' names.
_WRAPPERS = ["log_history", "history", "log", "logs", "metrics", "results", "data", "records"]
_YEAR_2001 = 1e9  # in seconds since 1970


def data_table(origin: Origin, data: object, lines: Sequence[int] = ()) -> pd.DataFrame:
    """`lines` has the line of each item, if `data` is the list that a file of JSON Lines holds."""
    if isinstance(data, Mapping) and records.holds_weights(data):
        raise InputError(f"{origin} holds a model's weights, not curves")
    try:
        table = _records_table(origin, data, lines) if lines else _table(origin, data, {})
    except RecursionError:
        raise InputError(f"{origin} is nested too deeply to hold curves") from None
    if table.empty and isinstance(data, Mapping):
        raise InputError(
            f"{origin} has no list of numbers among its keys {list(data)!r:.200}, besides steps. "
            "If there is such a JSON file for each epoch, give their folder"
        )
    return table


def _table(origin: Origin, data: Any, outer_axes: Lists) -> pd.DataFrame:
    """`outer_axes` are the lists of steps in the dicts around this data."""
    data = _in_plain_form(origin, data)
    if isinstance(data, pd.Series):
        data = data.to_frame("value" if data.name is None else data.name)
    if isinstance(data, pd.DataFrame):
        return from_wide(origin, frame_rows(origin, data))
    if isinstance(data, Mapping):
        return _dict_table(origin, data, outer_axes)
    if holds_records(data):
        return _records_table(replace(origin, row="record"), data, range(1, len(data) + 1))
    rows = array_rows(origin, data)
    if rows.shape[1] == 1 and rows[0].dtype != float:
        example = rows[0].dropna().iloc[0]
        raise InputError(f"{origin} holds values such as {example!r:.60}, not numbers")
    if _is_tensorboard_download(rows):
        rows = rows.set_axis(["Wall time", "Step", "Value"], axis="columns")
    return from_wide(origin, rows)


def _in_plain_form(origin: Origin, data: Any) -> Any:
    """Data in one of the rarer forms as a DataFrame, a Series, records or a dict."""
    if hasattr(type(data), "to_pandas"):  # Polars, Arrow and xarray
        return data.to_pandas()
    if isinstance(data, np.ndarray) and data.dtype.names and data.ndim == 1:
        return pd.DataFrame(data)
    if isinstance(data, pd.DataFrame) and list(data.columns.names) == [None, None]:
        # Two rows of column names, as `concat` and `agg` give them, are a dict of dicts.
        parts = {name: data[name] for name in data.columns.unique(0)}
        return {name: dict(part) if part.ndim == 2 else part for name, part in parts.items()}
    if not isinstance(data, Mapping):
        return data
    if set(data) - {"index"} == {"columns", "data"}:  # pandas' "split" form, and W&B's tables
        try:
            return pd.DataFrame(data["data"], data.get("index"), data["columns"], dtype=object)
        except (TypeError, ValueError) as error:
            raise InputError(f"{origin}: 'data' does not fit 'columns': {error}") from None
    return records.by_step(origin, data)


def _records_table(origin: Origin, items: Any, numbers: Sequence[int]) -> pd.DataFrame:
    if not records.are_runs(items):
        return records.record_table(origin, items, numbers)
    names = records.run_names(items) or [f"run {number}" for number in range(len(items))]
    origins = [replace(origin.within(f"{origin.row} {number}"), row="row") for number in numbers]
    runs = zip(names, origins, items, strict=True)
    return stacked(origin, (under(_dict_table(at, run, {}), name) for name, at, run in runs))


def _dict_table(origin: Origin, data: Record, outer_axes: Lists) -> pd.DataFrame:
    """The dict's own lists and Series, and then whatever lies deeper. Single values are ignored."""
    require_size(origin, 0, sum(map(is_list, data.values())))
    named = {as_name(key): value for key, value in data.items()}
    if len(named) < len(data):
        raise InputError(f"{origin} has two keys that are written alike; rename one")
    lists: dict[str, pd.Series] = {}
    deeper = {}
    for name, value in named.items():
        if isinstance(value, Mapping) and records.is_setup(name, value):
            continue
        inner = origin.within(f"key {name!r}")
        value = _in_plain_form(inner, value)
        if isinstance(value, pd.DataFrame | Mapping) or holds_records(value):
            deeper[name] = value
        elif is_list(value) and len(value):
            lists |= _named_lists(inner, name, value)
    if lists:
        require_size(origin, sum(len(v) for v in lists.values()) // len(lists), len(lists))
    tables = [from_wide(origin, rows) for rows in _wide_tables(origin, lists, outer_axes)]

    axes = {n: steps for n, steps in lists.items() if is_axis(n) and has_default_index(steps)}
    found = {}
    for name, value in deeper.items():
        inside = _table(origin.within(f"key {name!r}"), value, axes or outer_axes)
        if not inside.empty:
            found[name] = inside
            require_size(origin, 0, len(found))
    for name, inside in found.items():
        is_wrapper = name.lower() in _WRAPPERS and len(found) == 1
        repeats = inside["curve"].isin(list(lists)).any()
        tables.append(inside if is_wrapper and not repeats else under_key(inside, name))
    table = stacked(origin, tables)
    if axes and {axis.unit for axis in table["axis"].unique()} == {"rows"}:
        warn(f"{origin}: left out {next(iter(axes))!r}, as no curve has its length")
    return table


def _named_lists(origin: Origin, name: str, value: Any) -> dict[str, pd.Series]:
    """What a dict holds under one name: a list, pairs of a step and a value, or several columns."""
    if isinstance(value, pd.Series):
        return {name: value}
    shape = shape_of(value)
    if len(shape) > 2 or (len(shape) == 2 and not 0 < shape[1] < shape[0]):
        warn(f"{origin}: left out, as it does not have the shape [step] or [step, curve]")
        return {}
    rows = array_rows(origin, value)
    columns = [column for _, column in rows.items()]
    if _is_tensorboard_download(rows):
        columns = columns[1:]
    if len(columns) > 1 and is_whole(columns[0]) and counts_up(columns[0]):
        columns = [column.set_axis(pd.Index(columns[0].to_numpy())) for column in columns[1:]]
    if len(columns) == 1:
        return {name: columns[0]}
    return {f"{name}[{number}]": column for number, column in enumerate(columns)}


def _is_tensorboard_download(rows: pd.DataFrame) -> bool:
    """TensorBoard's JSON is a list of [wall time, step, value]."""
    has_its_types = list(rows.dtypes) == [np.float64] * 3 and is_whole(rows[1])
    return has_its_types and rows[0].min() > _YEAR_2001


def _wide_tables(origin: Origin, lists: Lists, outer_axes: Lists) -> Iterator[pd.DataFrame]:
    """Lists of one length share a table, as do Series with one index. One may be the step."""
    left = dict(lists)
    while left:
        index = next(iter(left.values())).index
        alike = {name: left.pop(name) for name in list(left) if left[name].index.equals(index)}
        for group in _by_own_steps(alike):
            if not any(map(is_axis, group)):
                group |= {n: steps for n, steps in outer_axes.items() if steps.index.equals(index)}
            frame = pd.DataFrame({name: column.array for name, column in group.items()}, index)
            yield frame_rows(origin, frame)


def _by_own_steps(lists: Lists) -> list[dict[str, pd.Series]]:
    """Set apart the lists that have steps of their own, as "eval_loss" has in "eval_steps"."""
    shared, groups = dict(lists), []
    units = {name: unit for name in lists if (unit := own_unit(name, lists[name]))}
    for steps, unit in units.items():
        if owned := [name for name in shared if name not in units and owns(steps, name)]:
            groups.append({unit: shared.pop(steps)} | {name: shared.pop(name) for name in owned})
    # The other lists borrow such steps only if they have none, and there is no choice.
    if len(units) == 1 and not any(map(is_axis, shared)):
        ((steps, unit),) = units.items()
        shared.pop(steps, None)
        shared[unit] = lists[steps]
    return [shared, *groups]
