"""Choose the reader for a file or a folder."""

import re
from pathlib import Path
from typing import TextIO

import numpy as np

from carrylens.curves.arrays import array_rows
from carrylens.curves.delimited import delimited_rows
from carrylens.curves.events import event_files, event_tables, is_event_file
from carrylens.curves.json_files import is_json_lines, json_tables
from carrylens.curves.table import MAX_BYTES, Origin, Table
from carrylens.curves.workbooks import workbook_tables
from carrylens.errors import InputError
from carrylens.files import require_file

_DELIMITED = (".csv", ".tsv")
_JSON = (".json", ".jsonl", ".ndjson")
_LOGS = (".txt", ".log", ".out")  # a table, JSON Lines, or whatever a program printed
_SUFFIXES = (*_DELIMITED, *_JSON, *_LOGS, ".xlsx", ".npy", ".pth", ".pt")

_HEAD = 2**18  # characters, from which the kind of text is told
_PRINTED_VALUE = re.compile(
    r"(loss|acc)\w{0,40}['\"]?( *[:=]\s*| +)['\"]?[-+]?\.?\d", re.IGNORECASE
)


def is_run(path: Path) -> bool:
    """Whether it is one of our own runs. `runs/` knows this too, but imports PyTorch."""
    return (path / "run.json").is_file()


def path_tables(path: Path) -> list[Table]:
    try:
        return _folder_tables(path) if path.is_dir() else _file_tables(path)
    except OSError as error:
        raise InputError(f"{path} cannot be read: {error.strerror}") from error


def _file_tables(path: Path) -> list[Table]:
    require_file(path, MAX_BYTES)
    suffix = path.suffix.lower()
    if suffix in _DELIMITED + _JSON + _LOGS:
        return _text_tables(path, suffix)
    if suffix == ".xlsx":
        return workbook_tables(path)
    if suffix == ".npy":
        return [_npy_table(path)]
    if suffix in (".pth", ".pt"):
        from carrylens.curves.torch_curves import torch_tables

        return torch_tables(path)
    if is_event_file(path):
        return event_tables(path, [path])
    raise InputError(
        f"{path}: curves are read from {', '.join(_SUFFIXES)} and TensorBoard's event files. "
        "Save it as one of those"
    )


def _text_tables(path: Path, suffix: str) -> list[Table]:
    origin = Origin(str(path))
    not_utf8 = f"{origin} is not UTF-8 text; save it in UTF-8"
    try:
        with path.open(encoding="utf-8-sig") as file:
            head = file.read(_HEAD)
            if "\0" in head[:100]:  # UTF-16 without a byte-order mark passes for UTF-8
                raise InputError(not_utf8)
            if suffix in _JSON or (suffix in _LOGS and is_json_lines(head)):
                return json_tables(origin, head + file.read())
            file.seek(0)
            return [_delimited_table(origin, file, head)]
    except UnicodeDecodeError:
        raise InputError(not_utf8) from None


def _delimited_table(origin: Origin, file: TextIO, head: str) -> Table:
    """Lines such as "loss: 2.3" make it a free-text log, unless it is a table with a header."""
    printed = [line for line in head.splitlines() if _PRINTED_VALUE.search(line)]
    is_printed = len(printed) >= 3
    try:
        rows = delimited_rows(origin, file)
    except InputError:
        if is_printed:
            raise _free_text(origin, printed[0]) from None
        raise
    if is_printed and (rows.empty or not isinstance(rows.columns[0], str)):
        raise _free_text(origin, printed[0])
    return Table(origin, rows)


def _free_text(origin: Origin, example: str) -> InputError:
    return InputError(
        f"{origin} is a free-text log, with lines such as {example.strip()[:80]!r}, and its "
        "numbers could be misread. Have the training loop write a JSON record to each line:\n"
        '  print(json.dumps({"step": step, "loss": loss.item()}), file=log)\n'
        "Or pick the numbers out of this log with a pattern that fits its lines:\n"
        '  found = re.findall(r"step (\\d+).*?loss ([-+.\\de]+)", log_text)\n'
        '  carrylens.phases(pd.DataFrame(found, columns=["step", "loss"]))'
    )


def _npy_table(path: Path) -> Table:
    try:
        array = np.lib.format.open_memmap(path, mode="r")  # never unpickles; reads only on demand
    except Exception as error:  # a damaged header raises almost anything
        raise InputError(f"{path} is damaged, or not an array of numbers from np.save") from error
    origin = Origin(str(path), "row")
    return Table(origin, array_rows(origin, array))


def _folder_tables(folder: Path) -> list[Table]:
    if is_run(folder):
        raise InputError(
            f"{folder} is a run, and runs are read one at a time. To compare several, give the "
            f"losses of each, such as {folder / 'train.csv'}"
        )
    files = event_files(folder)
    if not files:
        raise InputError(
            f"{folder} is not a run, and holds no TensorBoard event files{_what_to_give(folder)}"
        )
    size = sum(file.stat().st_size for file in files)
    if size > MAX_BYTES:
        raise InputError(
            f"{folder} holds {size >> 20:,} MiB of event files; the limit is {MAX_BYTES >> 20} MiB"
        )
    return event_tables(folder, files)


def _what_to_give(folder: Path) -> str:
    if any(map(is_run, folder.glob("runs/*"))):
        return f": a study keeps its runs in {folder / 'runs'}"
    states = [*folder.glob("trainer_state.json"), *folder.glob("*/trainer_state.json")]
    tables = [path for path in folder.iterdir() if path.suffix.lower() in _DELIMITED + _JSON]
    if not states + tables:
        return ""
    newest = max(states or tables, key=lambda path: path.stat().st_mtime)
    return f". Name the files to read, such as {Origin(str(newest))}"
