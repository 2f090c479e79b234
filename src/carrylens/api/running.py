"""Public functions that run a study."""

import os
import warnings
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from carrylens.api.arguments import PathLike, RunLike, open_run
from carrylens.api.presets import split_presets
from carrylens.api.studying import Study
from carrylens.experiments import EXPERIMENTS
from carrylens.runs.run import Run
from carrylens.studies.experiment import Plan, make_plan
from carrylens.studies.own.applying import ModelFunction
from carrylens.studies.own.functions import own_table
from carrylens.studies.planning.grid import Grid, read_grid
from carrylens.studies.planning.request import Request
from carrylens.studies.stored.folder import PLAN, run_path
from carrylens.studies.stored.plan import published_plan, read_plan
from carrylens.studies.stored.sources import require_kept
from carrylens.studies.study import run_study
from carrylens.studies.workers.options import WorkerOptions
from carrylens.support.errors import InputError, InputWarning
from carrylens.support.progress import progress_bar
from carrylens.training.forks import StartLike

GridLike = Mapping[str, Sequence[Any]] | PathLike | None
Starts = StartLike | Study | Iterable[StartLike | Study]
_SWEEP = "sweep"  # the preset that `sweep` stands for


def study(
    *runs: RunLike,
    out: PathLike,
    preset: str | Sequence[str] | None = None,
    seeds: int | Iterable[int] | None = None,
    grid: GridLike = None,
    start: Starts | None = None,
    start_step: int | None = None,
    seeds_of: str | Sequence[str] | None = None,
    jobs: int | None = None,
    scheduler: str | None = None,
    device: str = "cpu",
    stack: int | None = None,
    progress: bool = True,
    **settings: Any,
) -> Study:
    """Judge every claim and write the report, on the given runs or else on newly trained ones.

    By default it trains 8 seeds of `quick`. Called again, it does only what is left to do.
    `seeds` is how many to train, from seed 0 up, or a list of the seeds themselves.
    `grid` maps settings to lists of values, or is the path of a study file in TOML. The path of
    another study's study.json trains that study again.

    A preset may also name another experiment than the paper's, as the reference lists them.

    With `start`, which is a run, a study or a list of them, it forks each of those runs at each
    point of the grid, as `train` would. Their seeds take the place of `seeds`.

    `seeds_of` declares that the given runs, which were not trained here, are seeds of a recipe with
    this name. It may also be a list, with a name for each run.
    """
    if start_step is not None:
        settings["start_step"] = start_step
    opened = [open_run(run) for run in runs]
    if not opened and seeds_of is not None:
        raise InputError("seeds_of is about given runs, and there are none")
    workers = WorkerOptions(jobs, scheduler, device, stack)
    request = Request(
        _listed(preset), seeds, settings, runs=opened, seeds_of=seeds_of, workers=workers
    )
    return _run(Path(out), _plan(request, grid, start), opened, workers, progress)


def sweep(
    *,
    out: PathLike,
    preset: str | Sequence[str] | None = None,
    seeds: int | Iterable[int] | None = None,
    grid: GridLike = None,
    tables: str | Sequence[str] = (),
    measure: ModelFunction | None = None,
    start: Starts | None = None,
    jobs: int | None = None,
    scheduler: str | None = None,
    device: str = "cpu",
    stack: int | None = None,
    progress: bool = True,
    **settings: Any,
) -> Study:
    """Train every seed at every point of a grid, and keep only each digit's drop and the accuracy.

    `tables` names more of a study's tables to keep. `measure` is a function of each finished model,
    as for `Study.measure`, and gives the table "measure". All else is as for `study`.
    """
    own = [] if measure is None else [own_table(measure)]
    workers = WorkerOptions(jobs, scheduler, device, stack)
    request = Request(
        _listed(preset), seeds, settings, tables=[*_listed(tables), *own], workers=workers
    )
    return _run(Path(out), _plan(request, grid, start, _SWEEP), [], workers, progress)


def _listed(names: str | Iterable[str] | None) -> list[str]:
    return [names] if isinstance(names, str) else list(names or ())


def _plan(request: Request, grid: GridLike, start: Starts | None, *chosen: str) -> Plan:
    """Arguments override a study file. `chosen` is the preset that the function stands for."""
    if not isinstance(grid, str | os.PathLike):
        asked = Grid(grid=grid or {})
    elif (path := Path(grid)).is_dir() or path.suffix.lower() == ".json":
        return _plan_again(path / PLAN if path.is_dir() else path, request, start, chosen)
    else:
        asked = read_grid(path)
    experiment, presets = split_presets([*chosen, *(request.presets or _listed(asked.preset))])
    start = asked.start if start is None else start
    request = replace(
        request,
        presets=presets,
        seeds=asked.seeds if request.seeds is None else request.seeds,
        settings={**asked.settings, **request.settings},
        grid=asked.grid,
        parents=None if start is None else _parents(start),
    )
    if "start" in request.settings or "start" in request.grid:
        raise InputError(
            "start is no setting: give start=, which may be a list of runs, beside the grid or at "
            "the top of its file"
        )
    return make_plan(experiment, request)


def _plan_again(file: Path, request: Request, start: Starts | None, chosen: Sequence[str]) -> Plan:
    own = [table for table in request.tables if not isinstance(table, str)]
    changes = request.shapes_recipes or request.runs or len(request.tables) > len(own)
    if changes or request.seeds is not None or start is not None:
        raise InputError(f"{file} fixes the recipes, seeds and tables: drop any that you gave")
    plan = published_plan(file, EXPERIMENTS)
    if chosen and plan.experiment.name not in chosen:
        raise InputError(f"{file} is not a sweep's: give it to `study`")
    if plan.own_tables and not own:
        message = f"{file} does not hold the function that made its table measure"
        warnings.warn(f"{message}, so that is left out", InputWarning, stacklevel=4)
    return plan.with_own_tables(own)


def _run(
    folder: Path, plan: Plan, runs: Sequence[Run], workers: WorkerOptions, progress: bool
) -> Study:
    given = {member.name: run for member, run in zip(plan.members, runs, strict=False)}
    remark = f"of {len(plan.members):,} runs" if len(plan.members) > 1 else ""
    title = "study" if plan.experiment.keeps_runs else "sweep"
    with progress_bar(title, len(plan.members), progress) as update:
        found = run_study(
            folder, plan, EXPERIMENTS, given, workers, lambda done: update(done, remark)
        )
    local = {member.name: member.local_run for member in plan.members if member.local_run}
    return Study(folder, found.findings, found.runs, local)


def _parents(start: Starts) -> list[StartLike]:
    """A study stands for the runs that it trained."""
    parents: list[StartLike] = []
    for given in start if isinstance(start, Iterable) and not isinstance(start, str) else [start]:
        path = given.path if isinstance(given, Study) else given
        if isinstance(path, str | os.PathLike) and (Path(path) / PLAN).exists():
            members = read_plan(Path(path), EXPERIMENTS).members
            require_kept(Path(path), members[0])
            parents += [run_path(Path(path), member) for member in members]
        else:
            parents.append(path)
    return parents
