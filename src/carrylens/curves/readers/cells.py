"""Cells of text, or of Python objects, as a column of numbers or a column of text."""

import math
import re
from collections.abc import Iterable, Sequence
from decimal import Decimal
from numbers import Real
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from carrylens.curves.readers.table import Origin
from carrylens.support.errors import InputError

MISSING = ["", "NA", "N/A", "n/a", "#N/A", "null", "NULL", "None", "-"]
NUMBER = re.compile(r"[-+]?([.,]?\d[\d.,]*(e[-+]?\d+)?|nan|inf|infinity)", re.IGNORECASE)


def read_text(path: Path) -> str:
    not_utf8 = InputError(f"{Origin(str(path))} is not UTF-8 text; save it in UTF-8")
    try:
        text = path.read_text("utf-8-sig")
    except UnicodeDecodeError:
        raise not_utf8 from None
    if "\0" in text[:2]:  # UTF-16 without a byte-order mark passes for UTF-8
        raise not_utf8
    return text


def parse_column(origin: Origin, column: pd.Series, decimal: str = ".") -> pd.Series:
    """Floats if the column is mostly numbers, else text. A stray word among numbers is an error."""
    if column.dtype.kind in "fiu":
        return column.astype(float)
    is_word = column.map(type).isin([str, bool]).to_numpy()
    numbers = column.mask(is_word).to_numpy(float, na_value=np.nan, copy=True)
    codes, distinct = pd.factorize(column[is_word])  # a million "nan" cells are parsed once
    words = pd.Series(distinct.astype(str)).str.strip()
    plain = words.str.replace(".", "?").str.replace(",", ".") if decimal == "," else words
    parsed = pd.to_numeric(plain, errors="coerce").astype(float)
    parsed[words.str.fullmatch(r"[-+]?nan", case=False)] = np.inf
    numbers[is_word] = parsed.to_numpy()[codes]
    bad = column[is_word][(parsed.isna() & ~words.isin(MISSING)).to_numpy()[codes]]
    if bad.empty:
        return pd.Series(numbers, column.index)
    cell = str(bad.iloc[0]).strip()
    if len(bad) > (~np.isnan(numbers)).sum() and not NUMBER.fullmatch(cell):
        text = column.dropna().astype(str).str.strip()
        return text[~text.isin(MISSING)].reindex(column.index)
    raise InputError(
        f"{origin.at(bad.index[0])}: cannot read {cell[:40]!r} as a number. Write it like "
        f"1234{decimal}5, without units or thousands separators, or leave the cell blank"
    )


def parse_objects(origin: Origin, values: Iterable[object]) -> pd.Series:
    """As `parse_column`, for Python's values. None is a blank, but a NaN was logged."""
    return parse_column(origin, pd.Series([as_cell(value) for value in values]))


def as_cell(value: Any) -> float | str:
    """A number or some text, with NaN for a blank and infinity for a logged NaN."""
    if type(value) is float:  # by far the most common, so first
        return math.inf if math.isnan(value) else value
    if value is None or value is pd.NA:
        return math.nan
    if getattr(value, "shape", None) in ((), (1,)):  # a NumPy number, or a tensor of one
        value = value.item()
    if isinstance(value, bool) or not isinstance(value, Real | Decimal):
        return as_name(value)
    try:
        return as_cell(float(value))
    except OverflowError:  # Python's integers have no limit
        return math.inf


def as_name(value: object) -> str:
    """Text that pandas can hold. JSON and file names can hold half a character, which it cannot."""
    return str(value).strip().encode(errors="backslashreplace").decode()


def is_whole(column: pd.Series) -> bool:
    return column.dtype == float and column.round().equals(column)


def is_list(value: object) -> bool:
    """A list, a tuple, or an array or a tensor with at least one axis."""
    if isinstance(value, str | bytes):
        return False
    return isinstance(value, Sequence) or len(getattr(value, "shape", ())) > 0
