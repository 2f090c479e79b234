"""Give a run all that came before its `start_step`, so that it can be resumed from there.

A fork takes that from its parent. A run that is trained further takes it from itself.
"""

import warnings
from dataclasses import replace

import numpy as np
import torch

from carrylens.model.config import own_shape
from carrylens.model.transformer import Model
from carrylens.runs.run import TRAINING, Run
from carrylens.runs.tensors import write_tensors
from carrylens.support.errors import InputWarning
from carrylens.support.files import write_atomic
from carrylens.training import heldout, repair
from carrylens.training.forks import Parent, inherited_checkpoints
from carrylens.training.machine import cpu_threads
from carrylens.training.moments import OnStep, moments_path, state_at
from carrylens.training.on_disk.record import Record, copy_history, evaluate, save
from carrylens.training.optimiser import State, new_state


def inherit(run: Run, source: Parent, on_step: OnStep) -> Run:
    """The caller must own the folder. Until the last write, the run there is as it was."""
    step, last = run.stages[-1].first_step, run.stages[-1].recipe.steps
    state, optimiser_start = _starting_state(run, source, step, on_step)
    losses = np.zeros((step, len(run.config.places)), np.float32)
    run = replace(run, optimiser_start=optimiser_start)
    record = Record(run, state, heldout.heldouts_of(run), losses)
    if step > run.first_step:
        assert isinstance(source, Run)
        copy_history(record, source, step)
    # A history opens and closes with an evaluation. Else it has those of the parent, and no more.
    is_evaluated = any(row[0] == step for row in record.answers)
    if step in (run.first_step, last) and not is_evaluated:
        with cpu_threads(run.threads):
            evaluate(record, step)

    record.checkpoints = inherited_checkpoints(source, run.config, step)
    if not (isinstance(source, Run) and source.path == run.path):
        _copy_checkpoints(run, source, record.checkpoints)
    if step > optimiser_start:
        write_tensors(moments_path(run, step), state.moments())
    repair.copy_finds(run, source if isinstance(source, Run) else None, before=step)
    save(record, step, TRAINING)
    return record.run


def _starting_state(run: Run, source: Parent, step: int, on_step: OnStep) -> tuple[State, int]:
    """With the step at which its moments were last 0."""
    model = source.own_model(step) if isinstance(source, Run) else source
    if isinstance(source, Model):
        cause = "a model is weights alone"
    elif source.recipe is None:
        cause = f"{source.path} was not trained here"
    elif (state := state_at(source, step, on_step)) is None:
        cause = (
            f"{source.path} did not store it, and training here does not give that run again (it "
            "was made with another machine, version, stack or device)"
        )
    else:
        own = replace(state, model=Model(own_shape(run.config), state.model.weights))
        return own, source.stage_from(step).optimiser_start
    if step > 0:  # every run has a fresh optimiser at step 0
        warnings.warn(
            f"the optimiser's state at step {step} cannot be had: {cause}. Training goes on with "
            "a fresh optimiser, which warms up again, so it differs from a run that never stopped",
            InputWarning,
            stacklevel=2,
        )
    return new_state(Model(own_shape(run.config), model.weights), torch.device("cpu")), step


def _copy_checkpoints(run: Run, source: Parent, steps: list[int]) -> None:
    for step in steps:
        model = source.own_model(step) if isinstance(source, Run) else source
        write_tensors(run.checkpoint_path(step), model.weights)
        if isinstance(source, Run) and moments_path(source, step).exists():
            write_atomic(moments_path(run, step), moments_path(source, step).read_bytes())
