"""The one training loop. It saves as it goes, and a killed run resumes exactly."""

import math
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from functools import partial
from pathlib import Path

import numpy as np
import torch

from carrylens.addition.samplers import require_seed
from carrylens.errors import DivergedError, InputError
from carrylens.files import owning
from carrylens.proof.stored import OnProof
from carrylens.runs.recipe import Recipe, differences
from carrylens.runs.run import COMPLETE, DIVERGED, MANIFEST, TRAINING, Run, load_run, save_manifest
from carrylens.training import data, heldout, repair
from carrylens.training.machine import choose_device, cpu_threads, require_threads
from carrylens.training.mending import mended
from carrylens.training.optimiser import new_state, stacked_state, take_step, unstacked
from carrylens.training.record import Milestones, Record, milestones, observe, restore, save

SAVE_SECONDS = 10.0  # about the most work that a kill can cost
SLOW_SAVE = 0.3  # seconds; a slower save is made less often, so that it stays 3 % of the time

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
    require_seed(seed)
    (run,) = train_runs(recipe, {int(seed): out}, origin, device, threads, on_step, on_proof)
    if run.status == DIVERGED:
        raise DivergedError(
            f"{out} diverged at step {run.step}: its loss is no longer a number. "
            "A lower lr may help."
        )
    return run


# Notebooks often switch gradients off for good. Their mode is back in force after the call.
@torch.inference_mode(False)
@torch.enable_grad()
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
    chosen = choose_device(device)
    review = partial(repair.review, threads=threads, on_proof=on_proof)
    data.train_set(recipe, 0)  # an impossible set is refused before any folder is made

    def train_alone(seed: int, out: Path) -> Run:
        return train_runs(recipe, {seed: out}, origin, device, threads, on_step, on_proof)[0]

    with ExitStack() as held:
        for out in outs.values():
            held.enter_context(owning(out, MANIFEST))
        runs = {seed: _open(recipe, seed, out, origin) for seed, out in outs.items()}
        runs = {seed: mended(run, partial(train_alone, seed)) for seed, run in runs.items()}
        held.enter_context(cpu_threads(threads or default_threads(recipe)))
        # A kill between two saves leaves seeds at different steps, and a stack must be at one.
        for start in {run.step for run in runs.values() if run.status == TRAINING}:
            ready = {s: r for s, r in runs.items() if (r.step, r.status) == (start, TRAINING)}
            _train(recipe, ready, start, chosen, on_step, review)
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
    if run.seed != seed:
        changed.append(f"the seed is {run.seed} there, not {seed}")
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
    device: torch.device,
    on_step: OnStep,
    review: Callable[[Run], bool],
) -> None:
    due = milestones(recipe)
    models = [data.initial_model(recipe, seed) for seed in runs]
    alone = len(runs) == 1
    state = new_state(models[0], device) if alone else stacked_state(models, device)
    losses = np.zeros((len(runs), recipe.most_steps, recipe.digits + 1), np.float32)
    records = []
    for index, (seed, run) in enumerate(runs.items()):
        questions = heldout.make_heldout(recipe.digits, data.train_set(recipe, seed))
        record = Record(run, state if alone else unstacked(state, index), questions, losses[index])
        if start:
            restore(record)
        else:
            observe(record, 0, due)
        record.hard = repair.hard_questions(record.run)
        if start in due.ends:
            _settle(record, start, due, review)
        records.append(record)

    next_save = time.monotonic() + SAVE_SECONDS
    streams = zip(*(data.batches(recipe, seed, start) for seed in runs), strict=True)
    for step, fresh in enumerate(streams, start):
        # A seed that has ended stays in the stack, where it cannot touch the others, unrecorded.
        going = [record for record in records if record.run.status == TRAINING]
        if not going:
            return
        batches = [
            repair.fed_back(r.run, r.hard, step, *b) for r, b in zip(records, fresh, strict=True)
        ]
        batch = batches[0] if alone else map(torch.stack, zip(*batches, strict=True))
        losses[:, step] = take_step(state, recipe, step, *batch).cpu().numpy()
        for record in going:
            if not math.isfinite(record.losses[step].sum()):
                save(record, step, DIVERGED)
                continue
            observe(record, step + 1, due)
            if step + 1 in due.ends:
                _settle(record, step + 1, due, review)
        if time.monotonic() >= next_save:
            next_save = _save_progress(going, step + 1)
        on_step(step + 1, float(going[0].losses[step].mean()))


def _save_progress(records: Sequence[Record], step: int) -> float:
    """Returns the time at which to save again."""
    began = time.monotonic()
    for record in records:
        if record.run.status == TRAINING:
            save(record, step, TRAINING)
    now = time.monotonic()
    return now + SAVE_SECONDS * max((now - began) / SLOW_SAVE, 1)


def _settle(record: Record, step: int, due: Milestones, review: Callable[[Run], bool]) -> None:
    """Where training may end: prove the model if the recipe asks for that."""
    if step not in record.checkpoints:  # its weights are no longer numbers
        save(record, step, DIVERGED)
        return
    proved = False
    if step in due.reviews:
        save(record, step, TRAINING)
        proved = review(record.run)
    if proved or step == max(due.ends):
        save(record, step, COMPLETE)
    record.hard = repair.hard_questions(record.run)
