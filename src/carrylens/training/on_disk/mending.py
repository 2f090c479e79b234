"""Restore the damaged files of a trained run, by training it again.

A seed gives the same run again, but only on the same kind of machine, with the same libraries and
threads. So a finished run is trained again beside itself, and takes files from that copy only if
the copy agrees with all that is still sound. A fork, or a run that was trained further, is trained
again in the stages that it went through.
"""

import shutil
import warnings
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from carrylens.model.config import own_shape
from carrylens.runs.lineage import Stage, Start
from carrylens.runs.run import COMPLETE, TRAINING, Run, damaged_files, fingerprint, save_manifest
from carrylens.runs.tensors import same_tensors
from carrylens.support.errors import DamagedError, InputWarning
from carrylens.support.files import SCRATCH, write_atomic
from carrylens.training import repair
from carrylens.training.forks import Fork, Parent
from carrylens.training.moments import OnStep
from carrylens.training.on_disk import record
from carrylens.training.on_disk.inheriting import inherit

_COPY = f"{SCRATCH}mending"  # within the run, so a kill does not cost the second training either

# Trains a stage into a folder: from new weights, as a fork, or further.
TrainStage = Callable[[Stage, Path, Fork | None], Run]


def mended(run: Run, fork: Fork | None, train_stage: TrainStage, on_step: OnStep) -> Run:
    """The run with nothing damaged. The caller must own its folder."""
    damaged = damaged_files(run)
    if run.status == TRAINING and run.checkpoints:
        damaged += [*record.damaged_state(run, damaged), *repair.damaged_finds(run)]
    if not damaged:
        return run
    cause = f"{damaged[0]} is missing, truncated or damaged"
    warnings.warn(f"{cause}; training the run again to restore it", InputWarning, stacklevel=2)
    if run.status == TRAINING:
        return _rewound(run, damaged, fork, train_stage, on_step)
    copy = _trained_again(run, damaged, fork, train_stage)
    agrees = _agrees(run, copy, damaged)
    if agrees:
        for path in damaged:
            write_atomic(path, (copy.path / path.relative_to(run.path)).read_bytes())
    shutil.rmtree(copy.path)
    if not agrees:
        raise DamagedError(
            f"{cause}, and training here does not give the same run: it was made with another "
            "machine, version, stack or number of threads. Nothing was overwritten. Restore the "
            f"file from a copy, or move {run.path} away and repeat the command."
        )
    return run


def _rewound(
    run: Run, damaged: list[Path], fork: Fork | None, train_stage: TrainStage, on_step: OnStep
) -> Run:
    """An unfinished run goes back to its last stage's start, and writes the rest on its way."""
    if run.earlier:
        return inherit(run, mended(_before_going_further(run), fork, train_stage, on_step), on_step)
    if run.start:
        source = run if _past_is_sound(run, damaged) else _parent(run, damaged, fork)
        return inherit(run, source, on_step)
    run = replace(run, step=0, checkpoints=())
    save_manifest(run)
    repair.forget_finds(run)
    return run


def _before_going_further(run: Run) -> Run:
    """The finished run that it was. Its files are all still there, and later rows are ignored."""
    *earlier, last = run.earlier
    end = last.recipe.steps
    checkpoints = tuple(step for step in run.checkpoints if step <= end)
    finished = replace(run, status=COMPLETE, step=end, checkpoints=checkpoints)
    return replace(finished, earlier=tuple(earlier), **vars(last))


def _trained_again(
    run: Run, damaged: list[Path], fork: Fork | None, train_stage: TrainStage
) -> Run:
    out, last = run.path / _COPY, run.stages[-1]
    if last.recipe.start_step is None:
        return train_stage(last, out, None)
    shutil.rmtree(out, ignore_errors=True)  # what a kill left may have come by the other route
    if _past_is_sound(run, damaged):  # a fork of itself, with nothing changed
        step = last.first_step
        start = Start(run.path, step, fingerprint(run.own_model(step)), run.stages[:-1])
        return train_stage(
            last, out, Fork(last.recipe, last.seed, run.origin, own_shape(run.config), start, run)
        )
    if run.start:
        _parent(run, damaged, fork)
    for stage in run.earlier:
        train_stage(stage, out, fork)
    return train_stage(last, out, fork)


def _past_is_sound(run: Run, damaged: list[Path]) -> bool:
    """Whether nothing is damaged that was recorded before the last stage began."""
    began = run.stages[-1].first_step
    past = {run.checkpoint_path(step) for step in run.checkpoints if step <= began}
    if began > run.first_step:
        past |= {path for path in damaged if path.suffix == ".csv"}
    return past.isdisjoint(damaged)


def _parent(run: Run, damaged: list[Path], fork: Fork | None) -> Parent:
    assert run.start is not None
    if fork is None or fork.parent is None:
        raise DamagedError(
            f"{damaged[0]} is missing, truncated or damaged, and restoring it takes the run's "
            f"start, {run.start.run}, which is gone or damaged too. Nothing was overwritten. "
            "Put that back, or restore the file from a copy."
        )
    return fork.parent


def _agrees(run: Run, copy: Run, damaged: list[Path]) -> bool:
    if (run.status, run.step, run.checkpoints) != (copy.status, copy.step, copy.checkpoints):
        return False
    if run.optimiser_start != copy.optimiser_start:
        return False
    for step in run.checkpoints:
        sound = run.checkpoint_path(step) not in damaged
        if sound and not same_tensors(run.own_model(step).weights, copy.own_model(step).weights):
            return False
    # The losses vouch for the steps after the last sound checkpoint.
    if run.path / "train.csv" not in damaged:
        return run.losses().equals(copy.losses())
    if run.path / "heldout.csv" not in damaged:
        return run.heldout().equals(copy.heldout())
    return run.checkpoint_path(run.checkpoints[-1]) not in damaged
