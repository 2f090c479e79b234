"""A row for each run of a study, with the settings that vary and what came of them."""

from collections.abc import Hashable, Sequence
from dataclasses import fields

import numpy as np
import pandas as pd

from carrylens.arithmetic.operations.adding import ADDITION
from carrylens.arithmetic.operations.choices import CHOICES, MIXED
from carrylens.arithmetic.operations.operation import Operation
from carrylens.arithmetic.operations.tables import operations_of
from carrylens.arithmetic.tasks import DIGIT_TASKS
from carrylens.evidence import tables
from carrylens.evidence.comparison import setting_value
from carrylens.evidence.results import Group, Results
from carrylens.instruments.learning.timeline import mastered_everywhere
from carrylens.runs.recipe import Recipe
from carrylens.support.statistics import proportion


def varied_settings(groups: Sequence[Group]) -> pd.DataFrame:
    """Indexed by recipe: every setting in which any two differ."""
    recipes = [group.recipe for group in groups if group.recipe]
    names = [setting.name for setting in fields(Recipe)]
    varied = [name for name in names if len({getattr(recipe, name) for recipe in recipes}) > 1]
    rows = [{name: setting_value(group, name) for name in varied} for group in groups]
    table = pd.DataFrame(rows, index=[group.name for group in groups])
    # A blank would turn these whole numbers into floats.
    return table.astype({name: "Int64" for name in ("data_seed", "start_step") if name in table})


def run_table(groups: Sequence[Group], with_mastery: bool = True) -> pd.DataFrame:
    runs = [run for group in groups for run in group.runs]
    recipes = [group.name for group in groups for _ in group.runs]
    names = {"run": [run.name for run in runs], "recipe": recipes}
    parts = [
        pd.DataFrame(names | {"seed": pd.array([run.seed for run in runs], dtype="Int64")}),
        varied_settings(groups).loc[recipes].reset_index(drop=True),
        pd.DataFrame({"status": run.status} | _outcome(run, with_mastery) for run in runs),
    ]
    table = pd.concat(parts, axis=1)
    # Recipes with different operations each bring columns of their own.
    steps = [_step_column(each, task) for each in CHOICES[MIXED] for task in DIGIT_TASKS]
    table = pd.concat([table.drop(columns=steps, errors="ignore"), table.filter(steps)], axis=1)
    own = pd.DataFrame([_own_values(run) for run in runs])
    own = own.rename(columns=lambda name: f"measure_{name}" if name in table else name)
    return pd.concat([table, own], axis=1).replace([np.inf, -np.inf], np.nan)  # JSON has neither


def _own_values(run: Results) -> dict[Hashable, object]:
    """What a user's function gave, if that is one row."""
    own = [table for measurement, table in run.stored.items() if measurement.is_users]
    return own[0].to_dict("records")[0] if own and len(own[0]) == 1 else {}


def _outcome(run: Results, with_mastery: bool) -> dict[str, float]:
    """Accuracy, and the step by which each task was mastered at every place."""
    scores, keys = run[tables.ACCURACY], ("accuracy", "low", "high", "loss")
    operations = operations_of(scores)
    outcome = {key: scores[key].iloc[0] for key in keys}
    if len(operations) > 1:
        count = int(scores.questions.sum())
        both = proportion(round(run.accuracy * count), count)
        outcome = dict(
            zip(keys, (both.value, both.low, both.high, scores.loss.mean()), strict=True)
        )
    for operation in operations or [ADDITION]:
        own = run.for_operation(operation)
        if len(operations) > 1:
            outcome[accuracy_column(operation)] = own.accuracy
        for task in DIGIT_TASKS if with_mastery else ():
            outcome[_step_column(operation, task)] = _mastered(own, task)
    return outcome


def accuracy_column(operation: Operation) -> str:
    """Only a mixed run has a value in it."""
    return f"{operation.name}_accuracy"


def _step_column(operation: Operation, task: str) -> str:
    return f"{operation.task_names[task].lower()}_step"


def _mastered(run: Results, task: str) -> float:
    if not run.has(tables.MASTERY):
        return np.nan
    step = mastered_everywhere(run[tables.MASTERY], task)
    first = run[tables.HELDOUT].step.min() if run.has(tables.HELDOUT) else 0  # a sweep may lack it
    if first > 0 and step == first:  # an imported history that begins after the event
        return np.nan
    return step
