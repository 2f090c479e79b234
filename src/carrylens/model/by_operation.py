"""A model as one model for each of its operations, which is how instruments look at it."""

from collections.abc import Callable, Mapping
from dataclasses import fields, replace
from typing import Any, TypeVar, cast

import pandas as pd

from carrylens.arithmetic.operations.operation import Operation
from carrylens.arithmetic.operations.tables import labelled
from carrylens.model.any_model import AnyModel
from carrylens.model.config import AnyConfig

Found = TypeVar("Found")  # a table, or a dataclass of tables
Kind = TypeVar("Kind", bound=AnyModel)


def config_for(operation: Operation, config: AnyConfig) -> AnyConfig:
    return replace(config, layout=replace(config.layout, operation=operation.name))


def model_for(operation: Operation, model: Kind) -> Kind:
    """The same model, to be asked this operation's questions alone."""
    if model.config.layout.operations == (operation,):
        return model
    return replace(model, config=config_for(operation, model.config))


def varying_places(config: AnyConfig) -> list[int]:
    """Those with something to work out: not a sum's sign, nor a difference's leading 0."""
    return [place for place in config.places if config.operation.tasks_at(config.digits, place)]


def by_operation(model: AnyModel, instrument: Callable[[AnyModel], Found]) -> Found:
    """What the instrument finds for each operation, as one result with labelled tables."""
    layout = model.config.layout
    if not layout.has_sign:
        return instrument(model)
    return merged({each: instrument(model_for(each, model)) for each in layout.operations})


def merged(found: Mapping[Operation, Found]) -> Found:
    first: Any = next(iter(found.values()))
    if isinstance(first, pd.DataFrame):
        return cast(Found, labelled(cast(Mapping[Operation, pd.DataFrame], found)))
    tables = {
        field.name: labelled({each: getattr(own, field.name) for each, own in found.items()})
        for field in fields(first)
    }
    return cast(Found, replace(first, **tables))
