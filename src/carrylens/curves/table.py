"""The table that every reader gives. From there, all formats take one path to their curves."""

import warnings
from dataclasses import dataclass, replace

import pandas as pd

from carrylens.errors import InputError, InputWarning
from carrylens.text import printable

MAX_BYTES = 200 * 2**20
MAX_ROWS = 2_000_000
MAX_COLUMNS = 1_000
MAX_CELLS = 10_000_000
MAX_LISTED = 2_000  # curves, with those of kind other, such as a norm for each weight


@dataclass(frozen=True)
class Origin:
    """Where a table came from, in the words of a message."""

    name: str  # such as "runs.xlsx, sheet 'a'"
    row: str = "line"  # what its rows are called
    to_separate_runs: str = "tell them apart in a column named 'run'"

    def __str__(self) -> str:
        return printable(self.name)

    def at(self, row: object) -> str:
        return f"{self}, {self.row} {row}"

    def within(self, part: str) -> "Origin":
        return replace(self, name=f"{self.name}, {part}")


@dataclass(frozen=True, eq=False)
class Table:
    """Columns of floats or of text, indexed by the numbers that messages give the rows.

    Columns are labelled by strings, or by integers if there is no header.
    In a column of floats, NaN is a blank cell and infinity is a logged "nan" or "inf".
    """

    origin: Origin
    rows: pd.DataFrame
    run: str = ""  # the file, folder, sheet or key that sets its curves apart from others
    steps_may_be_blank: bool = False

    def under(self, run: str) -> "Table":
        """The same table, with one more name in front of its curves' names."""
        return replace(self, run=joined(run, self.run))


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


def require_curve_count(origin: Origin, count: int) -> None:
    if count > MAX_LISTED:
        raise InputError(f"{origin} holds {count:,} curves; keep at most {MAX_LISTED:,}")


def warn(message: str) -> None:
    warnings.warn(message, InputWarning, stacklevel=2)
