"""Read the curves in a file from `torch.save`. Only such a file makes `curves/` import PyTorch."""

from pathlib import Path

import numpy as np
import torch
from numpy.typing import NDArray

from carrylens.curves.arrays import array_rows, as_array
from carrylens.curves.cells import as_name
from carrylens.curves.keys import holds_weights
from carrylens.curves.lists import list_tables, warn_of_unused_steps
from carrylens.curves.table import Origin, Table, require_size, warn
from carrylens.errors import InputError
from carrylens.torch_files import load_torch


def torch_tables(path: Path) -> list[Table]:
    """Only the top level of a dict is read, as below it lie the model and the optimiser."""
    origin, saved = Origin(str(path), "row"), load_torch(path)
    if not isinstance(saved, dict):
        return [Table(origin, array_rows(origin, _numbers(saved)))]
    if holds_weights(saved):
        raise InputError(f"{origin} holds a model's weights, not curves")
    lists = {}
    for key, value in saved.items():
        array = _numbers(value)
        # Bytes are the state of a random generator.
        if array.ndim == 1 and array.size and array.dtype.kind in "fiu" and array.dtype != np.uint8:
            lists[as_name(key)] = array_rows(origin, array)[0]
            require_size(origin, sum(map(len, lists.values())) // len(lists), len(lists))
        elif isinstance(value, list | np.ndarray) or array.ndim > 1:
            warn(f"{origin}: left out {key!r}, which is not a flat list of numbers")
    if not lists:
        raise InputError(f"{origin} has no list of numbers among its keys {list(saved)!r:.200}")
    tables = list_tables(origin, lists, {})
    warn_of_unused_steps(tables)
    return tables


def _numbers(value: object) -> NDArray[np.generic]:
    """The value's numbers, or an array that no check accepts."""
    try:
        if isinstance(value, list | tuple):
            with torch.no_grad():  # people append losses that still require gradients
                value = torch.tensor(value, dtype=torch.float64)
        if isinstance(value, torch.Tensor):
            return as_array(value)
    except (TypeError, ValueError, RuntimeError):
        pass
    return value if isinstance(value, np.ndarray) else np.array(None)
