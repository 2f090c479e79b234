"""Read anyone's training curves from a text table, a NumPy array or a PyTorch file."""

import re
import unicodedata
import warnings
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from carrylens.curves.delimited import read_delimited, require_size
from carrylens.curves.names import OTHER, kind_of, select
from carrylens.errors import InputError, InputWarning
from carrylens.files import require_file

MAX_BYTES = 200 * 2**20
MAX_CURVES = 100  # to search and draw
MAX_LISTED = 2_000  # with those of kind other, such as a norm for each weight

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


@dataclass(frozen=True)
class _Column:
    """A curve as the file has it: in the order of the rows, and NaN where a cell is blank."""

    name: str
    steps: NDArray[np.float64]
    values: NDArray[np.float64]
    step_guessed: NDArray[np.bool_]  # rows that had no step of their own


def read_curves(path: Path, patterns: Sequence[str] = ()) -> list[Curve]:
    """The curves in a .csv, .tsv, .txt, .npy, .pth or .pt file, in the file's order.

    With `patterns`, only those that one of them names.
    """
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
    columns = [column for table in tables for column in _table_columns(path, table)]
    wanted = select([column.name for column in columns], patterns)
    searched = [name for name in wanted if patterns or kind_of(name) != OTHER]
    if len(searched) > MAX_CURVES:
        raise InputError(
            f"{path} holds {len(searched):,} curves to search; "
            f"pick at most {MAX_CURVES} with --column"
        )
    curves = [_curve(path, column) for column in columns if column.name in wanted]
    curves = [curve for curve in curves if len(curve.steps)]
    if not curves:
        raise InputError(f"{path} holds no curve: no finite numbers besides steps and times")
    return curves


def _warn(message: str) -> None:
    warnings.warn(message, InputWarning, stacklevel=2)


def _role(name: Hashable) -> str:
    """One spelling for "Global Steps", "trainer/global_step" and W&B's "run - global_step"."""
    bare = re.sub(r"^.* - |^train(er|ing)?[/_ ]|\b\s*\(.*\)$|\Bs$", "", str(name).lower())
    role = re.sub(r"[\s-]+", "_", bare)
    return "" if role == "unnamed:_0" else role


def _table_columns(path: Path, table: pd.DataFrame) -> list[_Column]:
    """Each column of numbers, once for each run that the table holds."""
    if table.empty:
        return []
    table = _name_columns(path, table)
    axis = _find_axis(path, table)
    candidates = [
        name
        for name in table.columns
        if name != axis
        and _role(name) not in _AXES + _CLOCKS
        and not name.lower().endswith(("__min", "__max"))
    ]
    labels = [name for name in candidates if _tells_runs_apart(table, name, axis)]
    measured = []
    for name in candidates:
        if name in labels or _is_label(table[name]):
            continue
        if table[name].dtype == float:
            measured.append(name)
        else:
            example = table[name].dropna().iloc[0]
            _warn(f"{path}: left out {name!r}, which holds text ({example!r:.40})")
    if not measured:
        return []

    columns = []
    for prefix, rows in _runs(path, table, labels, len(measured)):
        steps = pd.Series(range(len(rows)), dtype=float) if axis is None else rows[axis]
        filled = np.asarray(steps.interpolate(limit_direction="both"), dtype=np.float64)
        for name in measured:
            values = rows[name].to_numpy(float)
            if not np.isnan(values).all():
                columns.append(_Column(prefix + name, filled, values, steps.isna().to_numpy()))
    return columns


def _runs(
    path: Path, table: pd.DataFrame, labels: list[str], curves_each: int
) -> list[tuple[str, pd.DataFrame]]:
    """The rows of each run, and how its curves' names start: "seed 1 - ", or "" for a lone run."""
    if not labels:
        return [("", table)]
    for label in labels:
        _warn_of_lookalikes(path, table[label])
    groups = table.groupby(labels, sort=False, dropna=False)
    if groups.ngroups * curves_each > MAX_LISTED:
        raise InputError(
            f"{path} holds {groups.ngroups * curves_each:,} curves; keep at most {MAX_LISTED:,}"
        )
    runs = []
    for key, rows in groups:
        prefix = ""
        for label, value in zip(labels, key, strict=True):
            prefix += f"{value} - " if isinstance(value, str) else f"{label} {value:.15g} - "
        runs.append((prefix, rows))
    return runs


def _warn_of_lookalikes(path: Path, labels: pd.Series) -> None:
    """A slip such as "Base" for "base" would cut a run in two without a word."""
    spellings: dict[str, str] = {}
    for label in map(str, labels.dropna().unique()):
        plain = unicodedata.normalize("NFKC", label).casefold().rstrip(".")
        first = spellings.setdefault(plain, label)
        if first != label:
            _warn(
                f"{path}: {first!a} and {label!a} in {labels.name!r} are taken for two runs. "
                "If they are one, spell them alike"
            )
            return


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
    axis = axes[0]
    # W&B leaves the trainer's step blank in rows that other code logged. Its own `_step` is
    # complete, but counts calls to `log`, so it is only a last resort.
    blanks_allowed = axis != "_step" and "_step" in axes
    if blanks_allowed and table[axis].hasnans:
        known = np.flatnonzero(table[axis].notna())
        if known[-1] - known[0] < len(table) / 2:
            _warn(f"{path}: {axis!r} covers under half of the run, so steps are those of '_step'")
            axis, blanks_allowed = "_step", False
    steps = table[axis].dropna() if blanks_allowed else table[axis]
    _require_steps(path, steps)
    epochs = [name for name in axes if _role(name) == "epoch" and table[name].dtype == float]
    if any(_restarts_each_epoch(table[axis], table[name]) for name in epochs):
        raise InputError(f"{path}: {axis!r} restarts each epoch; log the global step")
    return axis


def _require_steps(path: Path, column: pd.Series) -> None:
    steps = pd.to_numeric(column, errors="coerce")
    bad = ~np.isfinite(steps)
    if _role(column.name) in _STEPS:
        bad |= steps != steps.round()  # such as 1.500 for 1500
    if bad.any():
        line = bad.idxmax()
        cell = "a blank" if pd.isna(column[line]) else column[line]
        raise InputError(f"{path}, line {line}: {column.name!r} needs a whole number, not {cell}")


def _restarts_each_epoch(steps: pd.Series, epochs: pd.Series) -> bool:
    restarts = (steps.diff() < 0) & (epochs.diff() > 0) & (steps == steps.min())
    return bool(restarts.any() and epochs.is_monotonic_increasing)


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


def _curve(path: Path, column: _Column) -> Curve:
    """Put one column in step order, without blanks, abandoned branches or non-finite values."""
    name = column.name
    logged = ~np.isnan(column.values) & ~np.isnan(column.steps)
    steps, values, guessed = (
        column.steps[logged],
        column.values[logged],
        column.step_guessed[logged],
    )
    if guessed.any():
        _warn(
            f"{path}: {name!r} has no step in {guessed.sum():,} of its {len(steps):,} rows; "
            "placed those between the rows around them"
        )
        # A guess must not displace a point whose step is known, or count as a rewind.
        clashes = np.isin(steps, steps[~guessed]) | pd.Series(steps).duplicated().to_numpy()
        steps, values = steps[~(guessed & clashes)], values[~(guessed & clashes)]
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
        left, resumed = steps[rewinds[0]], steps[rewinds[0] + 1]
        what = f"{path}: {name!r} goes from step {left:.15g} back to {resumed:.15g}"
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

    from carrylens.torch_files import load_torch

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
