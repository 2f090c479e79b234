"""Read JSON and JSON Lines. Either may have the other's extension, so the content decides."""

import io
import json
from dataclasses import replace
from itertools import islice
from typing import Any

from carrylens.curves.nested import data_tables
from carrylens.curves.table import Origin, Table, require_size, warn
from carrylens.errors import InputError

_HEAD_LINES = 100


def json_tables(origin: Origin, text: str) -> list[Table]:
    if is_json_lines(text):
        return _line_tables(origin, text)
    try:
        document = _DECODER.decode(text)
    except json.JSONDecodeError as error:
        raise InputError(
            f"{origin.at(error.lineno)}, column {error.colno}: not valid JSON: {_cause(error)}"
        ) from None
    except (ValueError, RecursionError) as error:
        raise InputError(f"{origin} cannot be read as JSON: {error}") from None
    return data_tables(replace(origin, row="row"), document)


def _cause(error: json.JSONDecodeError) -> str:
    if error.pos >= len(error.doc.rstrip()) or error.msg.startswith("Unterminated"):
        return "it ends too soon, as after a kill"
    if error.msg == "Extra data":
        return "more follows the first value. JSON Lines has one {...} to a line, and no commas"
    return f"{error.msg.lower()}, but found {error.doc[error.pos : error.pos + 20]!r}"


def is_json_lines(text: str) -> bool:
    """Whether there are several lines, of which at least half are whole records by themselves."""
    head = list(islice(filter(str.strip, io.StringIO(text[: 2**24])), _HEAD_LINES))
    return len(head) > 1 and sum(_record(line) is not None for line in head) >= len(head) / 2


def _line_tables(origin: Origin, text: str) -> list[Table]:
    require_size(origin, text.count("\n"), 1)
    records, numbers, broken = [], [], []
    for number, line in enumerate(text.split("\n"), start=1):
        if (record := _record(line)) is not None:
            records.append(record)
            numbers.append(number)
        elif line.strip():
            broken.append(number)
    if broken:
        others = f" and {len(broken) - 1:,} more" if len(broken) > 1 else ""
        warn(
            f"{origin}: left out line {broken[0]}{others}: not a whole JSON record, as after a "
            "kill, or one that gives a key twice"
        )
    return data_tables(origin, records, numbers)


def _record(line: str) -> dict[str, Any] | None:
    try:
        value = _DECODER.decode(line)
    except (ValueError, RecursionError):
        return None
    return value if isinstance(value, dict) else None


def _as_dict(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    """Python would keep the last of two values for one key, without a word."""
    record = dict(pairs)
    if len(record) < len(pairs):
        for key, value in pairs:
            if value is not record[key] and value != record[key]:
                raise ValueError(f"the key {key!r} is given twice, with different values")
    return record


_DECODER = json.JSONDecoder(object_pairs_hook=_as_dict)
