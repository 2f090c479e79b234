"""A user's function, measured over the stored runs of a study."""

import warnings
from collections.abc import Iterable, Sequence
from numbers import Integral
from pathlib import Path
from typing import Any

import pandas as pd

from carrylens.runs.run import DIVERGED, Run, warn_if_cut_short
from carrylens.runs.tracked import CURVES_ONLY
from carrylens.studies.own.applying import Call, ModelFunction, make_calls
from carrylens.studies.own.functions import KEYS, rows_of
from carrylens.studies.stored.folder import Member
from carrylens.studies.stored.sources import find_runs
from carrylens.support.errors import InputError, InputWarning, UnmeasurableError

Steps = int | str | Iterable[int] | None


def measure_runs(
    folder: Path,
    members: Sequence[Member],
    function: ModelFunction,
    steps: Steps,
    jobs: int | None,
    progress: bool,
) -> pd.DataFrame:
    if isinstance(steps, Iterable) and not isinstance(steps, str):
        steps = list(steps)  # every run needs them, and a generator gives them only once
    runs = find_runs(folder, members)
    wanted = [(member, step) for member in members for step in _steps(runs[member.name], steps)]
    calls = {
        (member.name, step): Call(function, runs[member.name], step)
        for member, step in wanted
        if step in runs[member.name].checkpoints
    }
    results = dict(zip(calls, make_calls(list(calls.values()), jobs, progress), strict=True))

    rows, blank = [], set()
    for member, step in wanted:
        key = dict(zip(KEYS, (member.name, member.group, member.seed, step), strict=True))
        if (member.name, step) in results:
            rows += [key | row for row in rows_of(results[member.name, step])]
        else:  # a seed that fails must not drop out of sight
            rows.append(key)
            blank.add(member.name)
    if steps is None:
        for run in runs.values():
            warn_if_cut_short(run)
    if blank:
        message = f"{', '.join(sorted(blank))} diverged before some steps, whose rows are blank"
        warnings.warn(message, InputWarning, stacklevel=3)
    return pd.DataFrame(rows).astype({"seed": "Int64"})


def _steps(run: Run, asked: Steps) -> list[int]:
    if run.tracked_steps and not run.checkpoints:
        raise UnmeasurableError(CURVES_ONLY)
    if asked is None:
        return list(run.checkpoints[-1:])
    if isinstance(asked, str) and asked.lower() == "all":
        return list(run.checkpoints)
    steps: list[Any] = asked if isinstance(asked, list) else [asked]
    if not steps or not all(isinstance(step, Integral) for step in steps):
        raise InputError(f'steps must be "all" or a list of whole numbers, not {asked!r}')
    for step in steps:
        never_reached = run.status == DIVERGED and step >= run.step
        if step not in run.checkpoints and not never_reached:
            raise InputError(
                f"{run.name} has no checkpoint at step {step}; it has {list(run.checkpoints)}. "
                "To choose them, train with checkpoints=[...]."
            )
    return sorted({int(step) for step in steps})
