"""The one training loop. It saves as it goes, and a killed run resumes exactly."""

import time
from collections.abc import Callable, Iterator, Mapping, Sequence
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
from carrylens.training.optimiser import new_state, stacked_state, take_steps, unstacked
from carrylens.training.record import Milestones, Record, milestones, observe, restore, save

SAVE_SECONDS = 10.0  # about the most work that a kill can cost
SLOW_SAVE = 0.3  # seconds; a slower save is made less often, so that it stays 3 % of the time
CALL_SECONDS = 0.25  # Ctrl-C and the progress bar wait for one call of the engine

# Told, after each call of the engine, the number of steps done and the latest loss.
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

    next_save, step, pace = time.monotonic() + SAVE_SECONDS, start, 1
    streams = [data.batches(recipe, seed, start) for seed in runs]
    # A seed that has ended stays in the stack, where it cannot touch the others, unrecorded.
    while going := [record for record in records if record.run.status == TRAINING]:
        first, began = step, time.monotonic()
        step = min(first + pace, due.next_after(first))
        batches = _next_batches(records, streams, range(first, step))
        taken = take_steps(state, recipe, first, *batches).cpu().numpy()
        losses[:, first:step] = taken if alone else taken.swapaxes(0, 1)
        pace = _steps_per_call(step - first, time.monotonic() - began)
        for record in going:
            _record_steps(record, first, step, due, review)
        if time.monotonic() >= next_save:
            next_save = _save_progress(going, step)
        on_step(step, float(going[0].losses[step - 1].mean()))


def _next_batches(
    records: Sequence[Record], streams: Sequence[Iterator[data.Batch]], steps: range
) -> data.Batch:
    """Tokens and digits, with the step as their first axis and any stack's seed as their second."""
    by_seed = []
    for record, stream in zip(records, streams, strict=True):
        batches = [repair.fed_back(record.run, record.hard, step, *next(stream)) for step in steps]
        by_seed.append(_stacked(batches, 0))
    return by_seed[0] if len(by_seed) == 1 else _stacked(by_seed, 1)


def _stacked(batches: Sequence[data.Batch], axis: int) -> data.Batch:
    tokens, digits = zip(*batches, strict=True)
    return torch.stack(tokens, axis), torch.stack(digits, axis)


def _steps_per_call(steps: int, seconds: float) -> int:
    """As many as fit in `CALL_SECONDS`, going by the last call. The number changes no result."""
    return max(int(CALL_SECONDS * steps / max(seconds, 1e-4)), 1)


def _record_steps(
    record: Record, first: int, stop: int, due: Milestones, review: Callable[[Run], bool]
) -> None:
    is_finite = np.isfinite(record.losses[first:stop].sum(1))
    if not is_finite.all():
        save(record, first + int(is_finite.argmin()), DIVERGED)
        return
    observe(record, stop, due)
    if stop in due.ends:
        _settle(record, stop, due, review)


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
