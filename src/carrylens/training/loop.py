"""The one training loop. It saves as it goes, and a killed run resumes exactly."""

import math
import time
from collections.abc import Callable, Mapping
from contextlib import ExitStack
from functools import partial
from pathlib import Path

import numpy as np
import torch

from carrylens.errors import DivergedError, InputError
from carrylens.proof.stored import OnProof
from carrylens.runs.files import owning
from carrylens.runs.recipe import Recipe, differences
from carrylens.runs.run import COMPLETE, DIVERGED, MANIFEST, TRAINING, Run, load_run, save_manifest
from carrylens.training import data, heldout, repair
from carrylens.training.machine import choose_device, cpu_threads, require_threads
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
    on_proof: OnProof = lambda share, wrong: None,
) -> Run:
    """Train into `out`, or finish what was started there with the same recipe and seed."""
    if not isinstance(seed, int | np.integer) or not 0 <= seed <= MAX_SEED:
        raise InputError(f"the seed must be a whole number from 0 to {MAX_SEED}, not {seed!r}")
    (run,) = train_runs(recipe, {int(seed): out}, origin, device, threads, on_step, on_proof)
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
    on_proof: OnProof = lambda share, wrong: None,
) -> list[Run]:
    """Train each seed into its folder, all stacked in one batched call, as suits a GPU."""
    require_threads(threads)
    chosen, review = (
        choose_device(device),
        partial(repair.review, threads=threads, on_proof=on_proof),
    )
    questions = {s: heldout.make_heldout(recipe.digits, data.train_set(recipe, s)) for s in outs}
    with cpu_threads(threads or default_threads(recipe)), ExitStack() as folders:
        for out in outs.values():
            folders.enter_context(owning(out, MANIFEST))
        runs = {seed: _open(recipe, seed, out, origin) for seed, out in outs.items()}
        # A kill between two saves leaves seeds at different steps, and a stack must be at one.
        for start in {run.step for run in runs.values() if run.status == TRAINING}:
            ready = {s: r for s, r in runs.items() if (r.step, r.status) == (start, TRAINING)}
            _train(recipe, ready, start, questions, chosen, on_step, review)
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
    review: Callable[[Run], bool],
) -> None:
    models, alone = [data.initial_model(recipe, seed) for seed in runs], len(runs) == 1
    state = new_state(models[0], device) if alone else stacked_state(models, device)
    losses = np.zeros((len(runs), recipe.most_steps, recipe.digits + 1), np.float32)
    records = [
        Record(run, state if alone else unstacked(state, i), questions[seed], losses[i])
        for i, (seed, run) in enumerate(runs.items())
    ]
    reviews, stack = set(repair.review_steps(recipe)), list(records)
    evaluations, checkpoints = (
        evaluation_steps(recipe) | reviews,
        checkpoint_steps(recipe) | reviews,
    )

    def observe(record: Record, step: int) -> None:
        if step in evaluations:
            add_evaluation(record, step)
        if step in checkpoints:
            add_checkpoint(record, step)

    def settle(record: Record, step: int) -> None:
        """Where training may end: prove the model if the recipe asks for that."""
        if step not in record.checkpoints:  # its weights are no longer numbers
            return save(record, step, DIVERGED)
        if step in reviews:
            save(record, step, TRAINING)
        if (step in reviews and review(record.run)) or step == recipe.most_steps:
            save(record, step, COMPLETE)
        record.hard = repair.hard_questions(record.run)
        return None

    ends = reviews | {recipe.steps}
    for record in records:
        restore(record, evaluations) if start else observe(record, 0)
        record.hard = repair.hard_questions(record.run)
        if start in ends:
            settle(record, start)
    next_save = time.monotonic() + SAVE_SECONDS
    streams = zip(*(data.batches(recipe, seed, start) for seed in runs), strict=True)
    for step, fresh in enumerate(streams, start):
        # A seed that has ended stays in the stack, where it cannot touch the others, unrecorded.
        if not (records := [record for record in records if record.run.status == TRAINING]):
            return
        batches = [
            repair.fed_back(r.run, r.hard, step, *b) for r, b in zip(stack, fresh, strict=True)
        ]
        batch = batches[0] if alone else map(torch.stack, zip(*batches, strict=True))
        losses[:, step] = take_step(state, recipe, step, *batch).cpu().numpy()
        saving = (began := time.monotonic()) >= next_save
        for record in records:
            if not math.isfinite(record.losses[step].sum()):
                save(record, step, DIVERGED)
                continue
            observe(record, step + 1)
            if step + 1 in ends:
                settle(record, step + 1)
            elif saving:
                save(record, step + 1, TRAINING)
        if saving:
            now = time.monotonic()
            next_save = now + SAVE_SECONDS * max(
                (now - began) / SLOW_SAVE * (step + 1 not in ends), 1
            )
        on_step(step + 1, float(records[0].losses[step].mean()))
