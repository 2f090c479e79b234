"""Read a table of text, as people save it.

Its first lines settle three things: the separator, the header and the decimal mark. With those,
pandas reads the whole.
"""

import csv
import io
import re
import warnings
from itertools import islice, zip_longest

import pandas as pd

from carrylens.curves.readers.cells import MISSING, NUMBER, parse_column
from carrylens.curves.readers.table import Origin, require_distinct, require_size, warn
from carrylens.curves.readers.wide import from_wide
from carrylens.support.errors import InputError

_HEAD_LINES = 200
_TAIL_LINES = 20  # what a last line is compared with, to tell whether it is whole
_SPACES = r"\s+"  # pandas' name for that separator
_COMMA_NUMBER = re.compile(r"[-+]?\d*,\d+(e[-+]?\d+)?", re.IGNORECASE)
_THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2},\d{3}")
_RULE = re.compile(r"^ *[-=]{3}[-= ]*$", re.MULTILINE)  # the line that is drawn under a header
_PRINTED_VALUE = re.compile(r"(?i)(loss|acc|cost|mse)\w{0,40}['\"]?( *[:=]\s*| +)['\"]?[-+]?\.?\d")


def text_table(origin: Origin, text: str) -> pd.DataFrame:
    """Lines such as "loss: 2.3" make it a free-text log, unless it is a table with a header."""
    printed = [line for line in text[: 2**18].splitlines() if _PRINTED_VALUE.search(line)]
    is_printed = len(printed) >= 3
    try:
        rows = delimited_rows(origin, text)
    except InputError:
        if not is_printed:
            raise
        rows = pd.DataFrame()
    has_header = not rows.empty and isinstance(rows.columns[0], str)
    if has_header or not is_printed:
        return from_wide(origin, rows)
    raise InputError(
        f"{origin} is a free-text log, with lines such as {printed[0].strip()[:80]!r}, and its "
        "numbers could be misread. Have the training loop write a JSON record to each line:\n"
        '  print(json.dumps({"step": step, "loss": loss.item()}), file=log)\n'
        "Or pick the numbers out of this log with a pattern that fits its lines:\n"
        '  found = re.findall(r"step (\\d+).*?loss ([-+.\\de]+)", log_text)\n'
        '  carrylens.phases(pd.DataFrame(found, columns=["step", "loss"]))'
    )


def delimited_rows(origin: Origin, text: str) -> pd.DataFrame:
    """The wide table, indexed by line number, without blank rows or unnamed blank columns."""
    if "\0" in text:  # pandas would end a cell there, without a word
        raise InputError(f"{origin} holds zero bytes, as after a crash; delete those lines")
    text = _RULE.sub("", text[: 2**16]) + text[2**16 :]
    head = list(islice(io.StringIO(text[: 2**24].rstrip("\n")), _HEAD_LINES))
    try:
        separator = _separator(head[len(head) // 2 :])
        cells = _cells(head, separator)
        start, names = _header(origin, cells)
        width = max(map(len, cells[start:]))
        if separator == _SPACES and names:
            names = _spaced_names(head[start - 1], width)
        width, decimal = max(width, len(names)), _decimal_mark(cells[start:], separator)
        require_size(origin, text.count("\n") - start, width)
        # Columns that mix numbers and text are sorted out cell by cell below.
        with warnings.catch_warnings(action="ignore", category=pd.errors.DtypeWarning):
            rows = pd.read_csv(
                io.BytesIO(_without_cut_line(origin, text, separator, start).encode()),
                sep=separator,
                decimal=decimal,
                skiprows=start,
                names=list(range(width)),
                skipinitialspace=True,
                skip_blank_lines=False,
                keep_default_na=False,
                na_values=[""] if separator == _SPACES else MISSING,
            )
    except (csv.Error, pd.errors.ParserError) as error:
        cause = str(error).rpartition("C error: ")[2].strip()
        raise InputError(f"{origin} has a stray separator or quote: {cause}") from None
    rows = rows.set_axis(rows.index + start + 1).dropna(how="all")
    if names:  # a resumed run may write its header again
        named = rows.select_dtypes(exclude="number").isin(names).sum(axis="columns")
        rows = rows[named < sum(map(bool, names))]
    if separator == _SPACES and (is_short := rows.isna().any(axis="columns")).any():
        raise InputError(
            f"{origin.at(is_short.idxmax())} has fewer than {width} cells, and spaces do not show "
            "which are blank. Write NA in those, and keep spaces out of names"
        )
    rows = pd.DataFrame({n: parse_column(origin, rows[n], decimal) for n in range(width)})
    return _named(origin, rows.dropna(how="all"), names, start)


def _named(origin: Origin, rows: pd.DataFrame, names: list[str], line: int) -> pd.DataFrame:
    """`line` is that of the header."""
    header = dict(zip_longest(rows.columns, names, fillvalue=""))
    rows = rows[[number for number in header if header[number] or rows[number].count()]]
    if not names:
        return rows.set_axis(range(rows.shape[1]), axis="columns")
    for number in rows.columns[1:]:  # the first may be unnamed: pandas saves its index so
        if not header[number]:
            raise InputError(
                f"{origin.at(rows[number].first_valid_index())}: a value has no name above it in "
                f"the header ({origin.row} {line}). Name every column; if commas mark decimals, "
                "change them to points"
            )
    rows = rows.rename(columns=header)
    require_distinct(origin.at(line), "columns", rows.columns)
    return rows


def _cells(lines: list[str], separator: str) -> list[list[str]]:
    if separator == _SPACES:
        return [line.removeprefix("#").split() for line in lines]
    rows = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    return [[cell.strip() for cell in row] for row in rows]


def _separator(lines: list[str]) -> str:
    """Whichever yields most numbers. A comma may be decimal, and so wins no tie but with spaces."""
    text = "\n".join(lines)
    marks = [mark for mark in ";\t" if mark in text] + [","]
    words = text.split()
    is_prose = sum(map(_is_text, words)) >= len(words) / 2 or _PRINTED_VALUE.search(text)
    only_decimal_commas = all(_COMMA_NUMBER.fullmatch(word) for word in words if "," in word)
    if marks == [","] and only_decimal_commas and not is_prose:
        marks.append(_SPACES)

    def numbers(separator: str) -> int:
        cells = [cell for row in _cells(lines, separator) if len(row) > 1 for cell in row]
        return sum(bool(NUMBER.fullmatch(cell)) and not cell.endswith(",") for cell in cells)

    return max(marks, key=numbers)


def _spaced_names(header: str, width: int) -> list[str]:
    """Names such as "val loss" need wider gaps between them. Pandas gives its index no name."""
    for gap in (r"\s+", r"\s{2,}"):
        names = re.split(gap, header.removeprefix("#").strip())
        if len(names) == width:
            return names
    names = header.removeprefix("#").split()
    return ["", *names] if header.startswith(" ") and len(names) == width - 1 else names


def _is_text(cell: str) -> bool:
    return cell not in MISSING and not NUMBER.fullmatch(cell)


def _header(origin: Origin, rows: list[list[str]]) -> tuple[int, list[str]]:
    """The number of lines up to and including the header, and its names (none if headerless)."""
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
            "in text, commas, semicolons, tabs or spaces separate the cells"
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
    return "," if any(separator == ";" or not _THOUSANDS.fullmatch(c) for c in commas) else "."


def _without_cut_line(origin: Origin, text: str, separator: str, header_lines: int) -> str:
    """A kill can cut "1.25e-05" to "1.2". The line then has no end, and is shorter than others."""
    line = text.count("\n") + 1
    tail = text.rsplit("\n", _TAIL_LINES + 1)[1:][header_lines - line :]
    rows = [row for row in _cells(tail, separator) if any(row)]
    if len(rows) <= 5 or not tail[-1].strip():  # too few to compare with, or the line has its end
        return text
    *above, last = rows
    ends = [row[-1] for row in above if len(row) == len(last) and NUMBER.fullmatch(row[-1])]
    lacks_digits = re.search(r"\d", last[-1]) and len(last[-1]) < min(map(len, ends), default=0)
    if not lacks_digits and len(last) >= min(map(len, above)):
        return text
    warn(
        f"{origin}: left out line {line}, which seems cut off, as after a kill. "
        "If it is whole, end it with a line break"
    )
    return text.rpartition("\n")[0]
