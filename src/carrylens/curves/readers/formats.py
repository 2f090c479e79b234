"""The paths that a user gives: a name for each, and the reader that gives its long table."""

import os
import zipfile
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from carrylens.curves.readers.arrays import shape_of
from carrylens.curves.readers.cells import as_name, is_list, read_text
from carrylens.curves.readers.delimited import text_table
from carrylens.curves.readers.json_files import epochs_table, is_json_lines, json_table
from carrylens.curves.readers.loggers import is_event_file, is_mlflow_metric, logger_table
from carrylens.curves.readers.nested import data_table
from carrylens.curves.readers.records import holds_records, holds_weights
from carrylens.curves.readers.table import MAX_BYTES, Origin, require_bytes, warn
from carrylens.curves.readers.workbooks import workbook_table
from carrylens.support.errors import InputError
from carrylens.support.files import require_file

MAX_FILES = 100
MAX_BYTES_TOGETHER = 2**30
MAX_ENTRIES = 100_000  # files and folders to look through

_DELIMITED = (".csv", ".tsv")
_JSON = (".json", ".jsonl", ".ndjson")
_LOGS = (".txt", ".log", ".out", ".dat")  # a table, JSON Lines, or whatever a program printed


def is_run(path: Path) -> bool:
    """Whether it is one of our own runs. `runs/` knows this too, but imports PyTorch."""
    return (path / "run.json").is_file()


def path_table(path: Path) -> pd.DataFrame:
    try:
        return _folder_table(path) if path.is_dir() else _file_table(path)
    except zipfile.BadZipFile as error:
        raise InputError(f"{path} is damaged, or not from np.savez") from error
    except OSError as error:
        raise InputError(f"{error.filename or path} cannot be read: {error.strerror}") from error


def _file_table(path: Path) -> pd.DataFrame:
    require_file(path, MAX_BYTES)
    origin, suffix = Origin(str(path)), path.suffix.lower()
    if suffix in _DELIMITED + _JSON + _LOGS:
        text = read_text(path)
        is_json = suffix in _JSON or (suffix in _LOGS and is_json_lines(text))
        return json_table(origin, text) if is_json else text_table(origin, text)
    if suffix == ".xlsx":
        return workbook_table(path)
    if suffix in _LOADERS:
        return data_table(Origin(str(path), "row"), _LOADERS[suffix](path))
    if is_event_file(path) or is_mlflow_metric(path):
        return logger_table(path, [path])
    suffixes = ", ".join([*_DELIMITED, *_JSON, *_LOGS, ".xlsx", *_LOADERS])
    raise InputError(
        f"{path}: curves are read from {suffixes}, and from the files of TensorBoard and MLflow. "
        "Save it as one of those"
    )


def _folder_table(folder: Path) -> pd.DataFrame:
    if is_run(folder):
        raise InputError(
            f"{folder} is a run, and runs are read one at a time. To compare several, give the "
            f"losses of each, such as {folder / 'train.csv'}"
        )
    files = list(_files_below(folder))
    logs = list(filter(is_event_file, files)) or list(filter(is_mlflow_metric, files))
    if not logs and any(map(is_run, folder.glob("runs/*"))):
        raise InputError(f"{folder} is not a run: a study keeps its runs in {folder / 'runs'}")
    # Each of Hugging Face's checkpoints has the whole log so far, and so is not one epoch's.
    states = [file for file in files if file.name == "trainer_state.json"]
    epochs = [] if logs or states else [file for file in files if file.suffix.lower() == ".json"]
    require_bytes(f"the logs in {folder} hold", _size(logs + epochs), MAX_BYTES)
    table = logger_table(folder, logs) if logs else epochs_table(folder, epochs)
    if not table.empty:
        return table
    tables = [file for file in folder.iterdir() if file.suffix.lower() in _DELIMITED + _JSON]
    newest = max(states or tables, key=lambda file: file.stat().st_mtime, default=None)
    advice = f". Name the files to read, such as {Origin(str(newest))}" if newest else ""
    raise InputError(
        f"{folder} is not a run, and holds no TensorBoard event files, MLflow metrics or JSON "
        f"file for each epoch{advice}"
    )


def _files_below(folder: Path) -> Iterator[Path]:
    """Without hidden files and folders."""
    waiting, entries = [folder], 0
    while waiting:
        found = sorted(path for path in waiting.pop().iterdir() if not path.name.startswith("."))
        entries += len(found)
        if entries > MAX_ENTRIES:
            raise InputError(
                f"{folder} holds over {MAX_ENTRIES:,} files; give the logs' own folder"
            )
        yield from filter(Path.is_file, found)
        waiting += [path for path in reversed(found) if path.is_dir() and not path.is_symlink()]


def _size(files: Sequence[Path]) -> int:
    return sum(file.stat().st_size for file in files)


def _load_npy(path: Path) -> object:
    try:
        return np.lib.format.open_memmap(path, mode="r")  # never unpickles; reads only on demand
    except Exception as error:  # a damaged header raises almost anything
        raise InputError(f"{path} is damaged, or not an array of numbers from np.save") from error


def _load_npz(path: Path) -> object:
    """It is a zip file of .npy files."""
    arrays = {}
    with zipfile.ZipFile(path) as archive:
        require_bytes(f"{path} unpacks to", sum(m.file_size for m in archive.filelist), MAX_BYTES)
        for member in archive.namelist():
            name = member.removesuffix(".npy")
            try:
                arrays[name] = np.lib.format.read_array(archive.open(member), allow_pickle=False)
            except Exception:  # a damaged array raises almost anything
                warn(f"{path}: left out {name!r}, which is damaged or not an array of numbers")
    return arrays["arr_0"] if list(arrays) == ["arr_0"] else arrays


def _load_torch(path: Path) -> object:
    """Of a dict only the flat lists at its top, as below it lie the model and the optimiser."""
    from carrylens.support.torch_files import load_torch

    saved = load_torch(path)
    if not isinstance(saved, dict) or holds_weights(saved):
        return saved
    flat = dict.fromkeys(saved)
    for key, value in saved.items():
        if not is_list(value) or str(getattr(value, "dtype", "")).endswith("uint8"):
            continue  # bytes are the state of a random generator
        if len(shape_of(value)) == 1 and not holds_records(value):
            flat[key] = value
        else:
            warn(f"{path}: left out {key!r}, which is not a flat list of numbers")
    return flat


_LOADERS = {".npy": _load_npy, ".npz": _load_npz, ".pth": _load_torch, ".pt": _load_torch}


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
        raise InputError(
            f"{len(paths):,} files are given; the limit is {MAX_FILES}. "
            "If each is the JSON of one epoch, give their folder"
        )
    for path in paths:  # now, and not after reading the others
        if not os.path.exists(path):  # noqa: PTH110 (`Path.exists` raises for a long name)
            raise InputError(f"{path} does not exist")
    require_bytes("the files hold", _size(paths), MAX_BYTES_TOGETHER)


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
