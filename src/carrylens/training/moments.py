"""AdamW's moments at a checkpoint, without which training cannot go on from it as it would have.

They are twice the size of the weights, so a run stores them at few of its checkpoints. At the
others they are recovered by training again from the last place where they are known. Such a replay
counts only if it arrives at the stored weights byte for byte.
"""

from collections.abc import Callable
from contextlib import suppress
from itertools import islice, pairwise
from pathlib import Path

import torch
from torch import Tensor

from carrylens.runs.lineage import Stage
from carrylens.runs.run import Run, fingerprint
from carrylens.runs.tensors import read_tensors, same_tensors
from carrylens.support.errors import DamagedError
from carrylens.training import data
from carrylens.training.machine import cpu_threads
from carrylens.training.optimiser import State, new_state, take_steps

STEPS_PER_CALL = 20  # Ctrl-C and the progress bar wait for one call
REMEMBERED_BYTES = 2**27

# Told, after each call of the engine, the number of steps done and the latest loss.
OnStep = Callable[[int, float], None]
Moments = dict[str, Tensor]  # under the names of `State.moments`

# By the fingerprint of the weights, oldest first. Experiments fork one checkpoint many times.
_replayed: dict[str, Moments] = {}


def moments_path(run: Run, step: int) -> Path:
    return run.path / "moments" / f"{step:07}.safetensors"


def state_at(run: Run, step: int, on_step: OnStep) -> State | None:
    """The state from which the run went on at a checkpoint; None if it cannot be had."""
    if (state := _known_state(run, run.stage_from(step), step)) is not None:
        return state
    stage = run.stage_from(step - 1)
    steps = [other for other in run.checkpoints if stage.first_step <= other <= step]
    for index in reversed(range(len(steps) - 1)):
        if (state := _known_state(run, stage, steps[index])) is not None:
            return _replay(run, stage, state, steps[index:], on_step)
    return None


@torch.no_grad()
def _known_state(run: Run, stage: Stage, step: int) -> State | None:
    model = run.own_model(step)
    state = new_state(model, torch.device("cpu"))
    if step == stage.optimiser_start:
        return state
    moments = _replayed.get(fingerprint(model))
    with suppress(DamagedError):  # most checkpoints have no such file
        moments = read_tensors(moments_path(run, step))
    if moments is None:
        return None
    for name, tensor in state.moments().items():
        tensor.copy_(moments[name])
    return state


def _replay(
    run: Run, stage: Stage, state: State, checkpoints: list[int], on_step: OnStep
) -> State | None:
    """Train from the first checkpoint to the last, and give up at any that comes out otherwise."""
    stream = data.batches(stage.recipe, stage.seed, checkpoints[0])
    with cpu_threads(stage.threads):
        for begin, end in pairwise(checkpoints):
            for first in range(begin, end, STEPS_PER_CALL):
                count = min(STEPS_PER_CALL, end - first)
                batches = data.stacked(list(islice(stream, count)), 0)
                losses = take_steps(state, stage.recipe, first, *batches, stage.optimiser_start)
                on_step(first + count, float(losses[-1].nanmean()))
            stored = run.own_model(end)
            if not same_tensors(state.model.weights, stored.weights):
                return None
            _remember(fingerprint(stored), state.moments())
    return state


def _remember(key: str, moments: Moments) -> None:
    _replayed[key] = {name: tensor.clone() for name, tensor in moments.items()}
    while sum(t.nbytes for kept in _replayed.values() for t in kept.values()) > REMEMBERED_BYTES:
        del _replayed[next(iter(_replayed))]
