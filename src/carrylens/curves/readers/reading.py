"""Anyone's files or data in, curves out, in three stages.

1. Every format is turned into the one long table of `table.py`. `formats.py` chooses the reader for
   a path, and `nested.py` reads Python's data.
2. The curves that are asked for are picked from it.
3. The same rules put each curve's rows in step order, whatever format they came from.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from carrylens.curves.detector.changes import MIN_POINTS
from carrylens.curves.names import OTHER, kind_of, names_metric, select
from carrylens.curves.readers.formats import named_paths, path_table
from carrylens.curves.readers.nested import data_table
from carrylens.curves.readers.table import Axis, Origin, curve_names, stacked, under, warn
from carrylens.support.errors import InputError

MAX_CURVES = 100  # to search and draw
_IF_SEPARATE = "If these are separate runs, add a column named 'run' or log each to its own folder"
_RESULT = re.compile(r"(?<![a-z])(best|final)(?![a-z])[^ ]*$")


@dataclass(frozen=True)
class Curve:
    """One logged quantity. The steps strictly increase and the values are finite."""

    name: str
    steps: NDArray[np.float64]
    values: NDArray[np.float64]
    axis: Axis = field(default_factory=Axis)
    run: str = ""  # the file, folder, sheet or key that its name starts with


def read_curves(source: object, patterns: Sequence[str] = ()) -> list[Curve]:
    """The curves in a file, a folder, several of those, or data in memory, in their order.

    With `patterns`, only those that one of them names.
    """
    parts = _long_tables(source)
    whole = parts[0][0] if len(parts) == 1 else Origin("the list of files")
    table = stacked(whole, (part for _, part in parts))

    wanted = set(select(curve_names(table), patterns))
    searched = {name for name in wanted if patterns or kind_of(name) != OTHER}
    if len(searched) > MAX_CURVES:
        raise InputError(
            f"{whole} holds {len(searched):,} curves to search; "
            f"pick at most {MAX_CURVES} with --column"
        )
    for origin, part in parts:
        if part.empty:
            raise _no_curve(origin)
        if wanted.isdisjoint(curve_names(part)):
            warn(f"{origin} has none of the columns that are asked for")

    by_curve = table.groupby("curve", observed=True)
    curves = [_curve(rows, name in searched) for name, rows in by_curve if name in wanted]
    curves = [c for c in curves if len(c.steps) and (patterns or not _is_result(c, curves))]
    if not curves:
        raise _no_curve(whole)
    _warn_of_mixed_units([curve for curve in curves if curve.name in searched])
    return curves


def _long_tables(source: object) -> list[tuple[Origin, pd.DataFrame]]:
    """That of each file, or of the data."""
    paths = named_paths(source)
    if paths is None:
        origin = Origin(f"the {type(source).__name__}", "row")
        return [(origin, data_table(origin, source))]
    return [(Origin(str(path)), under(path_table(path), name)) for name, path in paths.items()]


def _no_curve(origin: Origin) -> InputError:
    return InputError(f"{origin} holds no curve: no finite numbers besides steps and times")


def _curve(rows: pd.DataFrame, is_searched: bool) -> Curve:
    """The rules for one curve's rows of the long table, in the order in which they apply."""
    origin, run, name, axis = (rows[label].iloc[0] for label in ("source", "run", "curve", "axis"))
    about = f"{origin}: {name!r}"
    rows = _without_clashing_guesses(about, rows)
    moves = np.diff(rows["step"].to_numpy())
    if np.sign(moves).sum() < 0:  # newest first
        rows = rows[::-1]
    if (moves <= 0).any():
        is_repeat = (rows["step"] == rows["step"].shift()) & (
            rows["value"] == rows["value"].shift()
        )
        rows = _one_branch(about, rows[~is_repeat], is_searched)
    rows = _finite(about, rows)
    return Curve(name, np.array(rows["step"]), np.array(rows["value"]), axis, run)


def _without_clashing_guesses(about: str, rows: pd.DataFrame) -> pd.DataFrame:
    """A step that was guessed must not displace one that is known, or count as a rewind."""
    steps, placed = rows["step"], rows["placed"]
    if not placed.any():
        return rows
    warn(
        f"{about} has no step in {placed.sum():,} of its {len(rows):,} rows; "
        "placed those between the rows around them"
    )
    return rows[~(placed & (steps.isin(steps[~placed]) | steps.duplicated()))]


def _one_branch(about: str, rows: pd.DataFrame, is_searched: bool) -> pd.DataFrame:
    """Where the steps go back, as after a resume, the later rows replace the earlier ones."""
    steps = rows["step"].to_numpy()
    rewinds = np.flatnonzero(np.diff(steps) <= 0)
    if not len(rewinds):
        return rows
    is_stray = _strays(steps)
    # A row stands unless a later one, which is no stray, goes back to its step or before it.
    lowest_to_come = np.minimum.accumulate(np.where(is_stray, np.inf, steps)[::-1])[::-1]
    stands = ~is_stray & (steps < np.append(lowest_to_come[1:], np.inf))
    if not is_searched:  # a resume would otherwise give a warning for each of hundreds of norms
        return rows[stands]

    what = f"{about} goes from step {steps[rewinds[0]]:.15g} back to {steps[rewinds[0] + 1]:.15g}"
    if len(rewinds) >= 5 and stands.mean() < 0.6:
        raise InputError(
            f"{what}, and repeats or rewinds {len(rewinds):,} times in all: too often for a "
            f"resumed run. {_IF_SEPARATE}; otherwise give each row its own step and sort by it"
        )
    if is_stray.any():
        warn(
            f"{about} goes back to step {steps[is_stray][0]:.15g} too briefly for a resumed run; "
            f"left out {is_stray.sum():,} of its {len(rows):,} rows, and kept those before"
        )
    if replaced := (~stands & ~is_stray).sum():
        warn(f"{what}; kept the later branch and left out {replaced:,} points. {_IF_SEPARATE}")
    return rows[stands]


def _strays(steps: NDArray[np.float64]) -> NDArray[np.bool_]:
    """The few rows that go far back without a resume, such as a final test logged at step 0.

    A resumed run logs about as many rows as it replaces. These would replace three times as many.
    """
    reached = np.maximum.accumulate(steps)
    is_behind = np.append(False, steps[1:] <= reached[:-1])
    rows = pd.DataFrame({"step": steps, "position": np.arange(len(steps))})
    stretches = rows[is_behind].groupby(np.cumsum(~is_behind)[is_behind])
    length, lowest = stretches["step"].transform("size"), stretches.transform("min")
    replaced = lowest["position"] - np.searchsorted(reached, lowest["step"])
    is_stray = (length < MIN_POINTS) & (replaced >= 3 * length)
    return is_stray.reindex(rows.index, fill_value=False).to_numpy(bool)


def _finite(about: str, rows: pd.DataFrame) -> pd.DataFrame:
    diverged: NDArray[np.bool_] = np.isinf(rows["value"].to_numpy())
    if not diverged.any():
        return rows
    warn(
        f"{about} is NaN or infinite at {diverged.sum():,} of {len(rows):,} steps, first at step "
        f"{rows['step'][diverged].iloc[0]:.15g}; left those out. The run may have diverged"
    )
    return rows[~diverged]


def _is_result(curve: Curve, curves: Sequence[Curve]) -> bool:
    """Beside a run's curves with steps, a short list without any, as "best_units", is no curve."""
    is_short_list = curve.axis.unit == "rows" and curve.axis.rows < MIN_POINTS
    if not is_short_list or (names_metric(curve.name) and not _RESULT.search(curve.name)):
        return False
    beside = [other for other in curves if other.run == curve.run and other.axis.unit != "rows"]
    return any(len(other.steps) >= MIN_POINTS for other in beside)


def _warn_of_mixed_units(curves: Sequence[Curve]) -> None:
    """The tables call every axis "step"."""
    by_unit = {curve.axis.unit: curve.name for curve in reversed(curves)}
    if len(by_unit) > 1:
        counts = " and ".join(f"{name!r} counts {unit}" for unit, name in by_unit.items())
        warn(f"{counts}, so their steps cannot be compared. Give each curve its steps")
