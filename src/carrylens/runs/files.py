"""Reading and writing files so that a kill, a full disk or a second process loses nothing."""

import io
import json
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import pandas as pd
from filelock import FileLock, Timeout

from carrylens.errors import InputError

LOCK = ".lock"
_PARTIAL = ".partial"
# pandas 3.1 reads floats exactly and warns about this option. Earlier versions need it.
_EXACT_FLOATS: dict[str, Any] = {}
if tuple(map(int, pd.__version__.split(".")[:2])) < (3, 1):
    _EXACT_FLOATS["float_precision"] = "round_trip"
_FORMULA = tuple("=+-@\t\r")
_TEXT_COLUMNS = dict.fromkeys(["answer", "expected"], str)  # digits whose leading zeros matter


def require_file(path: Path, max_bytes: int) -> None:
    """Refuse a file that is missing, empty or too large, before any of it is read."""
    if not path.is_file():
        raise InputError(f"{path} is a folder" if path.is_dir() else f"{path} does not exist")
    size = path.stat().st_size
    if size == 0:
        raise InputError(f"{path} is empty")
    if size > max_bytes:
        raise InputError(f"{path} is {size >> 20:,} MiB; the limit is {max_bytes >> 20:,} MiB")


def write_atomic(path: Path, content: bytes | str) -> None:
    """Afterwards `path` holds either its old content or all of the new."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(path.name + _PARTIAL)
    try:
        with partial.open("wb") as file:
            file.write(content.encode() if isinstance(content, str) else content)
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def write_json(path: Path, document: object) -> None:
    write_atomic(path, json.dumps(document, indent=1, allow_nan=False) + "\n")


def read_json(path: Path, newest_format: int) -> dict[str, Any]:
    """Read one of our own JSON files, each of which states its format version."""
    try:
        document: dict[str, Any] = json.loads(path.read_bytes())
        version = int(document["format"])
    except (ValueError, KeyError, TypeError) as error:
        raise InputError(f"{path} is truncated or damaged: {error}") from error
    if version > newest_format:
        raise InputError(
            f"{path} has format {version}, and this carrylens reads up to format "
            f"{newest_format}. Upgrade carrylens."
        )
    return document


def as_text(table: pd.DataFrame) -> pd.DataFrame:
    """Mark text that a spreadsheet would run as a formula, for tables that hold users' names."""
    return table.map(lambda c: f"'{c}" if isinstance(c, str) and c.startswith(_FORMULA) else c)


def write_table(path: Path, table: pd.DataFrame) -> None:
    write_atomic(path, table.to_csv(index=False, lineterminator="\n"))


def read_table(path: Path) -> pd.DataFrame:
    try:
        content = path.read_bytes()
        if not content.endswith(b"\n"):  # a number that is cut short is still a number
            raise ValueError("its last line is unfinished")
        return pd.DataFrame(pd.read_csv(io.BytesIO(content), dtype=_TEXT_COLUMNS, **_EXACT_FLOATS))
    except FileNotFoundError:
        raise InputError(f"{path} is missing") from None
    except ValueError as error:
        raise InputError(f"{path} is truncated or damaged: {error}") from error


@contextmanager
def owning(folder: Path, marker: str) -> Iterator[None]:
    """Be the only writer of a folder that is new, empty or already ours (it holds `marker`)."""
    if folder.is_file():
        raise InputError(f"{folder} is a file; choose a folder")
    if not (folder / marker).exists() and folder.exists():
        names = sorted(p.name for p in folder.iterdir() if not p.name.startswith("."))
        if names := [name for name in names if not name.endswith(_PARTIAL)]:
            raise InputError(
                f"{folder} already holds other files ({', '.join(names[:3])}) and no {marker}; "
                "choose a new or empty folder"
            )
    folder.mkdir(parents=True, exist_ok=True)
    try:
        held = FileLock(folder / LOCK).acquire(timeout=0)
    except Timeout:
        raise InputError(f"another carrylens process is writing to {folder}") from None
    with held:
        for remains in folder.glob(f"*{_PARTIAL}"):  # of a write that was killed
            remains.unlink()
        yield
