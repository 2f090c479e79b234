"""An operation's own words, task names and places, as the page shows them.

After `Group.by_operation`, a group's tables have addition's task names, and the sign is the place
after the leading digit's. Charts and captions translate last of all, with these.
"""

import re
from collections.abc import Iterable

import altair as alt
import pandas as pd

from carrylens.arithmetic.operations.adding import ADDITION
from carrylens.arithmetic.operations.operation import Operation
from carrylens.arithmetic.operations.subtracting import SUBTRACTION
from carrylens.arithmetic.operations.tables import operations_of
from carrylens.arithmetic.tasks import USE_SUM9
from carrylens.evidence import tables
from carrylens.evidence.results import Group
from carrylens.instruments.learning.phases import place_name
from carrylens.reporting.charts.style import GREY, TASK_COLOURS

SIGN = "sign"

# For a phrase about addition, what is true of another operation. The longest that fits is taken.
_PHRASES: dict[Operation, dict[str, str]] = {
    SUBTRACTION: {
        **SUBTRACTION.task_names,
        "carry": "borrow",
        "carries": "borrows",
        "sum": "difference",
        "sums": "differences",
        "sums to 9": "has equal digits",
        "sum to 9": "have equal digits",
        "step at 9": "step at a difference of 0",
        "plus 1": "less 1",
        "1 more": "1 less",
        "1 too low": "1 too high, or the sign as a plus",
        # The paper says nothing of subtraction.
        "the paper's algorithm": "the five tasks' algorithm",
        "If the paper is right": "If the task lives in these neurons",
        "The paper has": "The five tasks have",
    }
}


def in_own_words(text: str, operation: Operation) -> str:
    """A fixed sentence of ours about addition, as it reads for this operation.

    Keep the names of runs and recipes out of it: one may be called "carry".
    """
    phrases = _PHRASES.get(operation)
    if not phrases:
        return text
    longest_first = "|".join(map(re.escape, sorted(phrases, key=len, reverse=True)))
    return re.sub(rf"\b(?:{longest_first})\b", lambda found: phrases[found[0]], text)


def operations(group: Group) -> list[Operation]:
    """Those of a whole recipe, before `by_operation`."""
    return operations_of(group.runs[0][tables.ACCURACY]) or [ADDITION]


def with_own_tasks(table: pd.DataFrame, operation: Operation) -> pd.DataFrame:
    return table.assign(task=[task_name(task, operation) for task in table.task])


def task_name(task: str, operation: Operation) -> str:
    """A name such as NearMiss or Memorising is the same in every operation."""
    return operation.task_names.get(task, task)


def task_colours(tasks: Iterable[str], operation: Operation) -> dict[str, str]:
    """By own name. A task has the colour of its twin in addition."""
    return {task_name(task, operation): TASK_COLOURS.get(task, GREY) for task in tasks}


def varying_places(digits: int, operation: Operation) -> list[int]:
    """All but a sum's sign, which is always plus, and a difference's leading 0."""
    return [*range(digits), operation.top_place(digits)]


def places(group: Group) -> list[int]:
    """Those that its models write, and that vary."""
    varying = varying_places(group.digits, group.operation)
    return [place for place in varying if place <= group.top_place]


def sign_varies(group: Group) -> bool:
    return len(group.operation.signs) > 1


def has_cascades(group: Group) -> bool:
    return USE_SUM9 in group.operation.tasks_at(group.digits, max(places(group)))


def where_varying(table: pd.DataFrame, group: Group) -> pd.DataFrame:
    return table[table.place.isin(varying_places(group.digits, group.operation))]


def varying_curves(table: pd.DataFrame, group: Group) -> pd.DataFrame:
    """Of a table by curve: without the mean, and without a place that never varies."""
    return table[table.curve.isin([place_name(place) for place in places(group)])]


def place_label(place: int, digits: int) -> str:
    """For a row of a table."""
    return SIGN if place > digits else str(place)


def place_title(place: int, digits: int) -> str:
    """For a panel or a key."""
    return SIGN if place > digits else place_name(place)


def place_axis(group: Group) -> alt.Axis:
    return alt.Axis(labelExpr=f"datum.value > {group.digits} ? '{SIGN}' : datum.value")


def for_reading(table: pd.DataFrame, group: Group) -> pd.DataFrame:
    """A table by place, with the operation's own names and without a place that never varies."""
    table = where_varying(table, group)
    table = table.assign(place=[place_label(place, group.digits) for place in table.place])
    return with_own_tasks(table, group.operation) if "task" in table else table


def beside_columns(roles: pd.DataFrame, digits: int) -> pd.DataFrame:
    """For counting columns down from a place: the sign lies just above the top column."""
    return roles.assign(place=roles.place.clip(upper=digits))


def scoring(group: Group) -> str:
    """A wrapped function cannot be shown the true digits."""
    is_forced = group.runs[0][tables.SCORING].teacher_forced.notna().any()
    return "teacher-forced" if is_forced else "free-running"
