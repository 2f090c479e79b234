"""Read the files of TensorBoard and of MLflow. Both log each value with its name and its step."""

import os
import re
import warnings
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from carrylens.curves.readers.cells import as_cell, as_name, parse_column, read_text
from carrylens.curves.readers.columns import is_axis
from carrylens.curves.readers.table import Origin, stacked, under, warn
from carrylens.curves.readers.wide import from_wide
from carrylens.support.errors import InputError

Scalars = dict[str, list[tuple[int, Any]]]  # each tag's steps and values, in the order of logging

_FRAME_BYTES = 16  # an event's length and its two checksums
_MLFLOW_LINE = re.compile(rb"\d{12,} \S+ -?\d+\s")  # milliseconds since 1970, value and step


def is_event_file(path: Path) -> bool:
    """By TensorBoard's own rule. A profiler's files have such names too, and hold no scalars."""
    return "tfevents" in path.name and not path.name.endswith(".profile-empty")


def is_mlflow_metric(path: Path) -> bool:
    if "metrics" not in path.absolute().parent.parts or not path.is_file():
        return False
    with path.open("rb") as file:
        return bool(_MLFLOW_LINE.match(file.readline(200)))


def logger_table(path: Path, files: Sequence[Path]) -> pd.DataFrame:
    """The event files of one folder are one run, and so is all that lies in MLflow's `metrics`."""
    is_mlflow = not is_event_file(files[0])
    by_run = defaultdict(list)
    for file in files:
        by_run[_metrics_folder(file).parent if is_mlflow else file.parent].append(file)
    runs = {}
    for run, members in by_run.items():
        origin = Origin(str(run if path.is_dir() else path), "point")
        logs = map(_mlflow_rows, members) if is_mlflow else _event_rows(members)
        table = stacked(origin, (from_wide(origin, rows) for rows in logs))
        if not table.empty:
            runs[run] = table
    if not runs:
        raise InputError(f"{path} holds no scalars; log the loss with add_scalar or log_metric")
    shared = Path(os.path.commonpath(list(runs)))
    named = (under(runs[run], as_name("/".join(run.relative_to(shared).parts))) for run in runs)
    return stacked(Origin(str(path)), named)


def _metrics_folder(file: Path) -> Path:
    """A metric's name may hold slashes, and even start with "metrics/"."""
    found = [folder for folder in file.absolute().parents if folder.name == "metrics"]
    return next((folder for folder in found if (folder.parent / "meta.yaml").exists()), found[0])


def _mlflow_rows(file: Path) -> pd.DataFrame:
    origin = Origin(str(file))
    name = as_name(file.absolute().relative_to(_metrics_folder(file)).as_posix())
    lines = pd.Series(read_text(file).splitlines())
    cells = lines.set_axis(lines.index + 1).str.split(expand=True).dropna(subset=2)
    steps, values = parse_column(origin, cells[2]), parse_column(origin, cells[1])
    has_no_steps = len(steps) > 1 and not steps.any()  # `log_metric` writes 0 if it is given none
    return pd.DataFrame({name: values} if has_no_steps else {"step": steps, name: values})


def _event_rows(files: Sequence[Path]) -> Iterator[pd.DataFrame]:
    """A table of steps and values for each tag."""
    scalars: Scalars = defaultdict(list)
    plugins: dict[str, str] = {}  # by tag; a writer may say it only with the tag's first value
    for file in sorted(files, key=_start_time):
        for event in _events(file):
            session = event.session_log
            if session.status == session.START:
                _purge(Origin(str(file)), scalars, event.step)
            for value in event.summary.value:
                if (number := _scalar(value, plugins)) is not None:
                    scalars[value.tag].append((event.step, as_cell(number)))
    # Hugging Face's trainer ends with a summary, whose loss is the mean of the whole run.
    if dict(scalars["train/total_flos"]).keys() == dict(scalars["train/train_loss"]).keys():
        del scalars["train/train_loss"]
    for tag, logged in scalars.items():
        if logged and not is_axis(tag):
            yield pd.DataFrame(logged, columns=["step", tag], dtype=float)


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


def _purge(origin: Origin, scalars: Scalars, step: int) -> None:
    """A writer that is opened with `purge_step` takes back all that was logged from that step."""
    count = 0
    for logged in scalars.values():
        while logged and logged[-1][0] >= step:
            logged.pop()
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
