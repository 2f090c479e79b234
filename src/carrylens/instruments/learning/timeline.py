"""When a run learnt each task at each place, from its held-out record."""

from collections.abc import Mapping
from fractions import Fraction

import numpy as np
import pandas as pd

from carrylens.arithmetic.addition.schedule import schedule
from carrylens.arithmetic.operations.adding import ADDITION
from carrylens.arithmetic.operations.operation import Operation
from carrylens.arithmetic.tasks import BASE_ADD, DIGIT_TASKS, NEAR_MISS, USE_FORCE_CARRY, USE_SUM9
from carrylens.curves.delay import first_held
from carrylens.support.statistics import rank_agreement

# A model that has the task but none beyond it can be held to 90 %, as a tenth of the cases hinge
# on one more Sum9 column. Guessing the carry gives 50 %.
MASTERY = 0.85
# A guess has the column sum right one time in five. A carry is scored only on more digits than
# that: the few that a guess gets right could have the right carry by luck.
MIN_SUMS_RIGHT = 0.4
DIGIT = "Digit"  # a place as a whole, on uniform questions

Shares = Mapping[str, Fraction]  # of the cases at one place, from `Operation.case_shares`


def uniform_mean(
    heldout: pd.DataFrame, place: int, score: str, shares: Shares
) -> "pd.Series[float]":
    """A score by step, as it would be on uniform questions, where the cases are not equal."""
    by_case = _by_case(heldout, place, score)
    weights = pd.Series({task: float(shares[task]) for task in DIGIT_TASKS if task in by_case})
    return by_case[weights.index] @ (weights / weights.sum())


def mastery(heldout: pd.DataFrame, digits: int, operation: Operation = ADDITION) -> pd.DataFrame:
    """`place`, `task`, and the `step` at which it is mastered; NaN if it never is."""
    rows = []
    for place in range(heldout.place.max() + 1):  # a layout may lack the leading digit
        if not (own_tasks := operation.tasks_at(digits, place)):
            continue
        scores = task_scores(heldout, place, operation.case_shares(digits, place))
        for task in [*own_tasks, DIGIT]:
            rows.append((place, task, first_held(scores[task], MASTERY)))
    return pd.DataFrame(rows, columns=["place", "task", "step"])


def task_scores(heldout: pd.DataFrame, place: int, shares: Shares) -> dict[str, "pd.Series[float]"]:
    """By step, the score on which each task's mastery is judged.

    Each task is scored on its own work alone, so that any of them could come first. BaseAdd is
    forgiven a wrong carry, and a carry task is forgiven a wrong column sum. A carry task counts
    only once its carry-free twin is right too, or always adding 1 would pass.
    """
    carry = _carry_accuracy(heldout, place)
    return {
        BASE_ADD: uniform_mean(heldout, place, "base_accuracy", shares),
        USE_FORCE_CARRY: carry[[USE_FORCE_CARRY, BASE_ADD]].min(axis=1, skipna=False),
        USE_SUM9: carry[[USE_SUM9, NEAR_MISS]].min(axis=1, skipna=False),
        DIGIT: uniform_mean(heldout, place, "accuracy", shares),
    }


def _carry_accuracy(heldout: pd.DataFrame, place: int) -> pd.DataFrame:
    """By step and case: of the digits whose column sum is right, the share with the right carry."""
    sum_right = _by_case(heldout, place, "base_accuracy")
    carry_right = _by_case(heldout, place, "accuracy") / sum_right
    enough = sum_right >= MIN_SUMS_RIGHT
    return carry_right.where(enough, 0.0).reindex(columns=[*DIGIT_TASKS, NEAR_MISS])


def mastery_steps(mastery: pd.DataFrame, task: str) -> "pd.Series[float]":
    """By place, for the places that have this task. One that never masters it has NaN."""
    return mastery[mastery.task == task].set_index("place").step.astype(float)


def mastered_everywhere(mastery: pd.DataFrame, *tasks: str) -> float:
    """The step by which these tasks are mastered at every place; NaN if that never happens."""
    return float(mastery[mastery.task.isin(tasks)].step.astype(float).max(skipna=False))


def common_tasks_mastered(mastery: pd.DataFrame) -> float:
    return mastered_everywhere(mastery, BASE_ADD, USE_FORCE_CARRY)


def training_time(mastery: pd.DataFrame) -> float:
    """When UseSum9 is mastered at half the places and the rest at all; NaN if it never is.

    The last UseSum9 place often waits for the learning rate to fall, which would hide any effect.
    """
    steps = [1.0, common_tasks_mastered(mastery)]
    cascades = mastery_steps(mastery, USE_SUM9).sort_values()  # NaN goes last
    if len(cascades):
        steps.append(cascades.iloc[(len(cascades) - 1) // 2])
    return float(np.max(steps))


def schedule_agreement(mastery: pd.DataFrame, digits: int) -> float:
    """Kendall's tau between the rounds that section 2.6 predicts and the tasks' mastery steps."""
    steps = mastery.set_index(["task", "place"]).step
    pieces = [piece for piece in schedule(digits) if piece.task in DIGIT_TASKS]
    return rank_agreement([p.round for p in pieces], [steps[p.task, p.place] for p in pieces])


def cascade_loss(heldout: pd.DataFrame) -> "pd.Series[float]":
    """By step, doubt about the carry where it hinges on UseSum9: its digits and near misses."""
    hinging = heldout[heldout.task.isin([USE_SUM9, NEAR_MISS]) & (heldout.place >= 2)]
    return (hinging.loss - hinging.base_loss).groupby(hinging.step).mean()


def loss_by_skill(heldout: pd.DataFrame, place: int, shares: Shares) -> pd.DataFrame:
    """A place's loss on uniform questions by step, split into three parts that add up to it.

    BaseAdd: not knowing the column's sum. The rest is doubt about the carry, which belongs to
    UseSum9 where the column below sums to 9, and to UseForceCarry elsewhere.
    """
    base = uniform_mean(heldout, place, "base_loss", shares)
    carry = uniform_mean(heldout, place, "loss", shares) - base
    doubt = _by_case(heldout, place, "loss") - _by_case(heldout, place, "base_loss")
    cascade = 0 * base
    if USE_SUM9 in doubt and NEAR_MISS in doubt:
        for case in (USE_SUM9, NEAR_MISS):
            cascade += doubt[case] * float(shares[case])
    return pd.DataFrame({BASE_ADD: base, USE_FORCE_CARRY: carry - cascade, USE_SUM9: cascade})


def _by_case(heldout: pd.DataFrame, place: int, score: str) -> pd.DataFrame:
    """`[step, task]`. A report asks for hundreds, and pandas' `pivot` takes three times as long."""
    own = heldout.place.to_numpy() == place
    rows, steps = pd.factorize(heldout.step[own], sort=True)
    columns, cases = pd.factorize(heldout.task[own], sort=True)
    scores = np.full((len(steps), len(cases)), np.nan)
    scores[rows, columns] = heldout[score].to_numpy()[own]
    return pd.DataFrame(scores, steps.rename("step"), cases.rename("task"))
