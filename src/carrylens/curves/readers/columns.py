"""What each column of a wide table is for: the step axis, a clock, a label for runs, or a curve."""

import re
from collections.abc import Hashable
from typing import Any

import numpy as np
import pandas as pd

from carrylens.curves.names import TEST, TRAIN, names_metric
from carrylens.curves.readers.cells import is_whole
from carrylens.curves.readers.table import Origin, warn

# Column names as `role` spells them. The axes are in order of preference; "" is pandas' index.
STEPS = ["step", "global_step", "iteration", "iter", "iter_num", "_step"]
AXES = [*STEPS, "epoch", "index", ""]
CLOCKS = ["wall_time", "relative_time", "time", "timestamp", "date", "_runtime", "_timestamp"]
RUN_LABELS = ["run", "run_id", "run_name", "seed", "fold", "trial", "split", "tag", "metric"]

# "eval_steps" and "metrics/epoch", but not "tokens_per_step".
_OWNED_AXIS = re.compile(r"(?P<owner>.+)(?<!per)[_/.](?P<unit>step|iter|iteration|epoch)")
# Text that a loop logs beside its losses, such as "97.5%", "0.3s", "00:01:02" or `is_best`.
_READING = re.compile(
    r"(?i)true|false|\d+(:\d\d)+(\.\d+)?|[\d.,]+ ?(%|m?s|sec|min|h|[kmg]i?b|g|\w+/\w+)"
)


def role(name: Hashable) -> str:
    """One spelling for "Global Steps", "trainer/global_step" and W&B's "run - global_step"."""
    bare = re.sub(r"^.* - |^train(er|ing)?[/_ ]|\b\s*\(.*\)$|\Bs$", "", str(name).lower())
    spelling = re.sub(r"[\s-]+", "_", bare)
    return "" if spelling == "unnamed:_0" else spelling


def is_axis(name: Hashable) -> bool:
    return role(name) in AXES


def is_ignored(name: str) -> bool:
    """Whether it is an axis, a clock, or the band around a curve in a W&B chart."""
    return role(name) in AXES + CLOCKS or name.lower().endswith(("__min", "__max"))


def counts_up(column: pd.Series) -> bool:
    """Whether it rises as steps do, which repeat for an evaluation and rewind at a resume."""
    if column.dtype != float:
        return False
    moves = np.diff(column[np.isfinite(column)].to_numpy())
    return len(moves) > 0 and bool((moves > 0).mean() >= 1 / 3 and (moves < 0).mean() <= 0.1)


def own_unit(name: str, column: pd.Series) -> str | None:
    """Whether a column such as "eval_steps" counts in the unit "step" or "epoch", if in any.

    The numbers must bear the name out, as "loss_step" and "val_acc_epoch" are curves.
    """
    found = _OWNED_AXIS.fullmatch(role(name))
    if not found or is_axis(name) or not counts_up(column):
        return None
    unit = "epoch" if found["unit"] == "epoch" else "step"
    may_be_fractional = unit == "epoch" and TEST.fullmatch(found["owner"])
    return unit if may_be_fractional or is_whole(column) else None


def owns(steps: str, curve: str) -> bool:
    """Whether these steps are named after this curve. "eval_steps" are those of "val_loss"."""
    owner = _OWNED_AXIS.sub(r"\g<owner>", role(steps))
    if TEST.fullmatch(owner):
        return bool(TEST.search(curve.lower()))
    return role(curve) in (owner, role(owner))


def find_axes(origin: Origin, rows: pd.DataFrame) -> list[str]:
    """The columns that could hold the steps, best first."""
    axes = sorted(filter(is_axis, rows.columns), key=lambda name: AXES.index(role(name)))
    if any(name.lower().endswith("__min") for name in rows.columns):
        # In a W&B chart only the x axis, whatever it is called, comes without __MIN and __MAX.
        stems = [name.lower().removesuffix("__min").removesuffix("__max") for name in rows.columns]
        alone = [name for name in rows.columns if stems.count(name.lower()) == 1]
        axes = [name for name in axes if name in alone] or alone or axes
    # W&B leaves the trainer's step blank in rows that other code logged. Its own `_step` is
    # complete, but counts calls to `log`, so it is only a last resort.
    if "_step" in axes[1:] and rows[axes[0]].hasnans:
        known = np.flatnonzero(rows[axes[0]].notna())
        if known[-1] - known[0] < len(rows) / 2:
            warn(f"{origin}: {axes[0]!r} covers under half of the run; steps are those of '_step'")
            return axes[axes.index("_step") :]
    return axes


def is_label(column: pd.Series) -> bool:
    """Going by its name; but a "metric" column of fractions is a measurement."""
    return role(column.name) in RUN_LABELS and (column.dtype != float or is_whole(column))


def run_label(column: str, value: Any) -> str:
    """Text names a run by itself, and a number needs its column, as in "seed 1"."""
    if isinstance(value, str):
        return value
    return "" if pd.isna(value) else f"{column} {value:.15g}"


def find_labels(rows: pd.DataFrame, axis: str | None) -> list[str]:
    """The columns that say which run, split or metric each row belongs to."""
    names = [name for name in rows.columns if name != axis and not is_ignored(name)]
    labels = [name for name in names if _tells_runs_apart(rows, name, axis)]
    has_values = any(role(name) == "value" for name in names)
    # Others are labels only if rows would clash without them.
    doubtful = [n for n in names if n not in labels and _may_be_label(rows[n], has_values)]
    if axis is not None and doubtful:
        keys = [axis, *labels]
        clashes = _clashes(rows, keys)
        if clashes > 1 and _clashes(rows, keys + doubtful) <= clashes / 2:
            labels += [name for name in doubtful if _clashes(rows, [*keys, name]) < clashes]
    if has_values:  # the end of a curve's name gives its kind, so the metric comes last
        labels.sort(key=lambda name: any(names_metric(str(cell)) for cell in set(rows[name])))
    return labels


def _may_be_label(column: pd.Series, has_values: bool) -> bool:
    """A label may be blank where it does not apply. Beside "value" it may be a layer's number."""
    if column.dtype == float:
        could_be = has_values and role(column.name) != "value" and is_whole(column)
    else:
        could_be = bool(column.isna().any())
    return could_be and column.nunique() <= len(column) / 2


def _clashes(rows: pd.DataFrame, keys: list[str]) -> int:
    """How many rows repeat the keys of an earlier one, to log the same curves again."""
    logged = rows.select_dtypes(float).notna()
    return int(pd.concat([rows[keys], logged], axis=1, ignore_index=True).duplicated().sum())


def _tells_runs_apart(rows: pd.DataFrame, name: str, axis: str | None) -> bool:
    column = rows[name]
    if column.dtype != float and _marks_evaluations(column):
        return True
    if is_label(column):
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
