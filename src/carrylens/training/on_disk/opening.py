"""What a command finds in its folder: nothing, the run that it asks for, or a shorter one."""

import warnings
from dataclasses import replace
from pathlib import Path

from carrylens.runs.lineage import Start
from carrylens.runs.recipe import Recipe, differences
from carrylens.runs.run import (
    COMPLETE,
    DIVERGED,
    MANIFEST,
    TRAINING,
    Run,
    current_versions,
    load_run,
    save_manifest,
)
from carrylens.support.errors import InputError, InputWarning
from carrylens.training.forks import Fork, require_past_checkpoints
from carrylens.training.moments import OnStep
from carrylens.training.on_disk.inheriting import inherit


def open_run(asked: Run, may_go_further: bool) -> Run:
    """Claim the folder of a run that has not begun, or return the run that is there already."""
    if not (asked.path / MANIFEST).exists():
        save_manifest(asked)
        return asked
    run, recipe = load_run(asked.path), asked.recipe
    assert recipe is not None
    if run.recipe is None:
        raise InputError(f"{run.path} holds a model that was not trained here; choose a new folder")
    _require_same_start(run, asked.start)
    if may_go_further:
        # Training further moves `start_step`, and the command that does it does not say so.
        recipe = replace(recipe, start_step=run.recipe.start_step)
    changed = differences(run.recipe, recipe)
    if may_go_further and recipe.steps > run.recipe.steps:
        # How often to record may change with the number of steps.
        schedule = {name: getattr(recipe, name) for name in ("evaluations", "checkpoints")}
        changed = differences(replace(run.recipe, steps=recipe.steps, **schedule), recipe)
    if run.seed != asked.seed:
        changed.append(f"the seed is {run.seed} there, not {asked.seed}")
    if changed:
        raise InputError(
            f"{run.path} holds a run with other settings: {'; '.join(changed)}. "
            "Nothing was overwritten; choose a new folder."
        )
    if recipe.steps > run.recipe.steps:
        _require_able_to_go_further(run, recipe)
    return run


def new_run(
    recipe: Recipe, seed: int, out: Path, origin: str, threads: int, fork: Fork | None
) -> Run:
    """The run that is asked for, before its first step. Nothing is written."""
    run = Run(out, recipe.model_config(), origin, TRAINING, 0, (), recipe, seed, threads=threads)
    return run if fork is None else replace(run, config=fork.config, start=fork.start)


def begun(run: Run, fork: Fork | None, on_step: OnStep) -> Run:
    """A fork begins by taking over from its parent, which it never needs again."""
    if fork is None or run.checkpoints:
        return run
    if fork.parent is None:
        raise InputError(f"{run.path} has not begun, and its start, {fork.start.run}, is gone")
    return inherit(run, fork.parent, on_step)


def with_more_steps(run: Run, recipe: Recipe, threads: int, on_step: OnStep) -> Run:
    """A finished run made unfinished again, with what it has done as an earlier stage."""
    last = run.stages[-1]
    if last.recipe.cooldown:
        warnings.warn(
            f"the learning rate of {run.path} had cooled to 0 at step {run.step}, and now rises "
            f"again. So it will differ from a run of {recipe.steps} steps that never stopped",
            InputWarning,
            stacklevel=2,
        )
    longer = replace(
        run,
        recipe=replace(recipe, start_step=run.step),
        earlier=(*run.earlier, last),
        threads=threads,
        versions=current_versions(),
    )
    return inherit(longer, run, on_step)


def _require_same_start(run: Run, asked: Start | None) -> None:
    there = run.start
    if there is None and asked is None:
        return
    if there and asked and (there.step, there.fingerprint) == (asked.step, asked.fingerprint):
        return
    found, wanted = _described(there), _described(asked)
    if found == wanted:
        wanted = "the weights that it has now"
    raise InputError(
        f"{run.path} holds a run that started from {found}, not from {wanted}. "
        "Nothing was overwritten; choose a new folder."
    )


def _described(start: Start | None) -> str:
    if start is None:
        return "new weights"
    return f"{start.run or 'a given model'} at step {start.step}"


def _require_able_to_go_further(run: Run, recipe: Recipe) -> None:
    assert run.recipe is not None
    refusal = f"{run.path} cannot be trained further"
    if run.status == DIVERGED:
        raise InputError(f"{refusal}: it diverged. Fork it from a checkpoint, with a lower lr")
    if run.status != COMPLETE:
        raise InputError(f"{refusal} yet: first finish it, with steps={run.recipe.steps}")
    if recipe.repairs:
        raise InputError(f"{refusal}: repairs followed its steps. Fork it into a new folder")
    require_past_checkpoints(recipe, run.recipe, run.checkpoints)
