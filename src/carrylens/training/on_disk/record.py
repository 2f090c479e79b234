"""What a run records as it trains, and how that is saved and picked up again."""

import math
import re
from bisect import bisect_right
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from numpy.typing import NDArray

from carrylens.arithmetic.questions import Questions
from carrylens.model.config import weight_shapes
from carrylens.runs.recipe import Recipe
from carrylens.runs.run import TRAINING, Run, save_manifest
from carrylens.runs.tensors import read_tensors, write_tensors
from carrylens.support.errors import DamagedError
from carrylens.support.files import write_table
from carrylens.training import heldout
from carrylens.training.moments import moments_path
from carrylens.training.optimiser import State

SMALL = 1_000_000  # weights, of which three times as many are still cheap to store
_STATE_NAME = re.compile(r"resume-\d+\.safetensors")


@dataclass
class Record:
    """One run's history so far, which grows in place."""

    run: Run  # as last saved
    state: State
    questions: list[heldout.Heldout]  # for each operation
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
    moments: set[int]  # the checkpoints at which AdamW's moments are stored too

    def next_after(self, step: int) -> int:
        """The first later step at which anything is due."""
        return self._in_order[bisect_right(self._in_order, step)]

    @cached_property
    def _in_order(self) -> list[int]:
        return sorted(self.evaluations | self.checkpoints)


def milestones(recipe: Recipe, can_replay: bool = True) -> Milestones:
    """Evaluations are spaced as squares: dense for early changes, without neglecting late ones.

    A stack or a GPU rounds in its own way, so that `moments.py` cannot replay its steps.
    """
    squares = np.linspace(0, 1, recipe.evaluations + 1) ** 2 * recipe.steps
    checkpoints = list(recipe.listed_checkpoints)
    if isinstance(recipe.checkpoints, int):
        geometric = np.geomspace(recipe.steps, min(10, recipe.steps), recipe.checkpoints)
        checkpoints = geometric.round().astype(int).tolist()
    ends = set(range(recipe.steps, recipe.most_steps + 1, recipe.repair_steps))
    moments = set(ends)
    size = sum(map(math.prod, weight_shapes(recipe.model_config()).values()))
    if not can_replay and (recipe.listed_checkpoints or size <= SMALL):
        moments |= set(checkpoints)
    return Milestones(
        evaluations={*squares.round().astype(int).tolist(), *ends},
        checkpoints={0, *checkpoints, *ends},
        reviews=ends if recipe.repairs else set(),
        ends=ends,
        moments=moments,
    )


def observe(record: Record, step: int, due: Milestones) -> None:
    model = record.state.model
    if step in due.evaluations:
        evaluate(record, step)
    if step in due.checkpoints and all(w.isfinite().all() for w in model.weights.values()):
        write_tensors(record.run.checkpoint_path(step), model.weights)
        record.checkpoints.append(step)
        if step in due.moments:
            write_tensors(moments_path(record.run, step), record.state.moments())
        else:  # those of an attempt that was killed need not fit these weights
            moments_path(record.run, step).unlink(missing_ok=True)


def evaluate(record: Record, step: int) -> None:
    model = record.state.model
    for questions in record.questions:
        record.cases += heldout.score_cases(model, questions, step)
        record.answers += heldout.score_answers(model, questions.splits, step)


def save(record: Record, step: int, status: str) -> None:
    run = replace(record.run, step=step, status=status, checkpoints=tuple(record.checkpoints))
    losses = pd.DataFrame(record.losses[:step])[run.first_step :]
    tables = heldout.history_tables(run.config.layout, losses, record.cases, record.answers)
    for name, table in tables.items():
        write_table(run.path / f"{name}.csv", table)
    if status == TRAINING:
        write_tensors(run.path / _state_name(step), record.state.tensors())
    save_manifest(run)
    record.run = run
    drop_old_states(run)


def drop_old_states(run: Run) -> None:
    """Keep only the state that the run would resume from."""
    needed = _state_name(run.step) if run.status == TRAINING else None
    for path in run.path.iterdir():
        if _STATE_NAME.fullmatch(path.name) and path.name != needed:
            path.unlink()


@torch.no_grad()
def restore(record: Record) -> None:
    run = record.run
    stored = read_tensors(run.path / _state_name(run.step))
    for name, tensor in record.state.tensors().items():
        tensor.copy_(stored[name])
    copy_history(record, run, run.step)
    record.checkpoints.extend(run.checkpoints)


def copy_history(record: Record, source: Run, step: int) -> None:
    """The losses and evaluations that the source had recorded by a step."""
    losses, cases, answers = source.losses(), source.heldout(), source.answers()
    record.losses[source.first_step : step] = losses[losses.step < step].drop(columns="step")
    record.cases.extend(cases[cases.step <= step].itertuples(index=False, name=None))
    record.answers.extend(answers[answers.step <= step].itertuples(index=False, name=None))


def damaged_state(run: Run, known: list[Path]) -> list[Path]:
    """What `restore` would miss in an unfinished run, besides the files `known` to be damaged."""
    damaged = []
    try:
        read_tensors(run.path / _state_name(run.step))
    except DamagedError:
        damaged.append(run.path / _state_name(run.step))
    due = {run.first_step}
    ends = [*(stage.first_step for stage in run.stages[1:]), run.step]
    for stage, end in zip(run.stages, ends, strict=True):
        due |= {s for s in milestones(stage.recipe).evaluations if stage.first_step < s <= end}
    for name, read in (("heldout.csv", run.heldout), ("answers.csv", run.answers)):
        if run.path / name not in known and due - set(read().step):
            damaged.append(run.path / name)
    return damaged


def _state_name(step: int) -> str:
    # Named by step, so that the state which the manifest names outlives a kill in mid-save.
    return f"resume-{step}.safetensors"
