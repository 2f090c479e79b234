"""Read the scalars in TensorBoard's event files, and find those files in a folder."""

import math
import os
import warnings
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import pandas as pd

from carrylens.curves.cells import as_name
from carrylens.curves.roles import is_axis
from carrylens.curves.table import Origin, Table, require_curve_count, warn
from carrylens.errors import InputError

MAX_ENTRIES = 100_000  # files and folders to look through
_FRAME_BYTES = 16  # a record's length and its two checksums


@dataclass(frozen=True)
class _Scalars:
    """What one tag logged, in the order of logging."""

    steps: list[int] = field(default_factory=list)
    values: list[float] = field(default_factory=list)


def is_event_file(path: Path) -> bool:
    """By TensorBoard's own rule. A profiler's files have such names too, and hold no scalars."""
    return "tfevents" in path.name and not path.name.endswith(".profile-empty")


def event_files(folder: Path) -> list[Path]:
    """Those in the folder and below it, but not in hidden folders."""
    found: list[Path] = []
    entries = 0
    for parent, folders, names in os.walk(folder, onerror=_refuse_folder):
        entries += len(folders) + len(names)
        if entries > MAX_ENTRIES:
            raise InputError(
                f"{folder} holds over {MAX_ENTRIES:,} files; give the folder of the event files"
            )
        folders[:] = sorted(name for name in folders if not name.startswith("."))
        paths = [Path(parent, name) for name in sorted(names) if not name.startswith(".")]
        found += filter(is_event_file, paths)
    return found


def _refuse_folder(error: OSError) -> None:
    raise InputError(f"{error.filename} cannot be read: {error.strerror}")


def event_tables(path: Path, files: Sequence[Path]) -> list[Table]:
    """A table for each tag of each run. As in TensorBoard, the files of one folder are one run."""
    by_folder = defaultdict(list)
    for file in files:
        by_folder[file.parent].append(file)
    runs = {folder: _run_scalars(members) for folder, members in by_folder.items()}
    runs = {folder: scalars for folder, scalars in runs.items() if scalars}
    if not runs:
        raise InputError(f"{path} holds no scalars; log the loss with add_scalar")
    require_curve_count(Origin(str(path)), sum(map(len, runs.values())))
    shared = Path(os.path.commonpath(list(runs)))
    tables = []
    for folder, scalars in runs.items():
        where = folder if path.is_dir() else path
        origin = Origin(str(where), "point", "log each to a folder of its own")
        run = "/".join(folder.relative_to(shared).parts)
        for tag, logged in scalars.items():
            rows = pd.DataFrame({"step": logged.steps, tag: logged.values}, dtype=float)
            tables.append(Table(origin, rows, as_name(run)))
    return tables


def _run_scalars(files: Sequence[Path]) -> dict[str, _Scalars]:
    scalars: dict[str, _Scalars] = defaultdict(_Scalars)
    plugins: dict[str, str] = {}  # by tag; a writer may say it only with the tag's first value
    for file in sorted(files, key=_start_time):
        origin = Origin(str(file))
        for event in _events(file):
            require_curve_count(origin, len(scalars))
            if (
                event.HasField("session_log")
                and event.session_log.status == event.session_log.START
            ):
                _purge(origin, scalars, event.step)
            for value in event.summary.value:
                number = _scalar(value, plugins)
                if number is not None:
                    scalars[value.tag].steps.append(event.step)
                    scalars[value.tag].values.append(math.inf if math.isnan(number) else number)
    # Hugging Face's trainer ends with a summary, whose loss is the mean of the whole run.
    ends = scalars.get("train/total_flos")
    if ends and ends.steps == scalars.get("train/train_loss", _Scalars()).steps:
        del scalars["train/train_loss"]
    return {tag: logged for tag, logged in scalars.items() if logged.steps and not is_axis(tag)}


def _scalar(value: Any, plugins: dict[str, str]) -> float | None:
    """Old writers store a `simple_value`, and new ones a tensor. None for images and the like."""
    kind = value.WhichOneof("value")
    if kind == "simple_value":
        return float(value.simple_value)
    plugin = plugins.setdefault(value.tag, value.metadata.plugin_data.plugin_name)
    if kind != "tensor" or plugin not in ("scalars", ""):
        return None
    from tensorboard.util.tensor_util import make_ndarray

    array = make_ndarray(value.tensor)
    return float(array.item()) if array.size == 1 and array.dtype.kind in "fiu" else None


def _purge(origin: Origin, scalars: dict[str, _Scalars], step: int) -> None:
    """A writer that is opened with `purge_step` takes back all that was logged from that step."""
    count = 0
    for logged in scalars.values():
        while logged.steps and logged.steps[-1] >= step:
            logged.steps.pop()
            logged.values.pop()
            count += 1
    if count:
        warn(f"{origin} resumes at step {step}; left out {count:,} points from there on")


def _start_time(file: Path) -> float:
    """The names tell it only to the second, and files get renamed."""
    with warnings.catch_warnings(action="ignore"):  # of damage, which is told when it is read
        first = next(_events(file), None)
    return 0.0 if first is None else float(first.wall_time)


def _events(file: Path) -> Iterator[Any]:
    try:
        from tensorboard.backend.event_processing.event_file_loader import RawEventFileLoader
        from tensorboard.compat.proto.event_pb2 import Event
    except ImportError:
        raise InputError(
            "event files need the tensorboard extra: pip install '.[tensorboard]'"
        ) from None
    origin, size, done = Origin(str(file)), file.stat().st_size, 0
    try:
        for record in RawEventFileLoader(str(file.absolute())).Load():
            done += len(record) + _FRAME_BYTES
            yield Event.FromString(record)
    except Exception as error:  # TensorBoard's errors and protobuf's have no common base
        raise InputError(f"{origin} cannot be read as an event file: {error}") from None
    # TensorBoard stops without a word at a record that is cut short or fails its checksum.
    if done < size:
        warn(
            f"{origin} is cut off or damaged after {done:,} of its {size:,} bytes; "
            "left out the rest"
        )
