"""A table from records: dicts that each hold what was logged at one step."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from carrylens.curves.cells import as_cell, as_name, is_list, parse_column
from carrylens.curves.detector import MIN_POINTS
from carrylens.curves.keys import is_setup
from carrylens.curves.names import OTHER, kind_of
from carrylens.curves.roles import (
    RUN_LABELS,
    STEPS,
    counts_up,
    is_axis,
    is_bookkeeping,
    qualified_axis,
    role,
    run_label,
)
from carrylens.curves.table import MAX_COLUMNS, Origin, Table, require_size, warn

Record = Mapping[Any, Any]

_MAX_LIST = 32  # a loss for each digit or layer; a longer list is of batches or of predictions


def record_table(origin: Origin, records: Sequence[Record], numbers: Sequence[int]) -> Table:
    """`numbers` are what messages call the records."""
    require_size(origin, len(records), 0)
    flat, keys = [], set[str]()
    for record in records:
        flat.append(dict(_cells(record)))
        if not keys.issuperset(flat[-1]):
            keys.update(flat[-1])
            require_size(origin, len(records), len(keys))
    rows = _without_notes(pd.DataFrame(flat, index=list(numbers)))
    rows = pd.DataFrame({name: parse_column(origin, rows[name]) for name in rows.columns})
    rows = rows.dropna(how="all", axis="columns")
    return Table(origin, _with_axis(origin, _with_one_step(rows)), steps_may_be_blank=True)


def _cells(record: Record, outer: str = "") -> Iterator[tuple[str, float | str]]:
    """A record's values under flat names, such as "train/loss" and "digit_loss[0]"."""
    for key, value in record.items():
        name = outer + (key if type(key) is str and key.isascii() else as_name(key)).strip()
        if isinstance(value, float | int | str):
            yield name, as_cell(value)
        elif isinstance(value, Mapping):
            if not is_setup(name, value):
                yield from _cells(value, f"{name}/")
        elif not is_list(value):
            yield name, as_cell(value)
        elif len(value) > _MAX_LIST:
            yield name, f"a list of over {_MAX_LIST} values"
        else:
            yield from _cells({f"[{number}]": item for number, item in enumerate(value)}, name)


def _without_notes(rows: pd.DataFrame) -> pd.DataFrame:
    """Drop records such as a config or a summary, which have no step and add to no curve."""
    changing = [
        name
        for name in rows.columns
        if not is_bookkeeping(name)
        and kind_of(name) != OTHER
        and pd.to_numeric(rows[name], errors="coerce").nunique() > 1
    ]
    # A config's "steps": 3000 is no axis, so only the fullest of these columns counts.
    axes = sorted(filter(is_axis, rows.columns), key=lambda name: -rows[name].count())[:1]
    if axes and rows[axes[0]].count() == 1 and changing:
        axes = []
    if not axes and not changing:
        return rows
    return rows[rows[axes + changing].notna().any(axis="columns")]


def _own_unit(column: pd.Series) -> str | None:
    found = qualified_axis(str(column.name), column)
    return found.unit if found else None


def _with_one_step(rows: pd.DataFrame) -> pd.DataFrame:
    """Records of two kinds may each have their own key for the step, such as "eval_step"."""
    keys = [name for name in rows.columns if role(name) in STEPS or _own_unit(rows[name]) == "step"]
    if len(keys) < 2 or rows[keys].count(axis="columns").max() > 1:
        return rows
    steps = rows[keys].bfill(axis="columns").iloc[:, 0]
    return rows.drop(columns=keys).assign(step=steps)


def _with_axis(origin: Origin, rows: pd.DataFrame) -> pd.DataFrame:
    """Give the axis a name that `find_axis` knows, if it has one such as "current_steps"."""
    if any(role(name) in STEPS for name in rows.columns):
        return rows
    has_axis = any(map(is_axis, rows.columns))
    for name in rows.columns:
        unit = _own_unit(rows[name])
        if unit and not rows[name].hasnans and (unit == "step" or not has_axis):
            return rows.rename(columns={name: unit})
    if not has_axis and rows.isna().any(axis=None):
        warn(
            f"{origin}: no record has a step, so steps count the records of every kind. "
            "Add a key 'step'"
        )
    return rows


def holds_records(data: object) -> bool:
    if not isinstance(data, Sequence) or isinstance(data, str) or not data:
        return False
    return all(isinstance(item, Mapping) for item in data)


def are_runs(records: Sequence[Record]) -> bool:
    """Whether each record is a whole run, with lists of its own, and not one step of a run."""
    if len(records) > MAX_COLUMNS:
        return False
    for key in filter(is_axis, records[-1]):
        steps = [record.get(key) for record in records]
        if counts_up(pd.Series([step for step in steps if isinstance(step, int | float)]) * 1.0):
            return False
    # A step's record may hold a loss for each digit, but there are fewer digits than steps.
    longest = np.median([_longest_list(record) for record in records]).item()
    return longest > len(records) or (longest >= MIN_POINTS and run_names(records) is not None)


def _longest_list(value: Any) -> int:
    if isinstance(value, Mapping):
        return max(map(_longest_list, value.values()), default=0)
    return len(value) if is_list(value) else 0


def run_names(runs: Sequence[Record]) -> list[str] | None:
    """Each run's name, if a key such as "name" or "seed" tells all of them apart."""
    for key in runs[0]:
        if role(key) in [*RUN_LABELS, "name", "model"]:
            names = [run_label(as_name(key), as_cell(run.get(key))) for run in runs]
            if all(names) and len(set(names)) == len(runs):
                return names
    return None
