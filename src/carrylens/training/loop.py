"""The one training loop. It saves as it goes, and a killed run resumes exactly."""

import math
import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from numpy.typing import NDArray

from carrylens.errors import DivergedError, InputError
from carrylens.runs.files import owning, write_table
from carrylens.runs.recipe import Recipe, differences
from carrylens.runs.run import (
    COMPLETE,
    DIVERGED,
    MANIFEST,
    TRAINING,
    Run,
    load_run,
    read_tensors,
    save_manifest,
    write_tensors,
)
from carrylens.training import data, heldout
from carrylens.training.machine import choose_device, cpu_threads
from carrylens.training.optimiser import State, new_state, take_step

SAVE_SECONDS = 10.0  # the most work that a kill can cost
MAX_SEED = 2**32 - 1

# Told the number of steps done and the latest loss.
OnStep = Callable[[int, float], None]


@dataclass(frozen=True)
class _Record:
    """The history so far, which grows in place."""

    losses: NDArray[np.float32]  # [step, place]
    cases: list[heldout.Row]
    answers: list[heldout.Row]
    checkpoints: list[int]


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
    seed = int(seed)  # JSON cannot store NumPy's integers
    if threads is not None and threads < 1:
        raise InputError(f"threads must be at least 1, not {threads}")
    # Small models are bound by the cost of each call, which more threads only raise.
    threads = threads or (1 if recipe.d_model <= 128 else torch.get_num_threads())
    chosen = choose_device(device)
    questions = heldout.make_heldout(recipe.digits, data.train_set(recipe, seed))
    with owning(out, MANIFEST), cpu_threads(threads):
        run = _open(recipe, seed, out, origin)
        if run.status == TRAINING:
            run = _train(run, recipe, seed, chosen, questions, on_step)
    if run.status == DIVERGED:
        raise DivergedError(
            f"{out} diverged at step {run.step}: its loss is no longer a number. "
            "A lower lr may help."
        )
    return run


def evaluation_steps(recipe: Recipe) -> set[int]:
    """Spaced as squares: dense enough for early changes, without neglecting late ones."""
    spaced = np.linspace(0, 1, recipe.evaluations + 1) ** 2 * recipe.steps
    return set(spaced.round().astype(int).tolist())


def checkpoint_steps(recipe: Recipe) -> set[int]:
    spaced = np.geomspace(recipe.steps, min(10, recipe.steps), recipe.checkpoints)
    return {0, *spaced.round().astype(int).tolist()}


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
    run: Run,
    recipe: Recipe,
    seed: int,
    device: torch.device,
    questions: heldout.Heldout,
    on_step: OnStep,
) -> Run:
    state = new_state(data.initial_model(recipe, seed), device)
    record = _Record(np.zeros((recipe.steps, recipe.digits + 1), np.float32), [], [], [])
    evaluations, checkpoints = evaluation_steps(recipe), checkpoint_steps(recipe)

    def observe(step: int) -> None:
        if step in evaluations:
            record.cases.extend(heldout.score_cases(state.model, questions, step))
            record.answers.extend(heldout.score_answers(state.model, questions.splits, step))
        if step in checkpoints and all(w.isfinite().all() for w in state.model.weights.values()):
            write_tensors(run.checkpoint_path(step), state.model.weights)
            record.checkpoints.append(step)

    if run.step:
        _restore(run, state, record, evaluations)
    else:
        observe(0)
    saved = time.monotonic()
    for step, (tokens, digits) in enumerate(data.batches(recipe, seed, run.step), run.step):
        record.losses[step] = take_step(state, recipe, step, tokens, digits).cpu().numpy()
        loss = float(record.losses[step].mean())
        if not math.isfinite(loss):
            return _save(replace(run, step=step, status=DIVERGED), state, record)
        observe(step + 1)
        if step + 1 < recipe.steps and time.monotonic() - saved >= SAVE_SECONDS:
            _save(replace(run, step=step + 1), state, record)
            saved = time.monotonic()
        on_step(step + 1, loss)
    status = COMPLETE if recipe.steps in record.checkpoints else DIVERGED
    return _save(replace(run, step=recipe.steps, status=status), state, record)


def _state_path(run: Run) -> Path:
    # Named by step, so that the state which the manifest names outlives a kill in mid-save.
    return run.path / f"resume-{run.step}.safetensors"


def _save(run: Run, state: State, record: _Record) -> Run:
    run = replace(run, checkpoints=tuple(record.checkpoints))
    losses = pd.DataFrame(record.losses[: run.step]).add_prefix("place_")
    write_table(run.path / "train.csv", losses.reset_index(names="step"))
    write_table(
        run.path / "heldout.csv", pd.DataFrame(record.cases, columns=heldout.HELDOUT_COLUMNS)
    )
    write_table(
        run.path / "answers.csv", pd.DataFrame(record.answers, columns=heldout.ANSWER_COLUMNS)
    )
    if run.status == TRAINING:
        write_tensors(_state_path(run), state.tensors())
    save_manifest(run)
    for path in run.path.glob("resume-*"):
        if run.status != TRAINING or path != _state_path(run):
            path.unlink()
    return run


@torch.no_grad()
def _restore(run: Run, state: State, record: _Record, evaluations: set[int]) -> None:
    stored = read_tensors(_state_path(run))
    for name, tensor in state.tensors().items():
        tensor.copy_(stored[name])
    record.losses[: run.step] = run.losses().drop(columns="step")
    for rows, table in [(record.cases, run.heldout()), (record.answers, run.answers())]:
        if any(step <= run.step for step in evaluations - set(table.step)):
            raise InputError(f"{run.path} cannot resume: its record of evaluations is truncated")
        rows.extend(table.itertuples(index=False, name=None))
    record.checkpoints.extend(run.checkpoints)
