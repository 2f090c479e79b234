"""Read anyone's training curves from a text table, a NumPy array or a PyTorch file."""

import re
import warnings
from collections.abc import Hashable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from carrylens.errors import InputError, InputWarning
from carrylens.runs.delimited import read_delimited, require_size
from carrylens.runs.files import require_file

MAX_BYTES = 200 * 2**20
MAX_CURVES = 100

# Column names as `_role` spells them. The axes are in order of preference; "" is pandas' index.
_STEPS = ["step", "global_step", "iteration", "iter", "iter_num", "_step"]
_AXES = [*_STEPS, "epoch", "index", ""]
_CLOCKS = ["wall_time", "relative_time", "time", "timestamp", "date", "_runtime", "_timestamp"]
_RUN_LABELS = ["run", "run_id", "run_name", "seed", "fold", "trial", "split", "tag", "metric"]
_WEIGHT = re.compile(r"(^|\.)(weight|bias|W_\w+)$")


@dataclass(frozen=True)
class Curve:
    """One logged quantity. The steps strictly increase and the values are finite."""

    name: str
    steps: NDArray[np.float64]
    values: NDArray[np.float64]


def read_curves(path: Path) -> list[Curve]:
    """Every curve in a .csv, .tsv, .txt, .npy, .pth or .pt file, in the file's order."""
    suffix = path.suffix.lower()
    try:
        require_file(path, MAX_BYTES)
        if suffix in (".csv", ".tsv", ".txt"):
            tables = [read_delimited(path)]
        elif suffix == ".npy":
            tables = [_array_table(path, _load_npy(path))]
        elif suffix in (".pth", ".pt"):
            tables = _torch_tables(path)
        else:
            raise InputError(f"{path}: curves are read from .csv, .tsv, .txt, .npy, .pth and .pt")
    except OSError as error:
        raise InputError(f"{path} cannot be read: {error.strerror}") from error
    curves = [curve for table in tables for curve in _table_curves(path, table)]
    _require_few_curves(path, len(curves))
    if not curves:
        raise InputError(f"{path} holds no curve: no finite numbers besides steps and times")
    return curves


def _warn(message: str) -> None:
    warnings.warn(message, InputWarning, stacklevel=2)


def _require_few_curves(path: Path, count: int) -> None:
    if count > MAX_CURVES:
        raise InputError(f"{path} holds {count:,} curves; keep at most {MAX_CURVES}")


def _role(name: Hashable) -> str:
    """One spelling for "Global Steps", "trainer/global_step" and W&B's "run - global_step"."""
    bare = re.sub(r"^.* - |^train(er|ing)?[/_ ]|\b\s*\(.*\)$|\Bs$", "", str(name).lower())
    role = re.sub(r"[\s-]+", "_", bare)
    return "" if role == "unnamed:_0" else role


def _table_curves(path: Path, table: pd.DataFrame) -> list[Curve]:
    if table.empty:
        return []
    table = _name_columns(path, table)
    axis = _find_axis(path, table)
    columns = [
        name
        for name in table.columns
        if name != axis
        and _role(name) not in _AXES + _CLOCKS
        and not name.lower().endswith(("__min", "__max"))
    ]
    labels = [name for name in columns if _tells_runs_apart(table, name, axis)]
    names = [name for name in columns if name not in labels and not _is_label(table[name])]
    for name in [name for name in names if table[name].dtype != float]:
        _warn(f"{path}: left out {name!r}, which holds text ({table[name].dropna().iloc[0]!r:.40})")
        names.remove(name)

    runs = table.groupby(labels, sort=False, dropna=False) if labels else None
    _require_few_curves(path, len(names) * (runs.ngroups if runs else 1))
    curves = []
    for key, rows in runs if runs and names else [((), table)]:
        run = [
            value if isinstance(value, str) else f"{label} {value:.15g}"
            for label, value in zip(labels, key, strict=False)
        ]
        steps = np.arange(len(rows), dtype=float) if axis is None else rows[axis].to_numpy(float)
        for name in names:
            curves.append(_curve(path, " - ".join([*run, name]), steps, rows[name].to_numpy(float)))
    return [curve for curve in curves if len(curve.steps)]


def _name_columns(path: Path, table: pd.DataFrame) -> pd.DataFrame:
    """Name the columns of a table without a header. The first may be the step."""
    if isinstance(table.columns[0], str):
        return table
    if table.shape[1] == 1:
        return table.set_axis(["value"], axis=1)
    names = [f"curve {number}" for number in table.columns]
    whole = [_is_whole(table[number]) for number in table.columns]
    if whole[0] and (table[0].diff() > 0).mean() >= 0.5:
        _warn(f"{path} has no header; its first column counts up, so it is taken as the step")
        names[0] = "step"
    elif whole == [True, True]:
        raise InputError(f"{path}: is '2,5' one number or two? Add a header, or use decimal points")
    return table.set_axis(names, axis=1)


def _find_axis(path: Path, table: pd.DataFrame) -> str | None:
    """The column that holds the steps, or None to count rows."""
    axes = [name for role in _AXES for name in table.columns if _role(name) == role]
    first = table.columns[0]
    if any(name.lower().endswith("__min") for name in table.columns):
        # In a W&B chart only the x axis, whatever it is called, comes without __MIN and __MAX.
        stems = [name.lower().removesuffix("__min").removesuffix("__max") for name in table.columns]
        alone = [name for name in table.columns if stems.count(name.lower()) == 1]
        axes = [name for name in axes if name in alone] or alone or axes
    if not axes:
        if table.index[-1] - table.index[0] >= len(table):
            _warn(f"{path}: steps are row numbers, not counting blank rows. Add a 'step' column")
        if table.shape[1] > 1 and table[first].dtype == float and table[first].diff().min() > 0:
            _warn(f"{path}: steps are row numbers. If {first!r} holds the steps, name it 'step'")
        return None
    # W&B leaves the trainer's step blank in rows that other code logged; its own is complete.
    axis = "_step" if "_step" in axes and table[axes[0]].hasnans else axes[0]
    steps = pd.to_numeric(table[axis], errors="coerce")
    bad = ~np.isfinite(steps)
    if _role(axis) in _STEPS:
        bad |= steps != steps.round()  # such as 1.500 for 1500
    if bad.any():
        line = bad.idxmax()
        cell = "a blank" if pd.isna(table[axis][line]) else table[axis][line]
        raise InputError(f"{path}, line {line}: {axis!r} needs a whole number, not {cell}")
    for name in [name for name in axes if _role(name) == "epoch" and table[name].dtype == float]:
        restarts = (steps.diff() < 0) & (table[name].diff() > 0) & (steps == steps.min())
        if restarts.any() and table[name].is_monotonic_increasing:
            raise InputError(f"{path}: {axis!r} restarts each epoch; log the global step")
    return axis


def _is_whole(column: pd.Series) -> bool:
    return column.dtype == float and column.round().equals(column)


def _is_label(column: pd.Series) -> bool:
    """Going by its name; but a "metric" column of fractions is a measurement."""
    return _role(column.name) in _RUN_LABELS and (column.dtype != float or _is_whole(column))


def _tells_runs_apart(table: pd.DataFrame, name: str, axis: str | None) -> bool:
    """Whether a column says which run, split or metric each row of a long table belongs to."""
    column = table[name]
    if _is_label(column):
        return column.nunique() > 1
    if column.dtype == float or column.hasnans or not 1 < column.nunique() <= len(table) / 2:
        return False
    return axis is None or not table[axis].is_unique or (column != column.shift()).mean() > 0.5


def _curve(path: Path, name: str, steps: NDArray[np.float64], values: NDArray[np.float64]) -> Curve:
    """Put one column in step order, without blanks, abandoned branches or non-finite values."""
    logged = ~np.isnan(values)
    steps, values = steps[logged], values[logged]
    if np.sign(np.diff(steps)).sum() < 0:  # newest first
        steps, values = steps[::-1], values[::-1]
    fresh = np.ones(len(steps), dtype=bool)
    fresh[1:] = (steps[1:] != steps[:-1]) | (values[1:] != values[:-1])
    steps, values = steps[fresh], values[fresh]

    # A point stands unless a later row goes back to its step or before it.
    stands = np.ones(len(steps), dtype=bool)
    stands[:-1] = steps[:-1] < np.minimum.accumulate(steps[::-1])[::-1][1:]
    rewinds = np.flatnonzero(np.diff(steps) <= 0)
    if len(rewinds):
        what = f"{path}: {name!r} goes from step {steps[rewinds[0]]:.15g} back to "
        what += f"{steps[rewinds[0] + 1]:.15g}"
        advice = "If these are separate runs, tell them apart in a column named 'run'"
        if len(rewinds) >= 5 and stands.mean() < 0.6:
            raise InputError(
                f"{what}, and repeats or rewinds {len(rewinds):,} times in all: too often for a "
                f"resumed run. {advice}; otherwise give each row its own step and sort by it"
            )
        _warn(f"{what}; kept the later branch and left out {(~stands).sum():,} points. {advice}")
    steps, values = steps[stands], values[stands]

    finite = np.isfinite(values)
    if not finite.all():
        _warn(
            f"{path}: {name!r} is NaN or infinite at {(~finite).sum():,} of {len(steps):,} steps, "
            f"first at step {steps[~finite][0]:.15g}; left those out. The run may have diverged"
        )
    return Curve(name, steps[finite], values[finite])


def _load_npy(path: Path) -> NDArray[np.generic]:
    try:
        return np.lib.format.open_memmap(path, mode="r")  # never unpickles; reads only on demand
    except Exception as error:  # a damaged header raises almost anything
        raise InputError(f"{path} is damaged, or not an array of numbers from np.save") from error


def _array_table(path: Path, array: NDArray[np.generic]) -> pd.DataFrame:
    if array.dtype.kind not in "fiu" or array.ndim not in (1, 2) or array.size == 0:
        raise InputError(
            f"{path} holds {array.dtype} of shape {list(array.shape)}; "
            "curves are numbers of shape [step] or [step, curve]"
        )
    rows, columns = len(array), array.size // len(array)
    if columns > rows:
        raise InputError(f"{path} has shape {list(array.shape)}; transpose it to [step, curve]")
    require_size(path, rows, columns)
    # An array has no blank cells, so each NaN was logged, and tables mark that by infinity.
    return pd.DataFrame(np.array(array, dtype=float)).fillna(np.inf)


def _torch_tables(path: Path) -> list[pd.DataFrame]:
    # Imported here so that reading a CSV does not wait for PyTorch.
    import torch

    from carrylens.runs.torch_files import load_torch

    def as_array(value: object) -> NDArray[np.generic]:
        """The value's numbers, or an array that no check below accepts."""
        try:
            if isinstance(value, list | tuple):
                with torch.no_grad():  # people append losses that still require gradients
                    value = torch.tensor(value, dtype=torch.float64)
            if isinstance(value, torch.Tensor):
                value = value.detach()
                return (value.float() if value.dtype == torch.bfloat16 else value).numpy()
        except (TypeError, ValueError, RuntimeError):
            pass
        return value if isinstance(value, np.ndarray) else np.array(None)

    saved = load_torch(path)
    if not isinstance(saved, dict):
        return [_array_table(path, as_array(saved))]
    if any(_WEIGHT.search(str(key)) and torch.is_tensor(value) for key, value in saved.items()):
        raise InputError(f"{path} holds a model's weights, not curves")
    columns = {}
    for key, value in saved.items():
        array = as_array(value)
        # Bytes are the state of a random generator.
        if array.ndim == 1 and array.size and array.dtype.kind in "fiu" and array.dtype != np.uint8:
            columns[str(key)] = _array_table(path, array)[0]
            require_size(path, sum(map(len, columns.values())) // len(columns), len(columns))
        elif isinstance(value, list | np.ndarray) or array.ndim > 1:
            _warn(f"{path}: left out {key!r}, which is not a flat list of numbers")
    if not columns:
        raise InputError(f"{path} has no list of numbers among its keys {list(saved)!r:.200}")
    # Lists of one length share a table, so that a list of steps is the axis of those it fits.
    lengths = dict.fromkeys(len(column) for column in columns.values())
    tables = [pd.DataFrame({k: c for k, c in columns.items() if len(c) == n}) for n in lengths]
    for table in tables:
        if all(_role(name) in _AXES for name in table.columns):
            _warn(f"{path}: left out {table.columns[0]!r}, as no curve has its length")
    return tables
