"""Public functions that write a run or a study."""

import os
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from carrylens.api.arguments import PathLike, RunLike, open_run
from carrylens.api.presets import experiment_presets, split_presets
from carrylens.api.studying import Study
from carrylens.experiments import EXPERIMENTS
from carrylens.model.handbuilt import build_adder
from carrylens.runs.recipe import Recipe
from carrylens.runs.run import MANIFEST, Run, load_run
from carrylens.runs.saving import save_model
from carrylens.studies.experiment import make_plan
from carrylens.studies.planning.grid import Grid, read_grid
from carrylens.studies.planning.request import Request
from carrylens.studies.stored.folder import PLAN, run_path
from carrylens.studies.stored.plan import read_plan
from carrylens.studies.study import run_study
from carrylens.studies.workers.options import WorkerOptions
from carrylens.support.errors import InputError
from carrylens.support.files import write_json
from carrylens.support.progress import progress_bar
from carrylens.support.streams import require_seed
from carrylens.training.forks import StartLike, plan_fork
from carrylens.training.loop import train_run
from carrylens.training.presets import DEFAULT_PRESET, DEFAULT_SEED, preset_recipe

Starts = StartLike | Study | Iterable[StartLike | Study]


def train(
    preset: str = DEFAULT_PRESET,
    *,
    out: PathLike,
    seed: int = DEFAULT_SEED,
    start: StartLike | None = None,
    start_step: int | None = None,
    device: str = "cpu",
    threads: int | None = None,
    progress: bool = True,
    **settings: Any,
) -> Run:
    """Train a preset, with any setting overridden, such as `steps=500`. Call again to resume.

    Called again with more `steps`, it trains a finished run further.

    With `start`, it makes a fork, which goes on from that run's checkpoint at `start_step`, by
    default the last. The fork inherits the run's seed, settings and history, but for what is
    stated here, and `steps` still counts from step 0. `start` may also be `run.model(step)`,
    edited or not. That gives weights and their shape alone, and `start_step` is then 0 by default.
    """
    if (name := preset.lower()) in experiment_presets():
        raise InputError(f"{name} is a whole study, not one run: use `study --preset {name}`")
    settings, fork = settings | {"start_step": start_step}, None
    if start is None:
        origin = preset.lower()
        recipe = preset_recipe(origin, settings)
    else:
        stated_preset = None if preset is DEFAULT_PRESET else preset.lower()
        stated_seed = None if seed is DEFAULT_SEED else seed
        fork = plan_fork(start, stated_preset, stated_seed, settings, Path(out))
        recipe, seed, origin = fork.recipe, fork.seed, fork.origin
    _keep_study_whole(Path(out), recipe)
    almost = recipe.steps * (0.99 if recipe.repairs else 1)  # repairs take as long as they take
    with progress_bar("training", recipe.steps, progress) as update:
        return train_run(
            recipe,
            seed,
            Path(out),
            origin,
            device,
            threads,
            lambda step, loss: update(min(step, almost), f"step {step:,}, loss {loss:.3f}"),
            lambda share, wrong: update(almost, f"certifying: {share:.0%} done, {wrong:,} wrong"),
            fork,
        )


def _keep_study_whole(out: Path, recipe: Recipe) -> None:
    """A study's tables describe its runs as they were when they finished."""
    runs = out.resolve().parent
    if runs.name != "runs" or not (runs.parent / PLAN).exists() or not (out / MANIFEST).exists():
        return
    there = load_run(out).recipe
    if there and there.steps < recipe.steps:
        raise InputError(
            f"{out} belongs to a study, whose results describe it at step {there.steps}. To train "
            "it further, give it as the start of a fork in a new folder"
        )


def handbuilt(variant: str = "plain", *, out: PathLike, digits: int = 5, seed: int = 0) -> Run:
    """Store the adder whose circuit is known: `plain`, `shuffled` or `no-usesum9`.

    `planted.json` in the run says what each head and neuron was built to do.
    """
    require_seed(seed)
    built = build_adder(variant.lower(), digits, seed)
    run = save_model(built.model, f"hand-built ({variant.lower()})", Path(out))
    heads = [{"task": task, "columns_below": distance} for task, distance in built.head_roles]
    write_json(run.path / "planted.json", {"heads": heads, "neurons": built.neuron_tasks})
    return run


def study(
    *runs: RunLike,
    out: PathLike,
    preset: str | Sequence[str] | None = None,
    seeds: int | Iterable[int] | None = None,
    grid: Mapping[str, Sequence[Any]] | PathLike | None = None,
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
    `grid` maps settings to lists of values, or is the path of a study file in TOML.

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
    # Arguments override the study file.
    asked = read_grid(Path(grid)) if isinstance(grid, str | os.PathLike) else Grid(grid=grid or {})
    experiment, presets = split_presets(preset or asked.preset)
    start = asked.start if start is None else start
    request = Request(
        presets,
        seeds=asked.seeds if seeds is None else seeds,
        settings={**asked.settings, **settings},
        grid=asked.grid,
        parents=None if start is None else _parents(start),
        runs=opened,
        seeds_of=seeds_of,
        workers=WorkerOptions(jobs, scheduler, device, stack),
    )
    if "start" in request.settings or "start" in request.grid:
        raise InputError(
            "start is no setting: give start=, which may be a list of runs, beside the grid or at "
            "the top of its file"
        )
    plan = make_plan(experiment, request)
    given = {member.name: run for member, run in zip(plan.members, opened, strict=False)}
    remark = f"of {len(plan.members)} runs" if len(plan.members) > 1 else ""
    with progress_bar("study", len(plan.members), progress) as update:
        found = run_study(
            Path(out), plan, EXPERIMENTS, given, request.workers, lambda done: update(done, remark)
        )
    local = {member.name: member.local_run for member in plan.members if member.local_run}
    return Study(Path(out), found.findings, found.runs, local)


def _parents(start: Starts) -> list[StartLike]:
    """A study stands for the runs that it trained."""
    parents: list[StartLike] = []
    for given in start if isinstance(start, Iterable) and not isinstance(start, str) else [start]:
        path = given.path if isinstance(given, Study) else given
        if isinstance(path, str | os.PathLike) and (Path(path) / PLAN).exists():
            members = read_plan(Path(path), EXPERIMENTS).members
            parents += [run_path(Path(path), member) for member in members]
        else:
            parents.append(path)
    return parents
