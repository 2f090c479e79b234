"""Phase changes of a run's digits, each named after the task that was learnt."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from carrylens.arithmetic.operations.operation import Operation
from carrylens.arithmetic.operations.tables import labelled, own_rows
from carrylens.arithmetic.tasks import DIGIT_TASKS, USE_SUM9
from carrylens.curves.delay import delays
from carrylens.curves.detector.changes import MIN_POINTS, Guess
from carrylens.curves.names import select
from carrylens.curves.phases import Phases, curve_phases
from carrylens.curves.readers.reading import Curve
from carrylens.instruments.learning.history import own_losses, run_for
from carrylens.instruments.learning.timeline import (
    cascade_loss,
    common_tasks_mastered,
    loss_by_skill,
    mastery,
)
from carrylens.model.config import AnyConfig
from carrylens.runs.run import Run

TOO_COARSE = "checkpoints are too few or too far apart to show every phase change"
MEAN = "mean"  # the curve of all places together
TEN_DIGITS = float(np.log(10))  # the loss of a blind guess among them
_OF_CURVES = ("changes", "spikes", "curves", "setbacks", "gradual")  # the tables that name a curve


def place_name(place: int) -> str:
    return f"place {place}"


def run_phases(run: Run, patterns: Sequence[str] = (), progress: bool = False) -> Phases:
    """Changes in each place's training loss and in their mean, or in those that patterns name."""
    return _phases(run, run.heldout(), run.answers(), patterns, progress)


def _phases(
    run: Run, heldout: pd.DataFrame, answers: pd.DataFrame, patterns: Sequence[str], progress: bool
) -> Phases:
    """The two tables are the run's whole record, which the operations of a mixed run share."""
    curves = _loss_curves(own_losses(run, heldout))
    wanted = select([curve.name for curve in curves], patterns)
    curves = [curve for curve in curves if curve.name in wanted]
    guesses = _guesses(run.config)
    phases = curve_phases(curves, better="lower", guesses=guesses, progress=progress)
    splits = [
        Curve(f"{split} {score}", rows.step.to_numpy(float), rows[score].to_numpy(float))
        for split, rows in own_rows(answers, run.config.operation).dropna().groupby("split")
        for score in ("loss", "accuracy")
    ]
    changes = _with_tasks(phases.changes, run, own_rows(heldout, run.config.operation))
    return replace(phases, changes=changes, grokking=delays(splits), digits=run.config.digits)


def phases_by_operation(run: Run, patterns: Sequence[str] = (), progress: bool = False) -> Phases:
    """In a mixed run, a curve's name starts with its operation, as in "subtract - place 0"."""
    layout = run.config.layout
    if not layout.has_sign:
        return run_phases(run, patterns, progress)
    heldout, answers = run.heldout(), run.answers()
    found = {
        each: _phases(run_for(each, run), heldout, answers, (), progress)
        for each in layout.operations
    }
    if len(found) > 1:
        found = {each: _named_after(each, own) for each, own in found.items()}
    tables: dict[str, Any] = {
        table: labelled({each: getattr(own, table) for each, own in found.items()})
        for table in (*_OF_CURVES, "grokking")
    }
    kinds = {name: kind for own in found.values() for name, kind in own.kinds.items()}
    kinds = {name: kinds[name] for name in select(list(kinds), patterns)}
    for table in _OF_CURVES:
        tables[table] = tables[table][tables[table].curve.isin(kinds)].reset_index(drop=True)
    runs = {name: label for own in found.values() for name, label in own.runs.items()}
    caveats = {name: own.caveats[name] for own in found.values() for name in own.caveats}
    caveats = {name: caveats[name] for name in kinds if name in caveats}
    return Phases(
        tuple(kinds), digits=layout.digits, kinds=kinds, runs=runs, caveats=caveats, **tables
    )


def _named_after(operation: Operation, phases: Phases) -> Phases:
    names = {name: f"{operation.name} - {name}" for name in phases.names}
    tables = {table: getattr(phases, table).replace({"curve": names}) for table in _OF_CURVES}
    kinds = {names[name]: kind for name, kind in phases.kinds.items()}
    caveats = {names[name]: own for name, own in phases.caveats.items()}
    runs = dict.fromkeys(kinds, operation.name)
    return replace(phases, kinds=kinds, runs=runs, caveats=caveats, **tables)


def late_changes(run: Run) -> pd.DataFrame:
    """Changes in the mean loss once only UseSum9 is left to learn, so that small ones can show."""
    record = run.heldout()
    losses, heldout = own_losses(run, record), own_rows(record, run.config.operation)
    start = common_tasks_mastered(mastery(heldout, run.config.digits, run.config.operation))
    *_, mean = _loss_curves(losses[losses.step >= start])
    return _with_tasks(curve_phases([mean], better="lower").changes, run, heldout)


def _loss_curves(losses: pd.DataFrame) -> list[Curve]:
    """One for each place, and then their mean."""
    steps, values = losses.step.to_numpy(float), losses.drop(columns="step").to_numpy(float)
    curves = [Curve(place_name(place), steps, loss) for place, loss in enumerate(values.T)]
    return [*curves, Curve(MEAN, steps, values.mean(1))]


def _guesses(config: AnyConfig) -> dict[str, Guess]:
    """For each curve. Getting down to a blind guess is only learning which digits occur."""
    losses = {
        place_name(place): config.operation.guessing_loss(config.digits, place)
        for place in config.places
    }
    losses[MEAN] = float(np.mean(list(losses.values())))
    return {name: Guess(loss, span=TEN_DIGITS) for name, loss in losses.items()}


def _with_tasks(changes: pd.DataFrame, run: Run, heldout: pd.DataFrame) -> pd.DataFrame:
    """Name each change after the task whose held-out loss fell most."""
    config, skills = run.config, {}
    for place in config.places:
        shares = config.operation.case_shares(config.digits, place)
        skills[place_name(place)] = loss_by_skill(heldout, place, shares)
    skills[MEAN] = pd.concat(skills.values()).groupby("step").mean()
    # On a fixed set, the training loss can fall while nothing is learnt that holds elsewhere.
    unexplained = "Memorising" if run.recipe and run.recipe.train_size else "Unclear"
    rows = []
    for change in changes.to_dict("records"):
        fallen = _fallen(skills[change["curve"]], change["onset"], change["end"])
        # A sharp drop fits between two evaluations, so its size is read from those around it.
        total = skills[change["curve"]].sum(axis=1)
        before, after = total.loc[: change["onset"]], total.loc[change["end"] :]
        total_after = after.iloc[0] if len(after) else total.iloc[-1]
        heldout_fall = before.iloc[-1] - total_after
        generalises = heldout_fall >= (change["before"] - change["after"]) / 4
        task = fallen.idxmax() if generalises else unexplained
        rows.append({"task": task, **fallen.add_prefix("fall_")})
    return changes.join(pd.DataFrame(rows, columns=["task", *(f"fall_{t}" for t in DIGIT_TASKS)]))


def cascade_phases(heldout: pd.DataFrame) -> Phases:
    """Changes in the UseSum9-only curve, which the other tasks drown out in the training loss."""
    loss = cascade_loss(heldout).dropna()
    curve = Curve(USE_SUM9, np.asarray(loss.index, float), np.asarray(loss, float))
    return curve_phases([curve], better="lower")


def may_hide_changes(curves: pd.DataFrame, changes: pd.DataFrame, digits: int) -> bool:
    """An imported or tracked history has few points, and a drop can hide between two.

    So can the order of several places that are learnt by the second point.
    """
    at_once = 0
    for name, curve in curves.groupby("curve"):
        guess = np.log(2) if name == place_name(digits) else TEN_DIGITS
        jumps = curve.value.clip(upper=guess).diff() < -TEN_DIGITS / 4
        if len(curve) < MIN_POINTS or (jumps.any() and name not in set(changes.curve)):
            return True
        at_once += name != MEAN and jumps.iloc[1]
    return at_once > 1


def main_changes(changes: pd.DataFrame, digits: int) -> pd.DataFrame:
    """Each place's largest drop, indexed by place. A place with no change has a row of NaN."""
    by_size = changes.loc[(changes.after - changes.before).sort_values().index]
    largest = by_size.drop_duplicates("curve").set_index("curve")
    return largest.reindex([place_name(p) for p in range(digits + 1)]).reset_index(drop=True)


def main_falls(changes: pd.DataFrame, gradual: pd.DataFrame, digits: int) -> pd.DataFrame:
    """As `main_changes`, but a gradual fall counts too: it also tells when a place was learnt."""
    falls = gradual[gradual.after < gradual.before]
    found = [table for table in (changes, falls) if len(table)] or [changes]
    return main_changes(pd.concat(found, ignore_index=True), digits)


def separable(changes: pd.DataFrame) -> np.ndarray[tuple[int, int], np.dtype[np.bool_]]:
    """`[i, j]`: whether change i is clearly before change j, with neither midpoint in the other."""
    step, onset, end = (changes[name].to_numpy(float) for name in ("step", "onset", "end"))
    return np.asarray((step[:, None] < onset) & (end[:, None] < step))


def distinct_moments(changes: pd.DataFrame) -> int:
    """The size of the largest set of changes that are all separable from one another."""
    before = separable(changes.dropna(subset="step").sort_values("step"))
    longest: list[int] = []  # the longest chain that ends at each change
    for later in range(len(before)):
        longest.append(1 + max((longest[i] for i in np.flatnonzero(before[:, later])), default=0))
    return max(longest, default=0)


def _fallen(skills: pd.DataFrame, onset: float, end: float) -> "pd.Series[float]":
    ends = {task: np.interp([onset, end], skills.index, skills[task]) for task in DIGIT_TASKS}
    return pd.Series({task: start - stop for task, (start, stop) in ends.items()})
