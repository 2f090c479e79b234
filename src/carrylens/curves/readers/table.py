"""The long table that every format is turned into. It has a row for each logged value.

    source  where the value was found, as an `Origin`
    run     the file, folder, sheet or key that the curve's name starts with, or ""
    curve   the curve's whole name, such as "base - loss"
    axis    what its steps count, as an `Axis`
    step
    value   infinite where a NaN or an infinity was logged; a blank has no row
    placed  whether the step was blank, and is taken from the rows around it

A curve's rows are in the order of logging. The first four columns are categorical, so that millions
of rows share one copy of each name.
"""

import warnings
from collections import Counter
from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass, replace
from functools import cache

import numpy as np
import pandas as pd
from pandas.api.types import union_categoricals

from carrylens.curves.names import names_metric
from carrylens.support.errors import InputError, InputWarning
from carrylens.support.text import printable

MAX_BYTES = 200 * 2**20
MAX_ROWS = 2_000_000
MAX_COLUMNS = 1_000
MAX_CELLS = 10_000_000
MAX_LISTED = 2_000  # curves, with those of kind other, such as a norm for each weight


@dataclass(frozen=True)
class Origin:
    """Where numbers came from, in the words of a message."""

    name: str  # such as "runs.xlsx, sheet 'a'"
    row: str = "line"  # what its rows are called

    def __str__(self) -> str:
        return printable(self.name)

    def at(self, row: object) -> str:
        return f"{self}, {self.row} {row}"

    def within(self, part: str) -> "Origin":
        return replace(self, name=f"{self.name}, {part}")


@dataclass(frozen=True)
class Axis:
    """What a curve's steps count."""

    unit: str = "steps"  # or "epochs", or "rows" where there is no column of either
    rows: int = 0  # how many, if it counts rows

    def fits(self, other: "Axis") -> bool:
        """Lists that grew side by side can differ by the one entry that a kill cut off."""
        return self.unit == other.unit and abs(self.rows - other.rows) <= 1


def long_table(origin: Origin, axis: Axis, steps: pd.Series, values: pd.DataFrame) -> pd.DataFrame:
    """The long table of curves that share their steps. `values` has a column for each."""
    values = values.dropna(how="all", axis="columns")
    cells = values.to_numpy(float).T  # [curve, row]
    curves, rows = np.nonzero(~np.isnan(cells))
    first = np.zeros(len(rows), dtype=np.int8)
    columns = {
        "source": _categorical(first, [origin]),
        "run": _categorical(first, [""]),
        "curve": _categorical(curves, values.columns),
        "axis": _categorical(first, [axis]),
        "step": steps.interpolate(limit_direction="both").to_numpy(float)[rows],
        "value": cells[curves, rows],
        "placed": steps.isna().to_numpy()[rows],
    }
    return pd.DataFrame(columns, copy=False)


def _categorical(codes: object, categories: Iterable[object]) -> pd.Categorical:
    return pd.Categorical.from_codes(np.asarray(codes), pd.Index(list(categories), dtype=object))


@cache
def empty_table() -> pd.DataFrame:
    return long_table(Origin(""), Axis(), pd.Series(dtype=float), pd.DataFrame())


def curve_names(table: pd.DataFrame) -> list[str]:
    return list(table["curve"].cat.categories)


def stacked(origin: Origin, tables: Iterable[pd.DataFrame]) -> pd.DataFrame:
    """One long table from several, which may not share a curve."""
    parts, names = [], []
    for table in tables:
        names += curve_names(table)
        if len(names) > MAX_LISTED:
            raise InputError(f"{origin} holds over {MAX_LISTED:,} curves, which is the limit")
        if not table.empty:
            parts.append(table)
    require_distinct(origin, "curves", names)
    if len(parts) < 2:
        return parts[0] if parts else empty_table()
    columns = {}
    for name, dtype in parts[0].dtypes.items():
        pieces = [part[name] for part in parts]
        is_shared = isinstance(dtype, pd.CategoricalDtype)
        columns[name] = union_categoricals(pieces) if is_shared else np.concatenate(pieces)
    return pd.DataFrame(columns, copy=False)


def under(table: pd.DataFrame, run: str) -> pd.DataFrame:
    """The same table, with one more name in front of its curves' names."""
    table = _renamed(table, "run", lambda name: joined(run, name))
    return _renamed(table, "curve", lambda name: joined(run, name))


def under_key(table: pd.DataFrame, key: str) -> pd.DataFrame:
    """Mostly a key is a run. In {"acc": {"train": ...}} it is the metric, as in "acc/train"."""
    ends = {name.rpartition(" - ")[2] for name in curve_names(table)}
    if not names_metric(key) or any(map(names_metric, ends)):
        return under(table, key)
    says_nothing = len(ends) == 1 and min(ends).lower() in ("value", "values")

    def with_metric(name: str) -> str:
        run, _, end = name.rpartition(" - ")
        return joined(run, key if says_nothing else f"{key}/{end}")

    return _renamed(table, "curve", with_metric)


def _renamed(table: pd.DataFrame, column: str, rename: Callable[[str], str]) -> pd.DataFrame:
    old = table[column].cat
    return table.assign(**{column: _categorical(old.codes, map(rename, old.categories))})


def joined(*names: str) -> str:
    """A name such as "run - loss", as Weights & Biases writes it."""
    return " - ".join(name for name in names if name)


def require_size(origin: Origin, rows: int, columns: int) -> None:
    """Refuse a table that would take too long or too much memory."""
    if rows > MAX_ROWS or columns > MAX_COLUMNS or rows * columns > MAX_CELLS:
        raise InputError(
            f"{origin} has {rows:,} rows (steps) of {columns:,} columns; the limits are "
            f"{MAX_ROWS:,} rows, {MAX_COLUMNS:,} columns and {MAX_CELLS:,} cells"
        )


def require_bytes(what: str, size: int, limit: int) -> None:
    if size > limit:
        raise InputError(f"{what} {size >> 20:,} MiB; the limit is {limit >> 20:,} MiB")


def require_distinct(where: Origin | str, things: str, names: Iterable[Hashable]) -> None:
    for name, count in Counter(names).items():
        if count > 1:
            raise InputError(f"{where}: two {things} are named {name!r}; rename one")


def warn(message: str) -> None:
    warnings.warn(message, InputWarning, stacklevel=2)
