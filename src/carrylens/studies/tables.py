"""A study's tables over all its runs: those that it measured, and those of `Study.measure`."""

import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import pandas as pd

from carrylens.arithmetic.operations.choices import ADD
from carrylens.arithmetic.operations.tables import OPERATION
from carrylens.curves.phases import with_places
from carrylens.evidence.comparison import pooled
from carrylens.evidence.measurement import Measurement
from carrylens.evidence.results import Group
from carrylens.evidence.tables import DROPS
from carrylens.studies.experiment import Plan
from carrylens.studies.outcomes import varied_settings
from carrylens.studies.stored.results import read_groups
from carrylens.support.errors import InputError, hint_for
from carrylens.support.files import read_table, require_replaceable, unmarked, write_table

FOLDER = "tables"
_OPENING = b"run,recipe,seed,"  # of every table that we write there


def stored_table(folder: Path, plan: Plan, name: str) -> pd.DataFrame:
    """For all the runs that have it. No other table is read."""
    known = _by_name(plan)
    saved = {file.stem: file for file in sorted((folder / FOLDER).glob("[!.]*.csv"))}
    if name not in known and name in saved:
        return unmarked(read_table(saved[name])).astype({"seed": "Int64"})
    if name not in known:
        held = dict.fromkeys([*(m.name for member in plan.members for m in member.tables), *saved])
        hint = hint_for(str(name).lower(), known | saved, listed=held)
        raise InputError(f"this study has no table {name!r}; {hint}")
    measurement = known[name]
    members = [replace(m, tables=(measurement,)) for m in plan.members if measurement in m.tables]
    groups, _ = read_groups(folder, members)
    if any(measurement in group.stale for group in groups):
        raise InputError(
            f"another version of carrylens measured the table {name}. `carrylens report "
            f"{folder}` measures it anew, as does the command that made the study."
        )
    if not any(run.has(measurement) for group in groups for run in group.runs):
        reasons = [g.unmeasured[measurement] for g in groups if measurement in g.unmeasured]
        raise InputError(": ".join([f"no run of this study has the table {name}", *reasons[:1]]))
    return tidy_table(groups, measurement, plan)


def tidy_table(groups: Sequence[Group], measurement: Measurement, plan: Plan) -> pd.DataFrame:
    table = pooled(groups, measurement)
    if measurement == DROPS or measurement.is_users:
        settings = varied_settings(groups).drop(columns=list(table), errors="ignore")
        table = pd.concat(
            [
                table.iloc[:, :3],
                settings.loc[table.recipe].set_axis(table.index),
                table.iloc[:, 3:],
            ],
            axis=1,
        )
        has_trials = any("trial" in m.columns for m in plan.experiment.all_tables if m != DROPS)
        return table.drop(columns="trial") if measurement == DROPS and not has_trials else table
    if OPERATION not in table:
        return with_places(table[["run", "recipe", "seed", *measurement.columns]])
    # A plain adder's rows, beside those of other recipes, name no operation.
    return with_places(table.assign(**{OPERATION: table[OPERATION].fillna(ADD)}))


def save_tidy(folder: Path, name: str, table: pd.DataFrame) -> None:
    path = folder / FOLDER / f"{name}.csv"
    require_replaceable(path, lambda content: content.startswith(_OPENING))
    write_table(path, table)


def name_for(function: object, table: pd.DataFrame, plan: Plan) -> str:
    """The function's name, or for a lambda that of its first column. Never one of the study's."""
    name = getattr(function, "__name__", "")
    if not name.isidentifier():
        name = re.sub(r"\W+", "_", str(table.columns[min(4, table.shape[1] - 1)]))[:60]
    return f"own_{name}" if name.lower() in _by_name(plan) else name


def _by_name(plan: Plan) -> dict[str, Measurement]:
    return {table.name: table for table in (*plan.experiment.all_tables, *plan.own_tables)}
