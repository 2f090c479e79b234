"""What a run records as it trains, and how that is saved and picked up again."""

from bisect import bisect_right
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from numpy.typing import NDArray

from carrylens.addition.questions import Questions
from carrylens.errors import DamagedError
from carrylens.files import write_table
from carrylens.runs.recipe import Recipe
from carrylens.runs.run import TRAINING, Run, save_manifest
from carrylens.runs.tensors import read_tensors, write_tensors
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


@dataclass(frozen=True)
class Milestones:
    """The steps after which something is due."""

    evaluations: set[int]
    checkpoints: set[int]
    reviews: set[int]  # the end of the main training and of each round, if there are repairs
    ends: set[int]  # where training may stop

    def next_after(self, step: int) -> int:
        """The first later step at which anything is due."""
        return self._in_order[bisect_right(self._in_order, step)]

    @cached_property
    def _in_order(self) -> list[int]:
        return sorted(self.evaluations | self.checkpoints)


def milestones(recipe: Recipe) -> Milestones:
    """Evaluations are spaced as squares: dense for early changes, without neglecting late ones."""
    squares = np.linspace(0, 1, recipe.evaluations + 1) ** 2 * recipe.steps
    checkpoints = list(recipe.listed_checkpoints)
    if isinstance(recipe.checkpoints, int):
        geometric = np.geomspace(recipe.steps, min(10, recipe.steps), recipe.checkpoints)
        checkpoints = geometric.round().astype(int).tolist()
    ends = set(range(recipe.steps, recipe.most_steps + 1, recipe.repair_steps))
    return Milestones(
        evaluations={*squares.round().astype(int).tolist(), *ends},
        checkpoints={0, *checkpoints, *ends},
        reviews=ends if recipe.repairs else set(),
        ends=ends,
    )


def observe(record: Record, step: int, due: Milestones) -> None:
    model = record.state.model
    if step in due.evaluations:
        record.cases += heldout.score_cases(model, record.questions, step)
        record.answers += heldout.score_answers(model, record.questions.splits, step)
    if step in due.checkpoints and all(w.isfinite().all() for w in model.weights.values()):
        write_tensors(record.run.checkpoint_path(step), model.weights)
        record.checkpoints.append(step)


def save(record: Record, step: int, status: str) -> None:
    run = replace(record.run, step=step, status=status, checkpoints=tuple(record.checkpoints))
    losses = pd.DataFrame(record.losses[:step])
    tables = heldout.history_tables(losses, record.cases, record.answers)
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
def restore(record: Record) -> None:
    run = record.run
    stored = read_tensors(run.path / _state_name(run.step))
    for name, tensor in record.state.tensors().items():
        tensor.copy_(stored[name])
    record.losses[: run.step] = run.losses().drop(columns="step")
    record.cases.extend(run.heldout().itertuples(index=False, name=None))
    record.answers.extend(run.answers().itertuples(index=False, name=None))
    record.checkpoints.extend(run.checkpoints)


def damaged_state(run: Run, known: list[Path]) -> list[Path]:
    """What `restore` would miss in an unfinished run, besides the files `known` to be damaged."""
    assert run.recipe is not None
    damaged = []
    try:
        read_tensors(run.path / _state_name(run.step))
    except DamagedError:
        damaged.append(run.path / _state_name(run.step))
    due = {step for step in milestones(run.recipe).evaluations if step <= run.step}
    for name, read in (("heldout.csv", run.heldout), ("answers.csv", run.answers)):
        if run.path / name not in known and due - set(read().step):
            damaged.append(run.path / name)
    return damaged


def _state_name(step: int) -> str:
    # Named by step, so that the state which the manifest names outlives a kill in mid-save.
    return f"resume-{step}.safetensors"
