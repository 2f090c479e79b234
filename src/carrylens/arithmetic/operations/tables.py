"""Tables by operation.

An instrument looks at one operation, and calls the tasks by their names in addition. If the model's
answers have a sign, its tables are then given each operation's own names and a column `operation`.
Those of a plain adder stay as they are.
"""

from collections.abc import Mapping

import pandas as pd

from carrylens.arithmetic.operations.choices import CHOICES, MIXED
from carrylens.arithmetic.operations.operation import Operation

OPERATION = "operation"
ANSWER_SIGN = "sign"  # a column of some tables, for an operation whose answers have either sign
_NAMING_TASKS = ("task", "case")


def labelled(by_operation: Mapping[Operation, pd.DataFrame]) -> pd.DataFrame:
    parts = []
    for operation, table in by_operation.items():
        part = _renamed(table, operation.task_names).rename(columns=_own_column(operation))
        parts.append(part.assign(**{OPERATION: operation.name})[[OPERATION, *part.columns]])
    columns = list(dict.fromkeys(column for part in parts for column in part.columns))
    filled = [part for part in parts if len(part)] or parts[:1]
    return pd.concat(filled, ignore_index=True).reindex(columns=columns)


def operations_of(table: pd.DataFrame) -> list[Operation]:
    """Those that have rows in a labelled table."""
    names = set(table[OPERATION]) if OPERATION in table else set()
    return [operation for operation in CHOICES[MIXED] if operation.name in names]


def own_rows(table: pd.DataFrame, operation: Operation) -> pd.DataFrame:
    """One operation's part of a labelled table, as its instrument made it."""
    if OPERATION not in table:
        return table
    own = table[table[OPERATION] == operation.name].drop(columns=OPERATION)
    in_addition = {name: task for task, name in operation.task_names.items()}
    # The columns that are named after another operation's tasks are blank in these rows.
    others = [each for each in CHOICES[MIXED] if each is not operation]
    blank = [f"fall_{name}" for each in others for name in each.task_names.values()]
    blank += [name for each in others for name in _own_column(each).values()]
    if len(operation.signs) == 1:
        blank.append(ANSWER_SIGN)
    own = own.drop(columns=blank, errors="ignore")
    own = own.rename(columns={name: old for old, name in _own_column(operation).items()})
    return _renamed(own, in_addition).reset_index(drop=True)


def _own_column(operation: Operation) -> dict[str, str]:
    return {"column_sum": f"column_{operation.noun}"}


def _renamed(table: pd.DataFrame, names: Mapping[str, str]) -> pd.DataFrame:
    cells = {column: dict(names) for column in _NAMING_TASKS if column in table}
    columns = {f"fall_{old}": f"fall_{new}" for old, new in names.items()}
    return (table.replace(cells) if cells else table).rename(columns=columns)
