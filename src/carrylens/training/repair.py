"""Rounds of repair: find what a trained model still gets wrong, and train it on that."""

import math
from contextlib import suppress
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from numpy.random import default_rng
from numpy.typing import NDArray
from torch import Tensor

from carrylens.arithmetic import tasks
from carrylens.arithmetic.addition import samplers
from carrylens.arithmetic.questions import Questions
from carrylens.model.batch import teacher_forced, true_digits
from carrylens.model.forward import logits
from carrylens.model.transformer import Model
from carrylens.proof.stored import OnProof, certify_run
from carrylens.proof.tables import UnprovableError
from carrylens.runs.run import Run
from carrylens.support.errors import DamagedError
from carrylens.support.files import read_table, write_table
from carrylens.support.streams import Stream

CLIMBERS = 4000
CLIMBS_PER_COLUMN = 25
FED_BACK = 0.25  # of each batch
_FILE, _COLUMNS = "hardest.csv", ["step", "question", "wrong"]


def review(run: Run, threads: int | None, on_proof: OnProof) -> bool:
    """Store the hardest questions for the last checkpoint. Returns whether it is proved right."""
    assert run.recipe is not None
    hardest, leads = climb(run.own_model(), _generator(run, run.step))
    found, proved = dict(zip(hardest.texts(), leads <= 0, strict=True)), False
    # A proof is worth its minutes only when the climb finds nothing, or when no round is left.
    last = run.step == run.recipe.most_steps
    if last or leads.min() > 0:
        with suppress(UnprovableError):  # weights gone wild; `certify` will say how
            proof = certify_run(run, None, math.inf, threads, on_proof, until_wrong=not last)
            found, proved = found | dict.fromkeys(proof.counterexamples, True), proof.flawless
    earlier = _stored(run).query("step < @run.step").to_numpy().tolist()
    rows = [*earlier, *((run.step, question, wrong) for question, wrong in found.items())]
    write_table(run.path / _FILE, pd.DataFrame(rows, columns=_COLUMNS))
    return proved


def climb(model: Model, rng: np.random.Generator) -> tuple[Questions, NDArray[np.float32]]:
    """The questions with the smallest leads found, by redrawing a column for as long as that helps.

    An error in a hundred million is out of a sample's reach, but its neighbours are nearly wrong.
    """
    digits = model.config.digits
    questions = samplers.spread(rng, samplers.uniform(rng, CLIMBERS, digits), 0.9)
    leads = _leads(model, questions)
    for _ in range(CLIMBS_PER_COLUMN * digits):
        column = np.arange(digits) == rng.integers(digits, size=(CLIMBERS, 1))
        tried = samplers.redraw(
            rng, questions, column, rng.choice([tasks.ANY, tasks.NINE], p=[0.8, 0.2])
        )
        new = _leads(model, tried)
        harder = (new < leads)[:, None]
        questions = Questions(
            np.where(harder, tried.a, questions.a), np.where(harder, tried.b, questions.b)
        )
        leads = np.minimum(leads, new)
    return questions, leads


def _leads(model: Model, questions: Questions) -> NDArray[np.float32]:
    """By how much the right digit beats every other, at the place where that is least."""
    out, true = logits(model, questions), true_digits(questions)[..., None]
    rival = out.scatter(-1, true, -math.inf).amax(-1)
    return (out.gather(-1, true)[..., 0] - rival).amin(-1).numpy()


def hard_questions(run: Run) -> Questions:
    """What a round draws from: the latest finds, and every error so far."""
    found = _stored(run).query("step <= @run.step")
    kept = found[found.wrong.astype(bool) | (found.step == found.step.max())]
    return Questions.parse(kept.question, run.config.digits)


def fed_back(
    run: Run, hard: Questions | None, step: int, tokens: Tensor, digits: Tensor
) -> tuple[Tensor, Tensor]:
    """The batch, with some of its questions replaced by hard ones."""
    assert run.recipe is not None
    if not hard or step < run.recipe.steps:  # a fork may have finds from its parent's repairs
        return tokens, digits
    count = math.ceil(FED_BACK * len(tokens))
    rng = _generator(run, step, 1)
    chosen = hard[rng.integers(len(hard), size=count)]
    new = teacher_forced(run.config.layout, chosen)
    return torch.cat([new[0], tokens[count:]]), torch.cat([new[1], digits[count:]])


def damaged_finds(run: Run) -> list[Path]:
    """The file of hard questions, if it cannot be read."""
    try:
        _stored(run)
    except DamagedError:
        return [run.path / _FILE]
    return []


def copy_finds(run: Run, source: Run | None, before: int) -> None:
    """Make the run's finds those that the source had made before a step."""
    found = pd.DataFrame() if source is None else _stored(source).query("step < @before")
    if len(found):
        write_table(run.path / _FILE, found)
    else:
        forget_finds(run)


def forget_finds(run: Run) -> None:
    if _has_finds(run):
        (run.path / _FILE).unlink()


def _generator(run: Run, *keys: int) -> np.random.Generator:
    assert run.recipe is not None and run.seed is not None
    return default_rng([run.recipe.seed_of_questions(run.seed), Stream.REPAIRS, *keys])


def _stored(run: Run) -> pd.DataFrame:
    return read_table(run.path / _FILE) if _has_finds(run) else pd.DataFrame(columns=_COLUMNS)


def _has_finds(run: Run) -> bool:
    """In a run that was never repaired, a file of that name is the user's."""
    return any(stage.recipe.repairs for stage in run.stages) and (run.path / _FILE).exists()
