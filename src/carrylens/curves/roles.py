"""What a column's name says that it is for: the step axis, a clock, or a label for runs."""

import re
from collections.abc import Hashable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from carrylens.curves.cells import is_whole
from carrylens.curves.names import TEST

# Column names as `role` spells them. The axes are in order of preference; "" is pandas' index.
STEPS = ["step", "global_step", "iteration", "iter", "iter_num", "_step"]
AXES = [*STEPS, "epoch", "index", ""]
CLOCKS = ["wall_time", "relative_time", "time", "timestamp", "date", "_runtime", "_timestamp"]
RUN_LABELS = ["run", "run_id", "run_name", "seed", "fold", "trial", "split", "tag", "metric"]

# "eval_steps" and "metrics/epoch", but not "tokens_per_step".
_QUALIFIED_AXIS = re.compile(r"(?P<owner>.+)(?<!per)[_/.](?P<unit>step|iter|iteration|epoch)")


@dataclass(frozen=True)
class QualifiedAxis:
    """Steps under a name such as "eval_steps"."""

    owner: str  # "eval"
    unit: str  # "step" or "epoch"


def role(name: Hashable) -> str:
    """One spelling for "Global Steps", "trainer/global_step" and W&B's "run - global_step"."""
    bare = re.sub(r"^.* - |^train(er|ing)?[/_ ]|\b\s*\(.*\)$|\Bs$", "", str(name).lower())
    spelling = re.sub(r"[\s-]+", "_", bare)
    return "" if spelling == "unnamed:_0" else spelling


def is_axis(name: Hashable) -> bool:
    return role(name) in AXES


def is_bookkeeping(name: Hashable) -> bool:
    """Whether the name is that of an axis, a clock or a label, and not of a curve."""
    return role(name) in AXES + CLOCKS + RUN_LABELS


def counts_up(column: pd.Series) -> bool:
    """Whether it rises as steps do, which repeat for an evaluation and rewind at a resume."""
    if column.dtype != float:
        return False
    moves = np.diff(column[np.isfinite(column)].to_numpy())
    return len(moves) > 0 and bool((moves > 0).mean() >= 1 / 3 and (moves < 0).mean() <= 0.1)


def run_label(column: str, value: Any) -> str:
    """Text names a run by itself, and a number needs its column, as in "seed 1"."""
    if isinstance(value, str):
        return value
    return "" if pd.isna(value) else f"{column} {value:.15g}"


def qualified_axis(name: str, column: pd.Series) -> QualifiedAxis | None:
    """The numbers must bear the name out, as "loss_step" and "val_acc_epoch" are curves."""
    found = _QUALIFIED_AXIS.fullmatch(role(name))
    if not found or is_axis(name) or not counts_up(column):
        return None
    owner, unit = found["owner"], "epoch" if found["unit"] == "epoch" else "step"
    may_be_fractional = unit == "epoch" and TEST.fullmatch(owner)
    return QualifiedAxis(owner, unit) if may_be_fractional or is_whole(column) else None
