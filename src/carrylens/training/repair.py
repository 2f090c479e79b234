"""Rounds of repair: find what a trained model still gets wrong, and train it on that."""

import math

import numpy as np
import pandas as pd
import torch
from numpy.random import default_rng
from torch import Tensor

from carrylens.addition.questions import Questions
from carrylens.addition.tasks import answer
from carrylens.proof.certificate import sampled_errors
from carrylens.proof.stored import OnProof, certify_run
from carrylens.runs.files import read_table, write_table
from carrylens.runs.recipe import Recipe
from carrylens.runs.run import Run

SAMPLED = 200_000
FED_BACK = 0.125  # of each batch
_STREAM = 3  # after those in `data.py`


def review_steps(recipe: Recipe) -> range:
    """Where the main training and each round of repair end."""
    return range(recipe.steps, recipe.most_steps + bool(recipe.repairs), recipe.repair_steps)


def review(run: Run, threads: int | None, on_proof: OnProof) -> bool:
    """Store the errors of the run's last checkpoint. Returns whether it is proved to have none."""
    assert run.recipe is not None
    # A proof is worth its minutes only when a sample finds nothing, or when no round is left.
    found, proved = (
        sampled_errors(run.model(), default_rng([run.seed or 0, _STREAM, run.step]), SAMPLED),
        False,
    )
    last = run.step == run.recipe.most_steps
    if last or not found:
        proof = certify_run(run, None, math.inf, threads, on_proof, until_wrong=not last)
        found, proved = found or list(proof.counterexamples), proof.flawless
    earlier = _stored(run).query("step < @run.step").to_dict("records")
    rows = [*earlier, *({"step": run.step, "question": question} for question in found)]
    write_table(run.path / "counterexamples.csv", pd.DataFrame(rows, columns=["step", "question"]))
    return proved


def counterexamples(run: Run) -> Questions:
    return Questions.parse(_stored(run).question, run.config.digits)


def fed_back(
    run: Run, errors: Questions | None, step: int, tokens: Tensor, digits: Tensor
) -> tuple[Tensor, Tensor]:
    """The batch, with some of its questions replaced by errors."""
    if not errors:
        return tokens, digits
    count = math.ceil(FED_BACK * len(tokens))
    chosen = errors[
        default_rng([run.seed or 0, _STREAM, step, 1]).integers(len(errors), size=count)
    ]
    true = answer(chosen).astype(np.int64)
    new = torch.from_numpy(run.config.layout.tokens(chosen, true)), torch.from_numpy(true)
    return torch.cat([new[0], tokens[count:]]), torch.cat([new[1], digits[count:]])


def _stored(run: Run) -> pd.DataFrame:
    path = run.path / "counterexamples.csv"
    return read_table(path) if path.exists() else pd.DataFrame(columns=["step", "question"])
