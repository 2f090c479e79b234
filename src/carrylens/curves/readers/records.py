"""Records: dicts that each hold what was logged at one step."""

import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from carrylens.curves.detector.changes import MIN_POINTS
from carrylens.curves.names import OTHER, kind_of, listed
from carrylens.curves.readers import columns
from carrylens.curves.readers.cells import as_cell, as_name, is_list, parse_column, parse_objects
from carrylens.curves.readers.columns import RUN_LABELS, STEPS, is_axis, own_unit, role, run_label
from carrylens.curves.readers.table import MAX_COLUMNS, Origin, require_size, warn
from carrylens.curves.readers.wide import from_wide

Record = Mapping[Any, Any]

_MAX_LIST = 32  # a loss for each digit or layer; a longer list is of batches or of predictions
_STEP_KEY = re.compile(r"(?:(step|iter|iteration|epoch)[ _-]?)?(\d{1,15}(?:\.\d+)?)", re.I | re.A)
_SETTINGS = re.compile(
    r"config|cfg|args|h?params|hyperparameters|settings|options|(optimi[sz]er|scheduler)(_state.*)?"
)
_WEIGHT = re.compile(r"(^|\.)(weight|bias|W_\w+)$")


def record_table(origin: Origin, records: Sequence[Record], numbers: Sequence[int]) -> pd.DataFrame:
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
    rows = _with_axis(origin, rows.dropna(how="all", axis="columns"))
    return from_wide(origin, rows, blank_steps=True)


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
        if not columns.is_ignored(name)
        and role(name) not in RUN_LABELS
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


def _with_axis(origin: Origin, rows: pd.DataFrame) -> pd.DataFrame:
    """Give the axis a name that `columns.py` knows, if it has one such as "current_steps"."""
    units = {name: unit for name in rows.columns if (unit := own_unit(name, rows[name]))}
    keys = [name for name in rows.columns if role(name) in STEPS or units.get(name) == "step"]
    if len(keys) > 1 and rows[keys].count(axis="columns").max() == 1:
        # Each kind of record has its own key for the step, such as "eval_step".
        return rows.drop(columns=keys).assign(step=rows[keys].bfill(axis="columns").iloc[:, 0])
    if any(role(name) in STEPS for name in rows.columns):
        return rows
    has_axis = any(map(is_axis, rows.columns))
    for name, unit in units.items():
        if not rows[name].hasnans and (unit == "step" or not has_axis):
            return rows.rename(columns={name: unit})
    if not has_axis and rows.isna().any(axis=None):
        warn(
            f"{origin}: no record has a step, so steps count the records of every kind. "
            "Add a key 'step'"
        )
    return rows


def by_step(origin: Origin, data: Record) -> Any:
    """Records or a Series if most keys are steps, such as "100" or "epoch_3"; else the dict."""
    found = {key: step for key in data if (step := _STEP_KEY.fullmatch(str(key)))}
    units = {(step[1] or "index").lower() for step in found.values()}
    if len(found) <= len(data) / 2 or len(units) > 1:
        return data
    keys = sorted(found, key=lambda key: float(found[key][2]))  # as text, "100" is before "20"
    steps, values = [float(found[key][2]) for key in keys], [data[key] for key in keys]
    (unit,) = units
    if holds_records(values) and not are_runs(values):
        ordered: Any = [{unit: step, **record} for step, record in zip(steps, values, strict=True)]
    elif not any(isinstance(value, Mapping) or is_list(value) for value in values):
        index = pd.Index(steps, name=None if unit == "index" else unit)
        ordered = parse_objects(origin, values).set_axis(index)
    else:
        return data
    if others := [repr(key) for key in data if key not in found and not is_setup(str(key), {})]:
        warn(f"{origin}: left out {listed(others)}, as the other keys are steps")
    return ordered


def is_setup(key: str, value: Record) -> bool:
    """Whether the dict under this key is a config, a model or an optimiser, and so has no curve."""
    return bool(_SETTINGS.fullmatch(key.lower())) or holds_weights(value)


def holds_weights(data: Record) -> bool:
    return any(hasattr(data[key], "detach") for key in data if _WEIGHT.search(str(key)))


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
        if columns.counts_up(pd.Series([s for s in steps if isinstance(s, int | float)]) * 1.0):
            return False
    # A step's record may hold a loss for each digit, but there are fewer digits than steps.
    longest = np.median([longest_list(record) for record in records]).item()
    return longest > len(records) or (longest >= MIN_POINTS and run_names(records) is not None)


def longest_list(value: Any) -> int:
    if isinstance(value, Mapping):
        return max(map(longest_list, value.values()), default=0)
    return len(value) if is_list(value) else 0


def run_names(runs: Sequence[Record]) -> list[str] | None:
    """Each run's name, if a key such as "name" or "seed" tells all of them apart."""
    for key in runs[0]:
        if role(key) in [*RUN_LABELS, "name", "model"]:
            names = [run_label(as_name(key), as_cell(run.get(key))) for run in runs]
            if all(names) and len(set(names)) == len(runs):
                return names
    return None
