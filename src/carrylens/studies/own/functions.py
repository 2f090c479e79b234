"""A user's function of a model, as a table that a study measures of each run."""

import dis
import hashlib
import inspect
from collections.abc import Mapping
from dataclasses import fields, is_dataclass
from functools import partial
from types import CodeType
from typing import Any

import numpy as np
import pandas as pd
from torch import Tensor

from carrylens.evidence.measurement import Measurement
from carrylens.evidence.subject import Subject
from carrylens.runs.lists import plain_value
from carrylens.runs.run import DIVERGED
from carrylens.studies.own.applying import ModelFunction, without_tensors
from carrylens.support.errors import InputError, UnmeasurableError
from carrylens.support.files import marked

KEYS = ("run", "recipe", "seed", "step")  # the columns that say which model a row is about
NAME = "measure"
_DEEPEST = 6  # levels of functions and containers that a fingerprint follows


def own_table(function: ModelFunction) -> Measurement:
    """Its version is the function's fingerprint, so that no study mixes two functions' values."""
    if not callable(function):
        raise InputError(f"measure is a function of a model, not a {type(function).__name__}")
    digest = hashlib.sha256(repr(_description(function, 0)).encode()).hexdigest()
    return stored_own_table(NAME, int(digest[:12], 16), partial(_measured, function))


def stored_own_table(name: str, version: int, compute: Any = None) -> Measurement:
    """Without `compute` it can only be read, as a study does not store the function."""
    return Measurement(name, (), version, compute, by_operation=False)


def _measured(function: ModelFunction, subject: Subject) -> pd.DataFrame:
    if subject.run.status == DIVERGED:  # its last sound weights may even be those it started with
        raise UnmeasurableError("it diverged, so it has no finished model")
    result = without_tensors(function(subject.model.detached()))  # a copy, which it may change
    table = pd.DataFrame(rows_of(result)).rename(columns=str)
    if table.columns.empty:
        raise InputError("the function returned no values: it must return a dict of numbers")
    return marked(table)


def rows_of(result: Any) -> list[dict[Any, Any]]:
    """A dict is one row, a DataFrame several, and a bare number one row with the column `value`."""
    if result is None:
        raise InputError("the function returned None: it must return a dict of numbers")
    rows: list[dict[Any, Any]]
    if isinstance(result, pd.DataFrame):
        flat = result.reset_index() if any(result.index.names) else result
        rows = flat.to_dict("records") or [{}]
    elif isinstance(result, Mapping | pd.Series):
        rows = [dict(result)]
    else:
        rows = [{"value": result}]
    return [{name: _cell(name, value) for name, value in row.items()} for row in rows]


def _cell(name: object, value: Any) -> Any:
    if name in KEYS:
        raise InputError(f"the function gives a column {name!r}, which the table has already")
    value = plain_value(value)
    if not (np.isscalar(value) or value is None):
        raise InputError(
            f"{name!r} is not a single number or word. For several, return a DataFrame with a row "
            "for each."
        )
    return value


def _description(value: Any, depth: int) -> object:
    """Its code, and the plain data and functions of its own module that it refers to.

    Of any other object only the type counts, since its bytes may differ from one call to the next.
    """
    inner = partial(_description, depth=depth + 1)
    if value is None or isinstance(value, str | bytes | int | float | range | np.generic):
        return repr(value)
    if isinstance(value, np.ndarray | Tensor):
        return hashlib.sha256(repr(value.tolist()).encode()).hexdigest()
    if depth > _DEEPEST:
        return type(value).__name__
    if isinstance(value, list | tuple):
        return [inner(item) for item in value]
    if isinstance(value, Mapping):
        return {repr(inner(key)): inner(item) for key, item in value.items()}
    if isinstance(value, partial):
        return inner([value.func, value.args, value.keywords])
    if isinstance(value, CodeType):
        return [value.co_code, value.co_names, _description(value.co_consts, depth)]
    if inspect.isfunction(value) and not str(value.__module__).startswith("carrylens."):
        used = {name: value.__globals__.get(name) for name in _names_in(value.__code__)}
        own = {name: thing for name, thing in used.items() if not _is_imported(thing, value)}
        cells = [cell.cell_contents for cell in value.__closure__ or ()]
        parts = (value.__code__, value.__defaults__, value.__kwdefaults__, own, cells)
        return [_description(part, depth) for part in parts]
    if is_dataclass(value) and not isinstance(value, type):
        return [inner(getattr(value, each.name)) for each in fields(value) if each.compare]
    return getattr(value, "__qualname__", type(value).__name__)


def _names_in(code: CodeType) -> list[str]:
    """The global names that it reads, with those of the lambdas and comprehensions inside it."""
    own = {each.argval for each in dis.get_instructions(code) if each.opname == "LOAD_GLOBAL"}
    inside = [constant for constant in code.co_consts if isinstance(constant, CodeType)]
    return sorted({*own, *(name for each in inside for name in _names_in(each))})


def _is_imported(thing: object, user: Any) -> bool:
    return thing is None or (inspect.isfunction(thing) and thing.__module__ != user.__module__)
