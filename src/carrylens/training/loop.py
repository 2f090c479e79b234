"""The one training loop. It saves as it goes, and a killed run resumes exactly."""

import math
import time
from collections.abc import Callable, Mapping
from contextlib import ExitStack
from pathlib import Path

import numpy as np
import torch

from carrylens.errors import DivergedError, InputError
from carrylens.runs.files import owning
from carrylens.runs.recipe import Recipe, differences
from carrylens.runs.run import COMPLETE, DIVERGED, MANIFEST, TRAINING, Run, load_run, save_manifest
from carrylens.training import data, heldout
from carrylens.training.machine import choose_device, cpu_threads
from carrylens.training.optimiser import new_state, stacked_state, take_step, unstacked
from carrylens.training.record import (
    Record,
    add_checkpoint,
    add_evaluation,
    checkpoint_steps,
    evaluation_steps,
    restore,
    save,
)

SAVE_SECONDS = 10.0  # about the most work that a kill can cost
SLOW_SAVE = 0.3  # seconds; a slower save is made less often, so that it stays 3 % of the time
MAX_SEED = 2**32 - 1

# Told the number of steps done and the latest loss.
OnStep = Callable[[int, float], None]


def train_run(
    recipe: Recipe,
    seed: int,
    out: Path,
    origin: str,
    device: str = "cpu",
    threads: int | None = None,
    on_step: OnStep = lambda step, loss: None,
) -> Run:
    """Train into `out`, or finish what was started there with the same recipe and seed."""
    if not isinstance(seed, int | np.integer) or not 0 <= seed <= MAX_SEED:
        raise InputError(f"the seed must be a whole number from 0 to {MAX_SEED}, not {seed!r}")
    (run,) = train_runs(recipe, {int(seed): out}, origin, device, threads, on_step)
    if run.status == DIVERGED:
        raise DivergedError(
            f"{out} diverged at step {run.step}: its loss is no longer a number. "
            "A lower lr may help."
        )
    return run


def train_runs(
    recipe: Recipe,
    outs: Mapping[int, Path],
    origin: str,
    device: str = "cpu",
    threads: int | None = None,
    on_step: OnStep = lambda step, loss: None,
) -> list[Run]:
    """Train each seed into its folder, all stacked in one batched call, as suits a GPU."""
    if threads is not None and threads < 1:
        raise InputError(f"threads must be at least 1, not {threads}")
    chosen = choose_device(device)
    questions = {s: heldout.make_heldout(recipe.digits, data.train_set(recipe, s)) for s in outs}
    with cpu_threads(threads or default_threads(recipe)), ExitStack() as folders:
        for out in outs.values():
            folders.enter_context(owning(out, MANIFEST))
        runs = {seed: _open(recipe, seed, out, origin) for seed, out in outs.items()}
        # A kill between two saves leaves seeds at different steps, and a stack must be at one.
        for start in {run.step for run in runs.values() if run.status == TRAINING}:
            ready = {s: r for s, r in runs.items() if (r.step, r.status) == (start, TRAINING)}
            _train(recipe, ready, start, questions, chosen, on_step)
        return [load_run(out) for out in outs.values()]


def default_threads(recipe: Recipe) -> int:
    """A small step is bound by the cost of each call, which more threads only raise."""
    work = recipe.batch_size * (recipe.digits + 1) * recipe.d_model * recipe.d_mlp
    return 1 if work < 2e7 else torch.get_num_threads()


def _open(recipe: Recipe, seed: int, out: Path, origin: str) -> Run:
    if not (out / MANIFEST).exists():
        run = Run(out, recipe.model_config(), origin, TRAINING, 0, (), recipe, seed)
        save_manifest(run)
        return run
    run = load_run(out)
    if run.recipe is None:
        raise InputError(f"{out} holds a model that was not trained here; choose a new folder")
    changed = differences(run.recipe, recipe)
    changed += [f"the seed is {run.seed} there, not {seed}"] * (run.seed != seed)
    if changed:
        raise InputError(
            f"{out} holds a run with other settings: {'; '.join(changed)}. "
            "Nothing was overwritten; choose a new folder."
        )
    return run


def _train(
    recipe: Recipe,
    runs: Mapping[int, Run],
    start: int,
    questions: Mapping[int, heldout.Heldout],
    device: torch.device,
    on_step: OnStep,
) -> None:
    models, alone = [data.initial_model(recipe, seed) for seed in runs], len(runs) == 1
    state = new_state(models[0], device) if alone else stacked_state(models, device)
    losses = np.zeros((len(runs), recipe.steps, recipe.digits + 1), np.float32)
    records = [
        Record(run, state if alone else unstacked(state, i), questions[seed], losses[i])
        for i, (seed, run) in enumerate(runs.items())
    ]
    evaluations, checkpoints = evaluation_steps(recipe), checkpoint_steps(recipe)

    def observe(record: Record, step: int) -> None:
        if step in evaluations:
            add_evaluation(record, step)
        if step in checkpoints:
            add_checkpoint(record, step)

    for record in records:
        restore(record, evaluations) if start else observe(record, 0)
    next_save = time.monotonic() + SAVE_SECONDS
    streams = zip(*(data.batches(recipe, seed, start) for seed in runs), strict=True)
    for step, batches in enumerate(streams, start):
        batch = batches[0] if alone else map(torch.stack, zip(*batches, strict=True))
        losses[:, step] = take_step(state, recipe, step, *batch).cpu().numpy()
        for record in records:
            if math.isfinite(record.losses[step].sum()):
                observe(record, step + 1)
            else:
                save(record, step, DIVERGED)
        # A diverged seed stays in the stack, where it cannot touch the others, but is not recorded.
        if not (records := [record for record in records if record.run.status == TRAINING]):
            return
        if step + 1 < recipe.steps and (began := time.monotonic()) >= next_save:
            for record in records:
                save(record, step + 1, TRAINING)
            now = time.monotonic()
            next_save = now + SAVE_SECONDS * max((now - began) / SLOW_SAVE, 1)
        on_step(step + 1, float(records[0].losses[step].mean()))
    for record in records:
        save(record, recipe.steps, COMPLETE if recipe.steps in record.checkpoints else DIVERGED)
