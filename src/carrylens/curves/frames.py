"""Tables from NumPy's arrays, PyTorch's tensors and pandas' frames."""

from collections import Counter
from collections.abc import Hashable
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from carrylens.curves.cells import as_name, is_whole, parse_objects
from carrylens.curves.columns import run_label
from carrylens.curves.roles import AXES, RUN_LABELS, is_axis, role
from carrylens.curves.table import Origin, Table, joined, require_size
from carrylens.errors import InputError

_YEAR_2001 = 1e9  # in seconds since 1970


def as_array(value: Any) -> NDArray[Any]:
    # A tensor may need gradients, lie on a GPU, or have a type that NumPy lacks.
    if hasattr(value, "detach"):
        tensor = value.detach().cpu()
        value = (tensor.double() if tensor.is_floating_point() else tensor).numpy()
    array: NDArray[Any] = np.asanyarray(value)
    return array


def array_rows(origin: Origin, array: NDArray[Any]) -> pd.DataFrame:
    """The rows of an array of shape [step] or [step, curve]."""
    if array.dtype.kind not in "fiu" or array.ndim not in (1, 2) or array.size == 0:
        raise InputError(
            f"{origin} holds {array.dtype} of shape {list(array.shape)}; "
            "curves are numbers of shape [step] or [step, curve]"
        )
    rows, columns = len(array), array.size // len(array)
    if columns > rows:
        raise InputError(f"{origin} has shape {list(array.shape)}; transpose it to [step, curve]")
    require_size(origin, rows, columns)
    # Only a mask makes blanks in an array. Each NaN was logged, which tables mark by infinity.
    numbers = pd.DataFrame(np.array(array, dtype=float)).fillna(np.inf)
    return numbers.mask(np.ma.getmaskarray(array).reshape(rows, columns))


def is_tensorboard_download(rows: pd.DataFrame) -> bool:
    """TensorBoard's JSON is a list of [wall time, step, value]."""
    return rows.shape[1] == 3 and bool((rows[0] > _YEAR_2001).all()) and is_whole(rows[1])


def frame_table(origin: Origin, frame: pd.DataFrame) -> Table:
    """A DataFrame, in which NaN is a blank. Its index counts as columns, as in its CSV file."""
    require_size(origin, *frame.shape)
    names: list[Hashable] = list(_column_names(frame.columns))
    columns = [column for _, column in frame.items()]
    if not has_default_index(frame):
        levels = [frame.index.get_level_values(n) for n in range(frame.index.nlevels)]
        if levels[0].inferred_type == "string" and frame.shape[1] > len(frame):
            raise InputError(f"{origin} has a row for each curve; transpose it with .T")
        # Dates are ignored, and `set_index("step", drop=False)` leaves a column that will do.
        levels = [level for level in levels if level.dtype.kind not in "mM"]
        levels = [level for level in levels if level.name is None or level.name not in names]
        names = [*_level_names(levels), *names]
        columns = [*map(pd.Series, levels), *columns]
    elif frame.index.name is not None and is_axis(frame.index.name):
        if frame.index.name not in names:
            names, columns = (
                [as_name(frame.index.name), *names],
                [frame.index.to_series(), *columns],
            )
    elif frame.columns.name is None and frame.columns.equals(pd.RangeIndex(frame.shape[1])):
        names = list(frame.columns)  # made from an array, so without a header
    repeated = [name for name, count in Counter(names).items() if count > 1]
    if repeated:
        raise InputError(f"{origin}: two columns are named {repeated[0]!r}; rename one")
    parsed = [series_column(origin, column) for column in columns]
    return Table(origin, without_blanks(pd.DataFrame(dict(zip(names, parsed, strict=True)))))


def has_default_index(data: pd.DataFrame | pd.Series) -> bool:
    return data.index.equals(pd.RangeIndex(len(data)))


def series_column(origin: Origin, series: pd.Series) -> pd.Series:
    """Floats or text, indexed by position."""
    if series.dtype.kind in "fiu":
        return pd.Series(series.to_numpy(float, na_value=np.nan))
    if series.dtype.kind in "mM":  # dates and durations are clocks, whatever their name
        return pd.Series(np.nan, range(len(series)))
    return parse_objects(origin, series.astype(object).where(series.notna(), None))


def without_blanks(rows: pd.DataFrame) -> pd.DataFrame:
    """Drop the empty columns, and the empty rows unless a row's position is its step."""
    if rows.empty or not isinstance(rows.columns[0], str):
        return rows
    rows = rows.dropna(how="all", axis="columns")
    return rows.dropna(how="all") if any(map(is_axis, rows.columns)) else rows


def _column_names(columns: pd.Index) -> list[str]:
    """A pivot on seeds gives "seed 1", and one of two levels "seed 1 - loss"."""

    def part(level: Hashable, label: object) -> str:
        is_number = isinstance(label, int | float | np.number)
        return run_label(as_name(level), label) if is_number and level else as_name(label)

    if columns.nlevels == 1:
        return [part(columns.name, label) for label in columns]
    # `pivot` puts the metric first and leaves its level unnamed, but a curve's name ends in it.
    order = sorted(range(columns.nlevels), key=lambda level: columns.names[level] is None)
    return [joined(*(part(columns.names[n], labels[n]) for n in order)) for labels in columns]


def _level_names(levels: list[pd.Index]) -> list[str]:
    """Where names do not say otherwise, the last level is the axis and the others label runs."""
    names = ["" if level.name is None else as_name(level.name) for level in levels]
    for number, level in enumerate(levels):
        if names[number] and role(names[number]) in AXES + RUN_LABELS:
            continue
        if number == len(levels) - 1 and level.dtype.kind in "fiu":
            names[number] = "index"
        elif not names[number]:
            names[number] = "run"
    return names
