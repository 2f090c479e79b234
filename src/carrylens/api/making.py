"""Public functions that write a run or a study."""

import os
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from carrylens.addition.samplers import require_seed
from carrylens.api.arguments import PathLike, RunLike, open_run
from carrylens.api.studying import Study
from carrylens.errors import InputError
from carrylens.files import write_json
from carrylens.model.handbuilt import build_adder
from carrylens.progress import progress_bar
from carrylens.runs.run import Run
from carrylens.runs.saving import save_model
from carrylens.studies.folder import Member
from carrylens.studies.grid import Grid, read_grid
from carrylens.studies.plan import plan_given, plan_training
from carrylens.studies.study import run_study
from carrylens.studies.workers import WorkerOptions
from carrylens.training.loop import train_run
from carrylens.training.presets import preset_recipe


def train(
    preset: str = "quick",
    *,
    out: PathLike,
    seed: int = 0,
    device: str = "cpu",
    threads: int | None = None,
    progress: bool = True,
    **settings: Any,
) -> Run:
    """Train a preset, with any setting overridden, such as `steps=500`. Call again to resume."""
    preset = preset.lower()
    recipe = preset_recipe(preset, settings)
    almost = recipe.steps * (0.99 if recipe.repairs else 1)  # repairs take as long as they take
    with progress_bar("training", recipe.steps, progress) as update:
        return train_run(
            recipe,
            seed,
            Path(out),
            preset,
            device,
            threads,
            lambda step, loss: update(min(step, almost), f"step {step:,}, loss {loss:.3f}"),
            lambda share, wrong: update(almost, f"certifying: {share:.0%} done, {wrong:,} wrong"),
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
    """
    opened = [open_run(run) for run in runs]
    if not opened:
        members, given = _planned(preset, seeds, grid, settings), {}
    elif preset or seeds is not None or settings or grid:
        raise InputError("given runs are studied as they are: drop the preset, seeds and settings")
    else:
        members = plan_given(opened)
        given = {m.name: run.path.resolve() for m, run in zip(members, opened, strict=True)}
    options = WorkerOptions(jobs, scheduler, device, stack)
    remark = f"of {len(members)} runs" if len(members) > 1 else ""
    with progress_bar("study", len(members), progress) as update:
        found = run_study(Path(out), members, given, options, lambda done: update(done, remark))
    return Study(Path(out), found.findings, found.runs)


def _planned(
    preset: str | Sequence[str] | None,
    seeds: int | Iterable[int] | None,
    grid: Mapping[str, Sequence[Any]] | PathLike | None,
    settings: Mapping[str, Any],
) -> list[Member]:
    """Arguments override the study file."""
    asked = read_grid(Path(grid)) if isinstance(grid, str | os.PathLike) else Grid(grid=grid or {})
    preset = preset or asked.preset
    presets = [preset] if isinstance(preset, str) else preset
    seeds = asked.seeds if seeds is None else seeds
    return plan_training(presets, seeds, {**asked.settings, **settings}, asked.grid)
