"""What a run records as it trains, and how that is saved and picked up again."""

from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd
import torch
from numpy.typing import NDArray

from carrylens.addition.questions import Questions
from carrylens.errors import InputError
from carrylens.runs.files import write_table
from carrylens.runs.recipe import Recipe
from carrylens.runs.run import TRAINING, Run, read_tensors, save_manifest, write_tensors
from carrylens.training import heldout
from carrylens.training.optimiser import State


@dataclass
class Record:
    """One run's history so far, which grows in place."""

    run: Run  # as last saved
    state: State
    questions: heldout.Heldout
    losses: NDArray[np.float32]  # [step, place]
    cases: list[heldout.Row] = field(default_factory=list)
    answers: list[heldout.Row] = field(default_factory=list)
    checkpoints: list[int] = field(default_factory=list)
    hard: Questions | None = None  # fed back in rounds of repair


def evaluation_steps(recipe: Recipe) -> set[int]:
    """Spaced as squares: dense enough for early changes, without neglecting late ones."""
    spaced = np.linspace(0, 1, recipe.evaluations + 1) ** 2 * recipe.steps
    return set(spaced.round().astype(int).tolist())


def checkpoint_steps(recipe: Recipe) -> set[int]:
    spaced = np.geomspace(recipe.steps, min(10, recipe.steps), recipe.checkpoints)
    return {0, *spaced.round().astype(int).tolist()}


def add_evaluation(record: Record, step: int) -> None:
    model = record.state.model
    record.cases += heldout.score_cases(model, record.questions, step)
    record.answers += heldout.score_answers(model, record.questions.splits, step)


def add_checkpoint(record: Record, step: int) -> None:
    weights = record.state.model.weights
    if all(weight.isfinite().all() for weight in weights.values()):
        write_tensors(record.run.checkpoint_path(step), weights)
        record.checkpoints.append(step)


def save(record: Record, step: int, status: str) -> None:
    run = replace(record.run, step=step, status=status, checkpoints=tuple(record.checkpoints))
    tables = {
        "train": pd.DataFrame(record.losses[:step]).add_prefix("place_").reset_index(names="step"),
        "heldout": pd.DataFrame(record.cases, columns=heldout.HELDOUT_COLUMNS),
        "answers": pd.DataFrame(record.answers, columns=heldout.ANSWER_COLUMNS),
    }
    for name, table in tables.items():
        write_table(run.path / f"{name}.csv", table)
    if status == TRAINING:
        write_tensors(run.path / _state_name(step), record.state.tensors())
    save_manifest(run)
    record.run = run
    for path in run.path.glob("resume-*"):
        if status != TRAINING or path.name != _state_name(step):
            path.unlink()


@torch.no_grad()
def restore(record: Record, evaluations: set[int]) -> None:
    run = record.run
    stored = read_tensors(run.path / _state_name(run.step))
    for name, tensor in record.state.tensors().items():
        tensor.copy_(stored[name])
    record.losses[: run.step] = run.losses().drop(columns="step")
    for rows, table in [(record.cases, run.heldout()), (record.answers, run.answers())]:
        if any(step <= run.step for step in evaluations - set(table.step)):
            raise InputError(f"{run.path} cannot resume: its record of evaluations is truncated")
        rows.extend(table.itertuples(index=False, name=None))
    record.checkpoints.extend(run.checkpoints)


def _state_name(step: int) -> str:
    # Named by step, so that the state which the manifest names outlives a kill in mid-save.
    return f"resume-{step}.safetensors"
