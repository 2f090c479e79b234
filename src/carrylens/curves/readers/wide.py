"""Turn a wide table, which has a row for each step and a column for each curve, into the long one.

Its columns hold floats or text, and are labelled by strings, or by integers if it has no header.
Among floats, NaN is a blank and infinity a logged "nan". Its index numbers the rows for messages.
"""

import unicodedata

import numpy as np
import pandas as pd

from carrylens.curves.names import TEST, names_metric
from carrylens.curves.readers import columns
from carrylens.curves.readers.cells import is_whole
from carrylens.curves.readers.columns import STEPS, is_ignored, is_label, role, run_label
from carrylens.curves.readers.table import (
    Axis,
    Origin,
    empty_table,
    joined,
    long_table,
    stacked,
    warn,
)
from carrylens.support.errors import InputError
from carrylens.support.text import printable


def from_wide(origin: Origin, rows: pd.DataFrame, *, blank_steps: bool = False) -> pd.DataFrame:
    """With `blank_steps`, a row without a step is placed between its neighbours, not refused."""
    rows = rows.dropna(how="all", axis="columns")
    # A list of tags is passed over, but text under a name such as "loss" is worth a warning.
    if rows.select_dtypes(float).empty and not any(names_metric(str(n)) for n in rows.columns):
        return empty_table()
    rows = _without_summary(_with_names(origin, rows))
    axis = _checked_axis(origin, rows, blank_steps)
    labels = columns.find_labels(rows, axis)
    measured = []
    for name in rows.columns:
        if name == axis or name in labels or is_ignored(name) or is_label(rows[name]):
            continue
        if rows[name].dtype == float:
            measured.append(name)
        else:
            example = rows[name].dropna().iloc[0]
            warn(f"{origin}: left out {name!r}, which holds text ({example!r:.40})")
    if not measured:
        return empty_table()

    def run_table(label: str, part: pd.DataFrame) -> pd.DataFrame:
        if axis is None:
            steps, counted = pd.Series(np.arange(len(part), dtype=float)), Axis("rows", len(part))
        else:
            steps, counted = part[axis], Axis("epochs" if role(axis) == "epoch" else "steps")
        values = _evaluations_apart(steps, part[measured])
        values = values.rename(columns=lambda name: joined(label, name))
        if not steps.count():  # as when only the training records have a step
            around = rows[axis].interpolate(limit_direction="both")[part.index]
            return long_table(origin, counted, around, values).assign(placed=True)
        return long_table(origin, counted, steps, values)

    if not labels:
        return run_table("", rows)
    for label in labels:
        _warn_of_lookalikes(origin, rows[label])
    runs = rows.groupby(labels, sort=False, dropna=False)
    return stacked(
        origin, (run_table(joined(*map(run_label, labels, key)), part) for key, part in runs)
    )


def _with_names(origin: Origin, rows: pd.DataFrame) -> pd.DataFrame:
    """Name the columns of a table without a header. The first may be the step."""
    if isinstance(rows.columns[0], str):
        return rows
    if rows.shape[1] == 1:
        return rows.set_axis(["value"], axis=1)
    names = [f"curve {number}" for number in rows.columns]
    whole = [is_whole(column) for _, column in rows.items()]
    if whole[0] and (rows.iloc[:, 0].diff() > 0).mean() >= 0.5:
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


def _checked_axis(origin: Origin, rows: pd.DataFrame, blank_steps: bool) -> str | None:
    """The column that holds the steps, or None to count rows."""
    axes = columns.find_axes(origin, rows)
    if not axes:
        first = rows.columns[0]
        if rows.index[-1] - rows.index[0] >= len(rows):
            warn(f"{origin}: steps are row numbers, not counting blank rows. Add a 'step' column")
        if rows.shape[1] > 1 and rows[first].dtype == float and rows[first].diff().min() > 0:
            warn(f"{origin}: steps are row numbers. If {first!r} holds the steps, name it 'step'")
        return None
    axis = axes[0]
    cells = rows[axis].dropna() if blank_steps or "_step" in axes[1:] else rows[axis]
    steps = pd.to_numeric(cells, errors="coerce")
    bad = ~np.isfinite(steps)
    if role(axis) in STEPS:
        bad |= steps != steps.round()  # such as 1.500 for 1500
    if bad.any():
        row = bad.idxmax()
        cell = "a blank" if pd.isna(cells[row]) else printable(str(cells[row])[:40])
        raise InputError(f"{origin.at(row)}: {axis!r} needs a whole number, not {cell}")
    for name in axes:
        if role(name) == "epoch" and rows[name].dtype == float:
            epochs = rows[name][steps.index]
            restarts = (steps.diff() < 0) & (epochs.diff() > 0) & (steps == steps.min())
            if restarts.any() and epochs.is_monotonic_increasing:
                raise InputError(f"{origin}: {axis!r} restarts each epoch; log the global step")
    return axis


def _evaluations_apart(steps: pd.Series, values: pd.DataFrame) -> pd.DataFrame:
    """Where training and evaluation both log "acc" at one step, the latter's is "eval/acc"."""
    marks = [name for name in values.columns if TEST.search(name.lower())]
    if not marks or steps.is_unique:
        return values
    is_evaluation = values[marks].notna().any(axis="columns")
    for name in values.columns.drop(marks):
        logged = pd.DataFrame({"step": steps, "kind": is_evaluation * 1.0, "value": values[name]})
        moves = logged.dropna().diff()
        clashes = (moves["step"] == 0) & (moves["kind"] != 0) & (moves["value"] != 0)
        if clashes.sum() > 1 and f"eval/{name}" not in marks:  # one clash may be a resume
            apart = {name: values[name].mask(is_evaluation)}
            values = values.assign(**apart, **{f"eval/{name}": values[name].where(is_evaluation)})
    return values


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
