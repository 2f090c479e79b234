"""Read JSON, JSON Lines, and a folder with a JSON file for each epoch."""

import io
import json
import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import Any

import pandas as pd

from carrylens.curves.detector.changes import MIN_POINTS
from carrylens.curves.readers.cells import as_name, read_text
from carrylens.curves.readers.columns import is_axis, role
from carrylens.curves.readers.nested import data_table
from carrylens.curves.readers.records import holds_records, longest_list, record_table
from carrylens.curves.readers.table import Origin, require_size, stacked, under, warn
from carrylens.support.errors import InputError

_HEAD_LINES = 100
_NO_STEPS = ["run", "seed", "fold", "trial", "version", "rank"]  # what else files are numbered by
_NUMBERED = re.compile(r"(?P<start>.*?(?P<word>[a-z]*)[ _=-]?)(?P<number>\d+)(?P<end>\D*)", re.I)


def json_table(origin: Origin, text: str) -> pd.DataFrame:
    """JSON and JSON Lines may have each other's extension, so the content decides."""
    if is_json_lines(text):
        return _lines_table(origin, text)
    return data_table(replace(origin, row="row"), _decoded(origin, text))


def epochs_table(folder: Path, files: Sequence[Path]) -> pd.DataFrame:
    """JSON files whose paths differ in one number, as in "epoch_3.json", are a run's records."""
    series: dict[tuple[str, str], dict[int, Path]] = defaultdict(dict)
    for file in files:
        found = _NUMBERED.fullmatch(file.relative_to(folder).as_posix())
        if found and role(found["word"]) not in _NO_STEPS:
            unit = found["word"] if found["word"] and is_axis(found["word"]) else "index"
            series[f"{found['start']}*{found['end']}", unit][int(found["number"])] = file
    runs = {}
    for (pattern, unit), members in series.items():
        numbers = sorted(members)
        saved = [_decoded(Origin(str(members[n])), read_text(members[n])) for n in numbers]
        # Each may be a whole log instead, or a checkpoint's copy of one config.
        are_logs = unit == "index" and max(map(longest_list, saved)) >= MIN_POINTS
        if holds_records(saved) and not are_logs and any(other != saved[0] for other in saved):
            records = [{unit: n, **record} for n, record in zip(numbers, saved, strict=True)]
            origin = Origin(str(folder / pattern), "file")
            runs[as_name(pattern.removesuffix(".json"))] = record_table(origin, records, numbers)
    named = (under(table, name if len(runs) > 1 else "") for name, table in runs.items())
    return stacked(Origin(str(folder)), named)


def _decoded(origin: Origin, text: str) -> Any:
    try:
        return _DECODER.decode(text)
    except json.JSONDecodeError as error:
        raise InputError(
            f"{origin.at(error.lineno)}, column {error.colno}: not valid JSON: {_cause(error)}"
        ) from None
    except (ValueError, RecursionError) as error:
        raise InputError(f"{origin} cannot be read as JSON: {error}") from None


def _cause(error: json.JSONDecodeError) -> str:
    if error.pos >= len(error.doc.rstrip()) or error.msg.startswith("Unterminated"):
        return "it ends too soon, as after a kill"
    if error.msg == "Extra data":
        return "more follows the first value. JSON Lines has one {...} to a line, and no commas"
    return f"{error.msg.lower()}, but found {error.doc[error.pos : error.pos + 20]!r}"


def is_json_lines(text: str) -> bool:
    """Whether several lines, and at least half of them, are whole records by themselves."""
    head = list(islice(filter(str.strip, io.StringIO(text[: 2**24])), _HEAD_LINES))
    return sum(_record(line) is not None for line in head) >= max(2, len(head) / 2)


def _lines_table(origin: Origin, text: str) -> pd.DataFrame:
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
    return data_table(origin, records, numbers)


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
