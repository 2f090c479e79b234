"""Reading and writing files so that a kill, a full disk or a second process loses nothing."""

import errno
import io
import json
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TypeVar

import pandas as pd
from filelock import FileLock, Timeout
from pydantic import BaseModel, ValidationError

from carrylens.errors import DamagedError, InputError

LOCK = ".lock"
_PARTIAL = ".partial"
# pandas 3.1 reads floats exactly and warns about this option. Earlier versions need it.
_EXACT_FLOATS: dict[str, Any] = {}
if tuple(map(int, pd.__version__.split(".")[:2])) < (3, 1):
    _EXACT_FLOATS["float_precision"] = "round_trip"
_FORMULA = tuple("=+-@\t\r")
_TEXT_COLUMNS = dict.fromkeys(["answer", "expected"], str)  # digits whose leading zeros matter
_NO_ROOM = {
    errno.ENOSPC: "free some space",
    errno.EDQUOT: "free some of your disk quota",
    errno.EFBIG: "raise the limit on a file's size (ulimit -f), or use another disk",
}


class Document(BaseModel):
    """One of our own JSON files. A subclass lists its keys; any others are ignored."""

    format: int


SomeDocument = TypeVar("SomeDocument", bound=Document)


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
    except OSError as error:
        if error.errno is None or error.filename:
            raise
        # An error in the middle of a write does not say which file it is about.
        cause = f"cannot write {path}: {error.strerror}"
        if error.errno in _NO_ROOM:
            cause += f"; {_NO_ROOM[error.errno]}, and repeat the command"
        raise OSError(error.errno, cause) from error
    finally:
        partial.unlink(missing_ok=True)


def write_json(path: Path, document: object) -> None:
    write_atomic(path, json.dumps(document, indent=1, allow_nan=False) + "\n")


def read_json(path: Path, newest_format: int, kind: type[SomeDocument]) -> SomeDocument:
    content = read_stored(path)
    version = _validated(path, content, Document).format
    if version > newest_format:
        raise InputError(
            f"{path} has format {version}, and this carrylens reads up to format "
            f"{newest_format}. Upgrade carrylens."
        )
    return _validated(path, content, kind)


def _validated(path: Path, content: bytes, kind: type[SomeDocument]) -> SomeDocument:
    try:
        return kind.model_validate(json.loads(content))
    except ValidationError as error:
        first = error.errors()[0]
        key = ".".join(map(str, first["loc"])) or "its content"
        if first["type"] == "unexpected_keyword_argument":
            # No `DamagedError`, which would allow the work of a newer version to be redone.
            raise InputError(
                f"{path} has the unknown setting {key}: it is damaged, or else from a newer "
                "version. Upgrade carrylens."
            ) from None
        raise DamagedError(f"{path} is damaged: {key}: {first['msg']}") from None
    except (ValueError, RecursionError) as error:
        raise DamagedError(f"{path} is truncated or damaged: {error}") from None


def read_stored(path: Path) -> bytes:
    """The bytes of a file that a run or study should have."""
    try:
        return path.read_bytes()
    except FileNotFoundError:
        raise DamagedError(f"{path} is missing") from None


@contextmanager
def way_out(remedy: str) -> Iterator[None]:
    """Add to any report of a damaged file what the user can do about it."""
    try:
        yield
    except DamagedError as error:
        raise DamagedError(f"{error}. {remedy}") from None


def as_text(table: pd.DataFrame) -> pd.DataFrame:
    """Mark text that a spreadsheet would run as a formula, for tables that hold users' names."""
    return table.map(lambda c: f"'{c}" if isinstance(c, str) and c.startswith(_FORMULA) else c)


def write_table(path: Path, table: pd.DataFrame) -> None:
    write_atomic(path, table.to_csv(index=False, lineterminator="\n"))


def is_intact(table: bytes) -> bool:
    """pandas would read a number that is cut short, or partly zeroed by a crash, as a number."""
    return table.endswith(b"\n") and b"\0" not in table


def read_table(path: Path) -> pd.DataFrame:
    content = read_stored(path)
    if not is_intact(content):
        raise DamagedError(f"{path} is truncated or damaged: one of its lines is unfinished")
    try:
        return pd.DataFrame(pd.read_csv(io.BytesIO(content), dtype=_TEXT_COLUMNS, **_EXACT_FLOATS))
    except ValueError as error:
        raise DamagedError(f"{path} is truncated or damaged: {error}") from error


@contextmanager
def owning(folder: Path, marker: str) -> Iterator[None]:
    """Be the only writer of a folder that is new, empty or already ours (it holds `marker`)."""
    if folder.is_file():
        raise InputError(f"{folder} is a file; choose a folder")
    if not (folder / marker).exists() and folder.exists():
        names = sorted(p.name for p in folder.iterdir() if not p.name.startswith("."))
        names = [name for name in names if not name.endswith(_PARTIAL)]
        if names:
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
