"""Several files that are read together, and the short name that tells each from the others."""

import os
from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path

from carrylens.curves.cells import as_name
from carrylens.curves.events import is_event_file
from carrylens.errors import InputError

MAX_FILES = 100
MAX_BYTES_TOGETHER = 2**30


def named_paths(source: object) -> dict[str, Path] | None:
    """The files that a path, a list of paths or a dict of paths gives. None for anything else."""
    if isinstance(source, str | os.PathLike):
        return {"": Path(source)}
    if not isinstance(source, Mapping | list | tuple) or not source:
        return None
    items = source.values() if isinstance(source, Mapping) else source
    if not all(isinstance(item, str | os.PathLike) for item in items):
        return None
    paths = [Path(item) for item in items]
    _require_few(paths)
    names = list(map(as_name, source)) if isinstance(source, Mapping) else _short_names(paths)
    repeated = [name for name, count in Counter(names).items() if count > 1]
    if repeated:
        raise InputError(f"{paths[names.index(repeated[0])]} is given twice")
    return dict(zip(names, paths, strict=True))


def _require_few(paths: Sequence[Path]) -> None:
    if len(paths) > MAX_FILES:
        raise InputError(f"{len(paths):,} files are given; the limit is {MAX_FILES}")
    for path in paths:  # now, and not after reading the others
        if not os.path.exists(path):  # noqa: PTH110 (`Path.exists` raises for a long name)
            raise InputError(f"{path} does not exist")
    size = sum(path.stat().st_size for path in paths)
    if size > MAX_BYTES_TOGETHER:
        raise InputError(
            f"the files hold {size >> 20:,} MiB; the limit is {MAX_BYTES_TOGETHER >> 20:,} MiB"
        )


def _short_names(paths: Sequence[Path]) -> list[str]:
    """Without what all the paths share: "a" and "b" for runs/a/log.csv and runs/b/log.csv."""
    if len(paths) == 1:
        return [""]
    whole = [Path(os.path.normpath(path.absolute())) for path in paths]
    for shorten in (_without_extension, Path):
        parts = [shorten(path).parts for path in whole]
        if len(set(parts)) == len(parts):
            break
    for end, rest in ((0, slice(1, None)), (-1, slice(-1))):
        while min(map(len, parts)) > 1 and len({part[end] for part in parts}) == 1:
            parts = [part[rest] for part in parts]
    if len({part[-2:] for part in parts}) == len(parts):  # far apart, a folder and a name will do
        parts = [part[-2:] for part in parts]
    return [as_name("/".join(part)) for part in parts]


def _without_extension(path: Path) -> Path:
    """An event file's whole name says as little as an extension does."""
    if path.is_dir():
        return path
    return path.parent if is_event_file(path) else path.with_suffix("")
