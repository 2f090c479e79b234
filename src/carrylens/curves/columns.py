"""Split a table into its columns of numbers, once for each run that it holds."""

import re
import unicodedata
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from carrylens.curves.axis import Axis, axis_of, find_axis
from carrylens.curves.cells import is_whole
from carrylens.curves.names import TEST, TRAIN
from carrylens.curves.roles import AXES, CLOCKS, RUN_LABELS, role, run_label
from carrylens.curves.table import Origin, Table, joined, require_curve_count, warn
from carrylens.errors import InputError

# Text that a loop logs beside its losses, such as "97.5%", "0.3s", "00:01:02" or `is_best`.
_READING = re.compile(
    r"true|false|\d+(:\d\d)+(\.\d+)?|[\d.,]+ ?(%|m?s|sec|min|h|[kmg]i?b|\w+/\w+)", re.IGNORECASE
)


@dataclass(frozen=True)
class Column:
    """A curve as the file has it: in the order of the rows, and NaN where a cell is blank."""

    name: str
    steps: NDArray[np.float64]
    values: NDArray[np.float64]
    step_guessed: NDArray[np.bool_]  # rows that had no step of their own
    axis: Axis
    run: str  # these two as in `Table`
    origin: Origin


def table_columns(table: Table) -> list[Column]:
    origin = table.origin
    if table.rows.empty:
        return []
    rows = _without_summary(_with_names(origin, table.rows))
    axis = find_axis(replace(table, rows=rows))
    candidates = [
        name
        for name in rows.columns
        if name != axis
        and role(name) not in AXES + CLOCKS
        and not name.lower().endswith(("__min", "__max"))
    ]
    labels = [name for name in candidates if _tells_runs_apart(rows, name, axis)]
    measured = []
    for name in candidates:
        if name in labels or _is_label(rows[name]):
            continue
        if rows[name].dtype == float:
            measured.append(name)
        else:
            example = rows[name].dropna().iloc[0]
            warn(f"{origin}: left out {name!r}, which holds text ({example!r:.40})")
    if not measured:
        return []

    columns = []
    for label, part in _runs(origin, rows, labels, len(measured)):
        steps = pd.Series(range(len(part)), dtype=float) if axis is None else part[axis]
        guessed = steps.isna().to_numpy()
        if axis is not None and guessed.all():  # as when only the training records have a step
            steps = rows[axis].interpolate(limit_direction="both")[part.index]
        filled = np.asarray(steps.interpolate(limit_direction="both"), dtype=np.float64)
        counted = axis_of(axis, len(part))
        for name in measured:
            values = part[name].to_numpy(float)
            if not np.isnan(values).all():
                whole_name = joined(table.run, label, name)
                columns.append(
                    Column(whole_name, filled, values, guessed, counted, table.run, origin)
                )
    return columns


def _with_names(origin: Origin, rows: pd.DataFrame) -> pd.DataFrame:
    """Name the columns of a table without a header. The first may be the step."""
    if isinstance(rows.columns[0], str):
        return rows
    if rows.shape[1] == 1:
        return rows.set_axis(["value"], axis=1)
    names = [f"curve {number}" for number in rows.columns]
    whole = [is_whole(rows[number]) for number in rows.columns]
    if whole[0] and (rows[0].diff() > 0).mean() >= 0.5:
        warn(f"{origin} has no header; its first column counts up, so it is taken as the step")
        names[0] = "step"
    elif whole == [True, True] and origin.row == "line":
        raise InputError(
            f"{origin}: is '2,5' one number or two? Add a header, or use decimal points"
        )
    return rows.set_axis(names, axis=1)


def _without_summary(rows: pd.DataFrame) -> pd.DataFrame:
    """Hugging Face's trainer ends its log with a summary, whose `train_loss` is the run's mean."""
    if not {"train_loss", "train_runtime"} <= set(rows.columns):
        return rows
    # An evaluation on the training set has these two keys as well, but never `total_flos`.
    is_summary = rows.filter(["train_loss", "train_runtime", "total_flos"]).notna().all(axis=1)
    if is_summary.all() or ("total_flos" not in rows and is_summary.sum() > 1):
        return rows
    return rows[~is_summary].dropna(how="all", axis="columns")


def _runs(
    origin: Origin, rows: pd.DataFrame, labels: list[str], curves_each: int
) -> list[tuple[str, pd.DataFrame]]:
    """The rows of each run, and how its curves' names start: "seed 1", or "" for a lone run."""
    if not labels:
        return [("", rows)]
    for label in labels:
        _warn_of_lookalikes(origin, rows[label])
    groups = rows.groupby(labels, sort=False, dropna=False)
    require_curve_count(origin, groups.ngroups * curves_each)
    return [(joined(*map(run_label, labels, key)), part) for key, part in groups]


def _warn_of_lookalikes(origin: Origin, labels: pd.Series) -> None:
    """A slip such as "Base" for "base" would cut a run in two without a word."""
    spellings: dict[str, str] = {}
    for label in map(str, labels.dropna().unique()):
        plain = unicodedata.normalize("NFKC", label).casefold().rstrip(".")
        first = spellings.setdefault(plain, label)
        if first != label:
            warn(
                f"{origin}: {first!a} and {label!a} in {labels.name!r} are taken for two runs. "
                "If they are one, spell them alike"
            )
            return


def _is_label(column: pd.Series) -> bool:
    """Going by its name; but a "metric" column of fractions is a measurement."""
    return role(column.name) in RUN_LABELS and (column.dtype != float or is_whole(column))


def _tells_runs_apart(rows: pd.DataFrame, name: str, axis: str | None) -> bool:
    """Whether a column says which run, split or metric each row of a long table belongs to."""
    column = rows[name]
    if column.dtype != float and _marks_evaluations(column):
        return True
    if _is_label(column):
        return column.nunique() > 1
    if column.dtype == float or column.hasnans or not 1 < column.nunique() <= len(rows) / 2:
        return False
    if all(_READING.fullmatch(str(cell)) for cell in column.unique()):
        # It may be a setting too, as "10%" of the data is. Then its runs start at the same step.
        return axis is not None and rows.groupby(name)[axis].min().nunique() == 1
    return axis is None or not rows[axis].is_unique or (column != column.shift()).mean() > 0.5


def _marks_evaluations(column: pd.Series) -> bool:
    """Whether it says "val" or the like in some rows, and "train" or nothing in others."""
    words = [str(word).lower() for word in column.dropna().unique()]
    has_training = column.hasnans or any(map(TRAIN.fullmatch, words))
    return has_training and any(map(TEST.fullmatch, words))
