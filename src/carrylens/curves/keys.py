"""What a dict's key or a sheet's title says about the curves under it."""

import re
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from carrylens.curves.names import names_metric
from carrylens.curves.roles import is_bookkeeping
from carrylens.curves.table import Table

# These say nothing, and so are left out of the curves' names.
WRAPPERS = ["log_history", "history", "log", "logs", "metrics", "results", "data", "records"]
_SETTINGS = re.compile(
    r"config|cfg|args|h?params|hyperparameters|settings|options|(optimi[sz]er|scheduler)(_state.*)?"
)
_WEIGHT = re.compile(r"(^|\.)(weight|bias|W_\w+)$")


def is_setup(key: str, value: Mapping[Any, Any]) -> bool:
    """Whether the dict under this key is a config, a model or an optimiser, and so has no curve."""
    return bool(_SETTINGS.fullmatch(key.lower())) or holds_weights(value)


def holds_weights(data: Mapping[Any, Any]) -> bool:
    return any(hasattr(data[key], "detach") for key in data if _WEIGHT.search(str(key)))


def under_key(table: Table, key: str) -> Table:
    """Mostly the key is a run. In {"acc": {"train": ...}} it is the metric, as in "acc/train"."""
    curves = [name for name in table.rows.columns if not is_bookkeeping(name)]
    has_header = all(isinstance(name, str) for name in curves)
    if not has_header or not names_metric(key) or any(map(names_metric, curves)):
        return table.under(key)
    names = {name: f"{key}/{name}" for name in curves}
    if len(curves) == 1 and curves[0].lower() in ("value", "values"):
        names = {curves[0]: key}
    return replace(table, rows=table.rows.rename(columns=names))
