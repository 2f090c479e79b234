"""Rows from NumPy's arrays, PyTorch's tensors and Python's lists, which have no header."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from carrylens.curves.cells import is_list, is_whole, parse_objects
from carrylens.curves.frames import series_column
from carrylens.curves.roles import counts_up
from carrylens.curves.table import Origin, require_size, warn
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


def _shape(value: Any) -> tuple[int, ...]:
    """As an array's. Lists of unequal lengths get a width of 0."""
    if hasattr(value, "shape"):
        return tuple(value.shape)
    if not is_list(value):
        return ()
    if not len(value) or not is_list(value[0]):
        return (len(value),)
    if any(not is_list(row) or len(row) != len(value[0]) for row in value):
        return (len(value), 0)
    return (len(value), *_shape(value[0]))


def list_rows(origin: Origin, data: Any) -> pd.DataFrame:
    """The rows of an array, of a list of values, or of a list of such lists."""
    if not isinstance(data, Sequence) or isinstance(data, str):
        data = as_array(data)
        if data.ndim != 1 or data.dtype.kind not in "OUb":
            return array_rows(origin, data)
    shape = _shape(data)
    if not len(data):
        raise InputError(f"{origin} is empty")
    if len(shape) > 2 or 0 in shape:
        raise InputError(
            f"{origin} does not have the shape [step] or [step, curve]. "
            "Give several curves or tables as a dict, by name"
        )
    if len(shape) == 1:
        require_size(origin, len(data), 1)
        return parse_objects(origin, data).to_frame(0)
    if shape[1] > shape[0]:
        raise InputError(
            f"{origin} has shape {list(shape)}; transpose it to [step, curve], "
            "or give the curves as a dict, by name"
        )
    require_size(origin, *shape)
    columns = [parse_objects(origin, column) for column in zip(*data, strict=True)]
    return pd.DataFrame(dict(enumerate(columns)))


def named_columns(origin: Origin, name: str, value: Any) -> dict[str, pd.Series]:
    """What a dict holds under one name: a list, pairs of a step and a value, or several columns."""
    if isinstance(value, pd.Series):
        return {name: series_column(origin, value).set_axis(value.index)}
    shape = _shape(value)
    if len(shape) > 2 or (len(shape) == 2 and not 0 < shape[1] < shape[0]):
        warn(f"{origin}: left out, as it does not have the shape [step] or [step, curve]")
        return {}
    rows = list_rows(origin, value)
    if is_tensorboard_download(rows):
        rows = rows.drop(columns=0)
    first = rows[rows.columns[0]]
    if rows.shape[1] > 1 and is_whole(first) and counts_up(first):
        rows = rows.drop(columns=rows.columns[0]).set_axis(pd.Index(first.to_numpy()))
    if rows.shape[1] == 1:
        return {name: rows[rows.columns[0]]}
    return {f"{name}[{number}]": column for number, (_, column) in enumerate(rows.items())}
