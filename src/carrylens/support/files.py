"""Reading and writing files so that a kill, a full disk or a second process loses nothing.

We replace or delete a file only on evidence that we wrote it. In a run or a study, which `owning`
checks, that is one of the names in `docs/formats.md`. Elsewhere it is the file's own content, which
`require_replaceable` checks. Whatever is temporary has a name that starts with `SCRATCH`.
"""

import errno
import io
import json
import os
import secrets
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import lru_cache
from pathlib import Path
from typing import Any, TypeVar

import pandas as pd
from filelock import FileLock, Timeout
from pydantic import BaseModel, ValidationError

from carrylens.support.errors import DamagedError, InputError

LOCK = ".lock"
SCRATCH = ".carrylens-"
_PARTIAL = f"{SCRATCH}partial-"
_USER = "~"  # stands for the name of the user's home folder in a stored path
# pandas 3.1 reads floats exactly and warns about this option. Earlier versions need it.
_EXACT_FLOATS: dict[str, Any] = {}
if tuple(map(int, pd.__version__.split(".")[:2])) < (3, 1):
    _EXACT_FLOATS["float_precision"] = "round_trip"
_FORMULA = tuple("=+-@\t\r")
_TEXT_COLUMNS = dict.fromkeys(["answer", "expected"], str)  # digits whose leading zeros matter
_READ_ONLY = (errno.EACCES, errno.EPERM, errno.EROFS)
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
    partial = path.with_name(_PARTIAL + secrets.token_hex(8))
    with _writing(path):
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            with partial.open("xb") as file:
                file.write(content.encode() if isinstance(content, str) else content)
                file.flush()
                os.fsync(file.fileno())
            partial.replace(path)
        finally:
            with suppress(OSError):
                partial.unlink()


@contextmanager
def _writing(path: Path) -> Iterator[None]:
    """The system's errors name a temporary file, or none, and no way out."""
    try:
        yield
    except OSError as error:
        if error.errno is None:
            raise
        cause = f"cannot write {path}: {error.strerror}"
        if error.errno in _READ_ONLY:
            raise InputError(f"{cause}. Work on a copy in a folder that you may write to") from None
        if error.errno in _NO_ROOM:
            cause += f"; {_NO_ROOM[error.errno]}, and repeat the command"
        raise OSError(error.errno, cause) from error


def require_replaceable(path: Path, is_ours: Callable[[bytes], bool]) -> None:
    """For a file outside any run or study. `is_ours` is given what it holds now."""
    if path.is_dir():
        raise InputError(f"{path} is a folder; choose another name")
    if path.exists() and not (path.is_file() and is_ours(path.read_bytes())):
        raise InputError(
            f"{path} holds something else than this command writes, so it is left as it is. "
            "Choose another name, or move it away"
        )


def stored_path(path: Path, folder: Path) -> str:
    """How a file in `folder` refers to `path`: it survives a move of both, and names no user."""
    *parents, name = Path(os.path.relpath(path.resolve(), folder.resolve())).parts or ["."]
    return "/".join([*(_USER if part == _home_name() else part for part in parents), name])


def located(stored: str | Path, folder: Path) -> Path:
    """The inverse of `stored_path`."""
    parts = [_home_name() if part == _USER else part for part in Path(stored).parts]
    return folder.resolve().joinpath(*parts).resolve()


def _home_name() -> str:
    return Path(os.path.expanduser("~")).name  # noqa: PTH111, as pathlib's raises without a home


def write_json(path: Path, document: object) -> None:
    write_atomic(path, json_text(document))


def json_text(document: object) -> str:
    return json.dumps(document, indent=1, allow_nan=False) + "\n"


def with_nulls(document: object) -> Any:
    """JSON has no NaN or infinity. Python writes them all the same, and here reads them as null."""
    return json.loads(json.dumps(document), parse_constant=lambda _: None)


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


def marked(table: pd.DataFrame) -> pd.DataFrame:
    """As `as_text`, and text such as "007" or "NA" too, so that `unmarked` restores every cell."""

    def mark(cell: object) -> object:
        return f"'{cell}" if isinstance(cell, str) and not _reads_as_itself(cell) else cell

    return table.map(mark)


def unmarked(table: pd.DataFrame) -> pd.DataFrame:
    text = [name for name in table.columns if table[name].dtype.kind == "O"]
    return table.assign(**{name: table[name].replace(r"^'", "", regex=True) for name in text})


@lru_cache(4096)
def _reads_as_itself(text: str) -> bool:
    if not text.strip() or text.startswith(("'", *_FORMULA)):
        return False
    written = pd.Series([text]).to_csv(index=False)
    return isinstance(pd.read_csv(io.StringIO(written)).iloc[0, 0], str)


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
    """Be the only writer of a folder that is new or empty, or whose file `marker` we wrote.

    A marker that is damaged proves nothing. The caller must refuse it, or find other evidence.
    """
    if folder.is_file():
        raise InputError(f"{folder} is a file; choose a folder")
    if (folder / marker).exists():
        if is_someone_elses(folder / marker):
            raise InputError(
                f"{folder} holds a {marker} that carrylens did not write; choose a new or empty "
                "folder"
            )
    elif folder.exists():
        names = sorted(p.name for p in folder.iterdir() if not p.name.startswith("."))
        if names:
            raise InputError(
                f"{folder} already holds other files ({', '.join(names[:3])}) and no {marker}; "
                "choose a new or empty folder"
            )
    lock = folder / LOCK
    if lock.exists() and lock.stat().st_size:  # ours is empty, and taking a lock may empty it
        raise InputError(f"{lock} is another program's; choose another folder, or move it away")
    try:
        with _writing(folder):
            folder.mkdir(parents=True, exist_ok=True)
            lock.open("a").close()  # a lock that may not be written can seem merely to be taken
            held = FileLock(lock).acquire(timeout=0)
    except Timeout:
        raise InputError(f"another carrylens process is writing to {folder}") from None
    with held:
        for remains in folder.glob(f"{_PARTIAL}*"):  # of a write that was killed
            remains.unlink()
        yield


def is_someone_elses(path: Path) -> bool:
    """Whether it is whole JSON, and yet no `Document`. No kill or crash leaves ours like that."""
    try:
        content = json.loads(path.read_bytes())
    except (ValueError, RecursionError):
        return False
    return not (isinstance(content, dict) and isinstance(content.get("format"), int))
