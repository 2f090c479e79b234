"""Tidy tables over a study's runs: of a user's function, and of the study's own measurements."""

import difflib
import warnings
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from numbers import Integral
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from carrylens.arithmetic.operations.choices import ADD
from carrylens.arithmetic.operations.tables import OPERATION
from carrylens.curves.phases import with_places
from carrylens.runs.lists import plain_value
from carrylens.runs.run import DIVERGED, Run, warn_if_cut_short
from carrylens.runs.tracked import CURVES_ONLY
from carrylens.studies.experiment import Plan
from carrylens.studies.own.applying import Call, ModelFunction, make_calls
from carrylens.studies.stored.folder import Member
from carrylens.studies.stored.results import read_groups
from carrylens.studies.stored.sources import find_runs
from carrylens.support.errors import InputError, InputWarning, UnmeasurableError

Steps = int | str | Iterable[int] | None
KEYS = ("run", "recipe", "seed", "step")  # the columns that say which model a row is about


def measure_runs(
    folder: Path,
    members: Sequence[Member],
    function: ModelFunction,
    steps: Steps,
    jobs: int | None,
    progress: bool,
) -> pd.DataFrame:
    if isinstance(steps, Iterable) and not isinstance(steps, str):
        steps = list(steps)  # every run needs them, and a generator gives them only once
    runs = find_runs(folder, members)
    wanted = [(member, step) for member in members for step in _steps(runs[member.name], steps)]
    calls = {
        (member.name, step): Call(function, runs[member.name], step)
        for member, step in wanted
        if step in runs[member.name].checkpoints
    }
    results = dict(zip(calls, make_calls(list(calls.values()), jobs, progress), strict=True))

    rows, blank = [], set()
    for member, step in wanted:
        key = dict(zip(KEYS, (member.name, member.group, member.seed, step), strict=True))
        if (member.name, step) in results:
            rows += [key | row for row in _rows(results[member.name, step])]
        else:  # a seed that fails must not drop out of sight
            rows.append(key)
            blank.add(member.name)
    if steps is None:
        for run in runs.values():
            warn_if_cut_short(run)
    if blank:
        message = f"{', '.join(sorted(blank))} diverged before some steps, whose rows are blank"
        warnings.warn(message, InputWarning, stacklevel=3)
    return pd.DataFrame(rows).astype({"seed": "Int64"})


def _steps(run: Run, asked: Steps) -> list[int]:
    if run.tracked_steps and not run.checkpoints:
        raise UnmeasurableError(CURVES_ONLY)
    if asked is None:
        return list(run.checkpoints[-1:])
    if isinstance(asked, str) and asked.lower() == "all":
        return list(run.checkpoints)
    steps: list[Any] = asked if isinstance(asked, list) else [asked]
    if not steps or not all(isinstance(step, Integral) for step in steps):
        raise InputError(f'steps must be "all" or a list of whole numbers, not {asked!r}')
    for step in steps:
        never_reached = run.status == DIVERGED and step >= run.step
        if step not in run.checkpoints and not never_reached:
            raise InputError(
                f"{run.name} has no checkpoint at step {step}; it has {list(run.checkpoints)}. "
                "To choose them, train with checkpoints=[...]."
            )
    return sorted({int(step) for step in steps})


def _rows(result: Any) -> list[dict[Any, Any]]:
    """A dict is one row, a DataFrame several, and a bare number one row with the column `value`."""
    if result is None:
        raise InputError("the function returned None: it must return a dict of numbers")
    rows: list[dict[Any, Any]]
    if isinstance(result, pd.DataFrame):
        flat = result.reset_index() if any(result.index.names) else result
        rows = flat.to_dict("records") or [{}]
    elif isinstance(result, Mapping | pd.Series):
        rows = [dict(result)]
    else:
        rows = [{"value": result}]
    return [{name: _cell(name, value) for name, value in row.items()} for row in rows]


def _cell(name: object, value: Any) -> Any:
    if name in KEYS:
        raise InputError(f"the function gives a column {name!r}, which the table has already")
    value = plain_value(value)
    if not (np.isscalar(value) or value is None):
        raise InputError(
            f"{name!r} is not a single number or word. For several, return a DataFrame with a row "
            "for each."
        )
    return value


def stored_table(folder: Path, plan: Plan, name: str) -> pd.DataFrame:
    """One of the study's own tables, for all the runs that have it. No other is read."""
    known = {table.name: table for table in plan.experiment.all_tables}
    if name not in known:
        near = difflib.get_close_matches(str(name).lower(), known, n=1)
        hint = f"did you mean {near[0]}?" if near else f"choose from {', '.join(known)}"
        raise InputError(f"this study has no table {name!r}; {hint}")
    measurement, parts = known[name], []
    members = [replace(m, tables=(measurement,)) for m in plan.members if measurement in m.tables]
    groups, _ = read_groups(folder, members)
    for group in groups:
        if measurement in group.stale:
            raise InputError(
                f"another version of carrylens measured the table {name}. `carrylens report "
                f"{folder}` measures it anew, as does the command that made the study."
            )
        for run in group.runs:
            if run.has(measurement):
                parts.append(
                    run[measurement].assign(run=run.name, recipe=group.name, seed=run.seed)
                )
    if not parts:
        reasons = [
            group.unmeasured[measurement] for group in groups if measurement in group.unmeasured
        ]
        raise InputError(": ".join([f"no run of this study has the table {name}", *reasons[:1]]))
    table = pd.concat([part for part in parts if len(part)] or parts[:1], ignore_index=True)
    if OPERATION in table:  # a plain adder's rows, beside those of other recipes, have none
        table[OPERATION] = table[OPERATION].fillna(ADD)
    keys = ["run", "recipe", "seed"]
    columns = table.columns.drop(keys) if OPERATION in table else measurement.columns
    table = table[[*keys, *columns]]
    return with_places(table.astype({"seed": "Int64"}))
