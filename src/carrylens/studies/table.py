"""A study's one tidy table: a row per run, with the settings that vary and what came of them."""

from collections.abc import Sequence
from dataclasses import asdict

import numpy as np
import pandas as pd

from carrylens.arithmetic.operations.adding import ADDITION
from carrylens.arithmetic.operations.choices import CHOICES, MIXED
from carrylens.arithmetic.operations.operation import Operation
from carrylens.arithmetic.operations.tables import operations_of
from carrylens.arithmetic.tasks import DIGIT_TASKS
from carrylens.evidence import tables
from carrylens.evidence.results import Group, Results
from carrylens.instruments.learning.timeline import mastered_everywhere
from carrylens.runs.lists import setting_text
from carrylens.support.statistics import proportion


def run_table(groups: Sequence[Group]) -> pd.DataFrame:
    recipes = [asdict(group.recipe) for group in groups if group.recipe]
    varied = [name for name in (recipes or [{}])[0] if len({r[name] for r in recipes}) > 1]
    table = pd.DataFrame(
        {"run": run.name, "recipe": group.name, "seed": run.seed}
        | {name: _cell(group, name) for name in varied}
        | {"status": run.status}
        | _outcome(run)
        for group in groups
        for run in group.runs
    )
    # Recipes with different operations each bring columns of their own.
    steps = [_step_column(each, task) for each in CHOICES[MIXED] for task in DIGIT_TASKS]
    table = pd.concat([table.drop(columns=steps, errors="ignore"), table.filter(steps)], axis=1)
    # A blank would turn these whole numbers into floats.
    whole = [name for name in ("seed", "data_seed", "start_step") if name in table]
    table = table.astype(dict.fromkeys(whole, "Int64"))
    return table.replace(np.inf, np.nan)  # JSON has no infinity


def _cell(group: Group, setting: str) -> object:
    value = getattr(group.recipe, setting, None)
    return setting_text(setting, value) if isinstance(value, tuple) else value


def _outcome(run: Results) -> dict[str, float]:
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
        for task in DIGIT_TASKS:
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
    first = run[tables.HELDOUT].step.min()
    if first > 0 and step == first:  # an imported history that begins after the event
        return np.nan
    return step
