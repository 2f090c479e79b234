"""Read an Excel workbook. Each sheet is written as CSV, and read as that file would be."""

import csv
import io
import warnings
import zipfile
from pathlib import Path
from typing import Any

import pandas as pd

from carrylens.curves.readers.columns import is_axis
from carrylens.curves.readers.delimited import delimited_rows
from carrylens.curves.readers.table import Origin, require_size, stacked, under_key, warn
from carrylens.curves.readers.wide import from_wide
from carrylens.support.errors import InputError

MAX_UNPACKED = 32 * 2**20  # about 700,000 cells, which take about 15 seconds


def workbook_table(path: Path) -> pd.DataFrame:
    """The curves on its sheets. Beside those, other sheets are left out with a warning."""
    sheets = [sheet for sheet in _open(path).worksheets if not _is_empty(sheet)]
    wide, refusals = {}, []
    for sheet in sheets:
        origin = Origin(f"{path}, sheet {sheet.title!r}", "row")
        try:
            wide[sheet.title] = origin, _sheet_rows(origin, sheet, len(sheets) == 1)
        except InputError as error:
            refusals.append(str(error))
    if not wide:
        raise InputError("\n".join(refusals[:5]) or f"{path} has only empty sheets")
    for refusal in refusals:
        warn(f"left out a sheet: {refusal}")
    if len(wide) == 1:
        return from_wide(*wide.popitem()[1])
    tables = (under_key(from_wide(*sheet), title.strip()) for title, sheet in wide.items())
    return stacked(Origin(str(path)), tables)


def _open(path: Path) -> Any:
    import openpyxl  # here, so that other formats do not wait for it

    try:
        with zipfile.ZipFile(path) as archive:
            size = sum(part.file_size for part in archive.infolist() if ".xml" in part.filename)
        if size <= MAX_UNPACKED:
            # It warns of styles and extensions that it cannot keep, which hold no numbers.
            with warnings.catch_warnings(action="ignore"), path.open("rb") as file:
                return openpyxl.load_workbook(file, data_only=True, keep_links=False)
    except Exception as error:  # a damaged workbook raises almost anything
        raise InputError(
            f"{path} is damaged, has a password, or is no Excel workbook; save it again as .xlsx"
        ) from error
    raise InputError(
        f"{path} unpacks to {size >> 20:,} MiB; the limit is {MAX_UNPACKED >> 20} MiB. "
        "Save the sheet as CSV"
    )


def _is_empty(sheet: Any) -> bool:
    return sheet.dimensions == "A1:A1" and sheet["A1"].value is None


def _sheet_rows(origin: Origin, sheet: Any, is_alone: bool) -> pd.DataFrame:
    require_size(origin, sheet.max_row, sheet.max_column)
    cells = [list(map(_text, row)) for row in sheet.iter_rows(values_only=True)]
    # A cell that is merged downwards, as pandas does to a run's name, holds in each of its rows.
    for merged in sheet.merged_cells.ranges:
        top, column = merged.min_row - 1, merged.min_col - 1
        for row in cells[top + 1 : merged.max_row]:
            row[column] = cells[top][column]
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows(cells)
    rows = delimited_rows(origin, text.getvalue())
    for name in rows.columns[rows.count() == 0]:
        warn(f"{origin}: {name!r} has no values. If it has formulas, save it in Excel first")
    has_text = any(dtype.kind != "f" for dtype in rows.dtypes)
    if not is_alone and has_text and not any(map(is_axis, rows.columns)):
        raise InputError(f"{origin} has text and no step column, as a list of settings does")
    return rows


def _text(cell: object) -> str:
    """On one line, so that the CSV's lines are the sheet's rows."""
    return "" if cell is None else " ".join(str(cell).splitlines())
