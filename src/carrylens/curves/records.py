"""A table from records: dicts that each hold what was logged at one step."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import pandas as pd

from carrylens.curves.cells import as_cell, as_name, parse_column
from carrylens.curves.names import OTHER, kind_of
from carrylens.curves.roles import AXES, CLOCKS, RUN_LABELS, STEPS, is_axis, qualified_axis, role
from carrylens.curves.table import Origin, Table, require_size, warn

Record = Mapping[Any, Any]

# A dict under one of these keys says how the run was set up. Its numbers are no curves.
SETTINGS = ["config", "cfg", "args", "hparams", "hyperparameters", "params", "settings", "options"]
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
    return Table(origin, _with_steps(origin, rows), steps_may_be_blank=True)


def _cells(record: Record, outer: str = "") -> Iterator[tuple[str, float | str]]:
    """A record's values under flat names, such as "train/loss" and "digit_loss[0]"."""
    for key, value in record.items():
        name = outer + (key if type(key) is str and key.isascii() else as_name(key)).strip()
        if isinstance(value, float | int | str):
            yield name, as_cell(value)
        elif isinstance(value, Mapping):
            if name.lower() not in SETTINGS:
                yield from _cells(value, f"{name}/")
        elif not is_list(value):
            yield name, as_cell(value)
        elif len(value) > _MAX_LIST:
            yield name, f"a list of over {_MAX_LIST} values"
        else:
            yield from _cells({f"[{number}]": item for number, item in enumerate(value)}, name)


def is_list(value: object) -> bool:
    """A list, a tuple, or an array or a tensor with at least one axis."""
    if isinstance(value, str | bytes):
        return False
    return isinstance(value, Sequence) or len(getattr(value, "shape", ())) > 0


def _without_notes(rows: pd.DataFrame) -> pd.DataFrame:
    """Drop records such as a config or a summary, which have no step and add to no curve."""
    changing = [
        name
        for name in rows.columns
        if role(name) not in AXES + CLOCKS + RUN_LABELS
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


def _with_steps(origin: Origin, rows: pd.DataFrame) -> pd.DataFrame:
    """Give the axis a name that `find_axis` knows, if it has one such as "current_steps"."""
    if any(role(name) in STEPS for name in rows.columns):
        return rows
    has_axis = any(map(is_axis, rows.columns))
    for name in rows.columns:
        found = qualified_axis(name, rows[name])
        if found and not rows[name].hasnans and (found[1] == "step" or not has_axis):
            return rows.rename(columns={name: found[1]})
    if not has_axis and rows.isna().any(axis=None):
        warn(
            f"{origin}: no record has a step, so steps count the records of every kind. "
            "Add a key 'step'"
        )
    return rows
