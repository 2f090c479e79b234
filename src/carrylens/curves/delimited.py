"""Read a CSV or TSV file, as people save them, into columns of numbers and columns of text."""

import csv
import re
import warnings
from collections import Counter
from itertools import islice, zip_longest
from typing import TextIO

import pandas as pd

from carrylens.curves.cells import MISSING, NUMBER, parse_column
from carrylens.curves.table import Origin, require_size, warn
from carrylens.errors import InputError

_HEAD_LINES = 200  # the layout is worked out from these; pandas reads the rest
_COMMA_NUMBER = re.compile(r"[-+]?\d*,\d+(e[-+]?\d+)?", re.IGNORECASE)
_THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2},\d{3}")


def delimited_rows(origin: Origin, file: TextIO, if_empty: str = "") -> pd.DataFrame:
    """The rows of a `Table`: those that are not empty, indexed by line number.

    Empty columns are dropped. With `if_empty`, that advice is given about one that has a name.
    """
    try:
        separator, rows = _split(list(islice(file, _HEAD_LINES)))
        start, names = _find_header(origin, rows)
        width = max(map(len, [names, *rows[start:]]))
        breaks = sum(block.count("\n") for block in iter(lambda: file.read(2**20), ""))
        require_size(origin, len(rows) - start + breaks, width)
        decimal = _decimal_mark(rows[start:], separator)
        file.seek(0)
        # Columns that mix numbers and text are sorted out cell by cell below.
        with warnings.catch_warnings(action="ignore", category=pd.errors.DtypeWarning):
            table = pd.read_csv(
                file,
                sep=separator,
                decimal=decimal,
                skiprows=start,
                names=list(range(width)),
                skipinitialspace=True,
                skip_blank_lines=False,
                keep_default_na=False,
                na_values=MISSING,
            )
    except (csv.Error, pd.errors.ParserError) as error:
        cause = str(error).rpartition("C error: ")[2].strip()
        raise InputError(f"{origin} has a stray separator or quote: {cause}") from None

    table.index += start + 1
    for column in range(width):
        table[column] = parse_column(origin, table[column], decimal)
    table = table.dropna(how="all").dropna(how="all", axis="columns")
    if not names:
        return table.set_axis(range(table.shape[1]), axis="columns")
    labels = [(names + [""] * width)[int(column)] for column in table.columns]
    for name in names if if_empty else ():
        if name and name not in labels:
            warn(f"{origin}: {name!r} has no values. {if_empty}")
    if "" in labels[1:]:  # only the first may be unnamed: pandas saves its index so
        line = table.iloc[:, labels.index("", 1)].first_valid_index()
        raise InputError(
            f"{origin.at(line)}: a value has no name above it in the header "
            f"({origin.row} {start}). Name every column; if commas mark decimals, "
            "change them to points"
        )
    repeated = [label for label, count in Counter(labels).items() if count > 1]
    if repeated:
        raise InputError(f"{origin.at(start)}: two columns are named {repeated[0]!r}; rename one")
    return table.set_axis(labels, axis="columns")


def _split(lines: list[str]) -> tuple[str, list[list[str]]]:
    """Split at whichever separator yields most numbers. Commas lose ties: they may be decimal."""
    splits = {}
    for separator in [mark for mark in ";\t" if mark in "".join(lines)] + [","]:
        reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
        splits[separator] = [[cell.strip() for cell in row] for row in reader]

    def numbers(separator: str) -> int:
        cells = [cell for row in splits[separator] if len(row) > 1 for cell in row]
        return sum(bool(NUMBER.fullmatch(cell)) and not cell.endswith(",") for cell in cells)

    best = max(splits, key=numbers)
    return best, splits[best]


def _is_text(cell: str) -> bool:
    return cell not in MISSING and not NUMBER.fullmatch(cell)


def _find_header(origin: Origin, rows: list[list[str]]) -> tuple[int, list[str]]:
    """The number of lines up to and including the header, and its names (none if headerless)."""
    if any("\0" in cell for row in rows for cell in row):
        raise InputError(f"{origin} is not UTF-8 text; save it as CSV in UTF-8")
    require_size(origin, 0, max(map(len, rows), default=0))
    numeric = [
        sum(bool(NUMBER.fullmatch(cell)) for cell in column) >= max(1, sum(map(_is_text, column)))
        for column in zip_longest(*rows[len(rows) // 2 :], fillvalue="")
    ]

    def is_data(row: list[str]) -> bool:
        cells = [cell for cell, is_numeric in zip(row, numeric, strict=False) if is_numeric]
        return any(cells) and not any(map(_is_text, cells))

    first = next((line for line, row in enumerate(rows) if is_data(row)), None)
    if first is None:
        raise InputError(
            f"{origin} has no rows of plain numbers ({origin.row} {len(rows)} holds "
            f"{str(rows[-1] if rows else [])[:80]}). Give each number a cell of its own; "
            "in text, commas, semicolons or tabs separate the cells"
        )
    counted = [str(column) for column in range(len(rows[first]))]
    if first == 0 and rows[0] in (counted, ["", *counted[:-1]]) and "." in str(rows[1:2]):
        first = 1  # pandas heads unnamed columns 0, 1, 2, ...

    def likeness(line: int) -> tuple[int, int, int]:
        """A header names every column, which a title or a note above it seldom does."""
        # The first column does not count, as pandas gives its index no name.
        unnamed = abs(len(rows[first][1:]) - sum(map(bool, rows[line][1:])))
        return -unnamed, sum(map(_is_text, rows[line])), line

    above = [line for line in range(first) if any(rows[line])]
    if not above:
        return first, []
    header = max(above, key=likeness)
    return header + 1, [name.removeprefix("# ") for name in rows[header]]  # as np.savetxt writes


def _decimal_mark(rows: list[list[str]], separator: str) -> str:
    """A comma if some number shows it. "1,500" shows nothing, except between semicolons."""
    commas = [cell for row in rows for cell in row if _COMMA_NUMBER.fullmatch(cell)]
    if separator != ";":
        commas = [cell for cell in commas if not _THOUSANDS.fullmatch(cell)]
    return "," if commas else "."
