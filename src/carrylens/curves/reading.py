"""Anyone's files or data in, curves out. Readers give tables, and from there is one path.

`formats.py` reads a file and `nested.py` Python's data. `columns.py` splits their tables into
columns, and this module puts each column in step order.
"""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from carrylens.curves.axis import Axis
from carrylens.curves.columns import Column, table_columns
from carrylens.curves.detector import MIN_POINTS
from carrylens.curves.formats import path_tables
from carrylens.curves.names import LOSS, OTHER, kind_of, listed, names_metric, select
from carrylens.curves.nested import data_tables
from carrylens.curves.several import named_paths
from carrylens.curves.table import Origin, Table, require_curve_count, warn
from carrylens.errors import InputError

MAX_CURVES = 100  # to search and draw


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
    parts = _read_columns(source)
    whole = next(iter(parts)) if len(parts) == 1 else Origin("the list of files")
    names = [column.name for columns in parts.values() for column in columns]
    require_curve_count(whole, len(names))
    repeated = [name for name, count in Counter(names).items() if count > 1]
    if repeated:
        raise InputError(f"{whole} holds two curves named {repeated[0]!r}; rename one")
    wanted = set(select(names, patterns))
    searched = {name for name in wanted if patterns or kind_of(name) != OTHER}
    if len(searched) > MAX_CURVES:
        raise InputError(
            f"{whole} holds {len(searched):,} curves to search; "
            f"pick at most {MAX_CURVES} with --column"
        )
    curves = []
    for origin, columns in parts.items():
        picked = [_curve(c, c.name in searched) for c in columns if c.name in wanted]
        curves += [curve for curve in picked if len(curve.steps)]
        if not picked:
            warn(f"{origin} has none of the columns that are asked for")
    if not curves:
        raise _no_curve(whole)
    _warn_of_mixed_units([curve for curve in curves if curve.name in searched])
    _warn_of_unnamed_accuracies(curves)
    return curves


def _read_columns(source: object) -> dict[Origin, list[Column]]:
    """The columns of each file, or of the data."""
    paths = named_paths(source)
    if paths is None:
        origin = Origin(f"the {type(source).__name__}", "row")
        return {origin: _columns(origin, data_tables(origin, source))}
    parts: dict[Origin, list[Column]] = {}
    for name, path in paths.items():
        origin, tables = Origin(str(path)), [table.under(name) for table in path_tables(path)]
        parts.setdefault(origin, []).extend(_columns(origin, tables))
    return parts


def _columns(origin: Origin, tables: Sequence[Table]) -> list[Column]:
    require_curve_count(origin, len(tables))
    columns = [column for table in tables for column in table_columns(table)]
    if not columns:
        raise _no_curve(origin)
    return columns


def _no_curve(origin: Origin) -> InputError:
    return InputError(f"{origin} holds no curve: no finite numbers besides steps and times")


def _warn_of_mixed_units(curves: Sequence[Curve]) -> None:
    """The tables call every axis "step"."""
    by_unit = {curve.axis.unit: curve.name for curve in reversed(curves)}
    if len(by_unit) > 1:
        counts = " and ".join(f"{name!r} counts {unit}" for unit, name in by_unit.items())
        warn(f"{counts}, so their steps cannot be compared. Give each curve its steps")


def _warn_of_unnamed_accuracies(curves: Sequence[Curve]) -> None:
    """Searched as a loss, an accuracy would have no phase change, and its rise be a setback."""
    unnamed = [c for c in curves if kind_of(c.name) == LOSS and not names_metric(c.name)]
    if names := [curve.name for curve in unnamed if _rises_like_an_accuracy(curve.values)]:
        warn(
            f"searched as losses, though they rise as an accuracy does: {listed(names)}. "
            "To have a curve's rises found, put 'acc' in its name, as in phases({'acc': values})"
        )


def _rises_like_an_accuracy(values: NDArray[np.float64]) -> bool:
    """Whether it is a share or a percentage that gains most of its range."""
    if len(values) < MIN_POINTS or values.min() < 0 or values.max() > 100:
        return False
    first, *_, last = map(np.mean, np.array_split(values, 10))
    return bool(last - first > np.ptp(values) / 2)


def _curve(column: Column, is_searched: bool) -> Curve:
    """Put one column in step order, without blanks, abandoned branches or non-finite values."""
    name, origin = column.name, column.origin
    logged = ~np.isnan(column.values) & ~np.isnan(column.steps)
    steps, values, guessed = (
        column.steps[logged],
        column.values[logged],
        column.step_guessed[logged],
    )
    if guessed.any():
        warn(
            f"{origin}: {name!r} has no step in {guessed.sum():,} of its {len(steps):,} rows; "
            "placed those between the rows around them"
        )
        # A guess must not displace a point whose step is known, or count as a rewind.
        clashes = np.isin(steps, steps[~guessed]) | pd.Series(steps).duplicated().to_numpy()
        steps, values = steps[~(guessed & clashes)], values[~(guessed & clashes)]
    if np.sign(np.diff(steps)).sum() < 0:  # newest first
        steps, values = steps[::-1], values[::-1]
    fresh = np.ones(len(steps), dtype=bool)
    fresh[1:] = (steps[1:] != steps[:-1]) | (values[1:] != values[:-1])
    steps, values = steps[fresh], values[fresh]

    # A point stands unless a later row goes back to its step or before it.
    stands = np.ones(len(steps), dtype=bool)
    stands[:-1] = steps[:-1] < np.minimum.accumulate(steps[::-1])[::-1][1:]
    rewinds = np.flatnonzero(np.diff(steps) <= 0)
    if len(rewinds):
        left, resumed = steps[rewinds[0]], steps[rewinds[0] + 1]
        what = f"{origin}: {name!r} goes from step {left:.15g} back to {resumed:.15g}"
        advice = f"If these are separate runs, {origin.to_separate_runs}"
        if len(rewinds) >= 5 and stands.mean() < 0.6:
            raise InputError(
                f"{what}, and repeats or rewinds {len(rewinds):,} times in all: too often for a "
                f"resumed run. {advice}; otherwise give each row its own step and sort by it"
            )
        if is_searched:  # a resume would otherwise give a warning for each of hundreds of norms
            warn(f"{what}; kept the later branch and left out {(~stands).sum():,} points. {advice}")
    steps, values = steps[stands], values[stands]

    finite = np.isfinite(values)
    if not finite.all():
        warn(
            f"{origin}: {name!r} is NaN or infinite at {(~finite).sum():,} of {len(steps):,} "
            f"steps, first at step {steps[~finite][0]:.15g}; left those out. "
            "The run may have diverged"
        )
    return Curve(name, steps[finite], values[finite], column.axis, column.run)
