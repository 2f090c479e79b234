"""Find the column of a table that holds the steps, and check it."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from carrylens.curves.roles import AXES, STEPS, role
from carrylens.curves.table import Origin, Table, warn
from carrylens.errors import InputError
from carrylens.text import printable


@dataclass(frozen=True)
class Axis:
    """What a curve's steps count."""

    unit: str = "steps"  # or "epochs", or "rows" where there is no column of either
    rows: int = 0  # how many, if it counts rows

    def fits(self, other: "Axis") -> bool:
        """Lists that grew side by side can differ by the one entry that a kill cut off."""
        return self.unit == other.unit and abs(self.rows - other.rows) <= 1


def axis_of(column: str | None, rows: int) -> Axis:
    if column is None:
        return Axis("rows", rows)
    return Axis("epochs" if role(column) == "epoch" else "steps")


def find_axis(table: Table) -> str | None:
    """The column that holds the steps, or None to count rows."""
    origin, rows = table.origin, table.rows
    axes = _candidates(rows)
    if not axes:
        _warn_of_counting(origin, rows)
        return None
    axis = axes[0]
    # W&B leaves the trainer's step blank in rows that other code logged. Its own `_step` is
    # complete, but counts calls to `log`, so it is only a last resort.
    blanks_allowed = axis != "_step" and "_step" in axes
    if blanks_allowed and rows[axis].hasnans:
        known = np.flatnonzero(rows[axis].notna())
        if known[-1] - known[0] < len(rows) / 2:
            warn(f"{origin}: {axis!r} covers under half of the run, so steps are those of '_step'")
            axis, blanks_allowed = "_step", False
    steps = rows[axis].dropna() if blanks_allowed or table.steps_may_be_blank else rows[axis]
    _require_steps(origin, steps)
    epochs = [name for name in axes if role(name) == "epoch" and rows[name].dtype == float]
    if any(_restarts_each_epoch(steps, rows[name][steps.index]) for name in epochs):
        raise InputError(f"{origin}: {axis!r} restarts each epoch; log the global step")
    return axis


def _candidates(rows: pd.DataFrame) -> list[str]:
    """The columns that could be the axis, best first."""
    axes = sorted(
        (name for name in rows.columns if role(name) in AXES),
        key=lambda name: AXES.index(role(name)),
    )
    if not any(name.lower().endswith("__min") for name in rows.columns):
        return axes
    # In a W&B chart only the x axis, whatever it is called, comes without __MIN and __MAX.
    stems = [name.lower().removesuffix("__min").removesuffix("__max") for name in rows.columns]
    alone = [name for name in rows.columns if stems.count(name.lower()) == 1]
    return [name for name in axes if name in alone] or alone or axes


def _warn_of_counting(origin: Origin, rows: pd.DataFrame) -> None:
    first = rows.columns[0]
    if rows.index[-1] - rows.index[0] >= len(rows):
        warn(f"{origin}: steps are row numbers, not counting blank rows. Add a 'step' column")
    if rows.shape[1] > 1 and rows[first].dtype == float and rows[first].diff().min() > 0:
        warn(f"{origin}: steps are row numbers. If {first!r} holds the steps, name it 'step'")


def _require_steps(origin: Origin, column: pd.Series) -> None:
    steps = pd.to_numeric(column, errors="coerce")
    bad = ~np.isfinite(steps)
    if role(column.name) in STEPS:
        bad |= steps != steps.round()  # such as 1.500 for 1500
    if bad.any():
        row = bad.idxmax()
        cell = "a blank" if pd.isna(column[row]) else printable(str(column[row])[:40])
        raise InputError(f"{origin.at(row)}: {column.name!r} needs a whole number, not {cell}")


def _restarts_each_epoch(steps: pd.Series, epochs: pd.Series) -> bool:
    restarts = (steps.diff() < 0) & (epochs.diff() > 0) & (steps == steps.min())
    return bool(restarts.any() and epochs.is_monotonic_increasing)
