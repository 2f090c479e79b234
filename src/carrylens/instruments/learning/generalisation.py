"""Memorising against generalising: the gap between training and test questions over time."""

import math
from dataclasses import dataclass

import pandas as pd

from carrylens.arithmetic.operations.choices import rows_of
from carrylens.arithmetic.operations.tables import own_rows
from carrylens.curves.delay import fitted_at, generalised_at
from carrylens.instruments.learning.timeline import common_tasks_mastered
from carrylens.runs.run import Run
from carrylens.training import data, heldout

LOW = 0.5  # on test questions: still wrong more often than right
WAIT = 3


@dataclass(frozen=True)
class Grokking:
    """Steps; NaN for what never happened."""

    fitted: float
    rose: float  # test accuracy is no longer low
    generalised: float

    @property
    def groks(self) -> bool | None:
        """None if the run ended before it could show: it might still generalise, given longer."""
        waited = self.rose - self.fitted >= WAIT * self.fitted
        if math.isfinite(self.rose) and not waited:
            return False
        return True if math.isfinite(self.generalised) else None


def grokking(answers: pd.DataFrame) -> Grokking:
    accuracy = _by_split(answers)
    rose = accuracy.index[accuracy.test >= LOW].to_series().min()
    return Grokking(fitted_at(accuracy.train), float(rose), generalised_at(accuracy.test))


def head_start(answers: pd.DataFrame, mastery: pd.DataFrame) -> float | None:
    """The largest lead of training over test accuracy before the common tasks are mastered.

    None if they never are, as there is then nothing for the lead to come before.
    """
    mastered = common_tasks_mastered(mastery)
    if math.isnan(mastered):
        return None
    accuracy = _by_split(answers)
    lead = (accuracy.train - accuracy.test)[accuracy.index < mastered]
    return float(max([0.0, *lead.dropna()]))


def recall(run: Run) -> pd.DataFrame:
    """`Run.answers` for fresh data: at each checkpoint, `train` is the questions last seen."""
    operation, rows = run.config.operation, []
    (own,) = heldout.heldouts_of(run)
    for step in run.checkpoints[1:]:
        seen = rows_of(operation, data.last_seen_by(run, step, heldout.WHOLE_ANSWERS))
        rows += heldout.score_answers(run.model(step), own.splits | {"train": seen}, step)
    columns = heldout.with_label(heldout.ANSWER_COLUMNS, run.config.layout)
    return own_rows(pd.DataFrame(rows, columns=columns), operation)


def _by_split(answers: pd.DataFrame) -> pd.DataFrame:
    table = answers.pivot(index="step", columns="split", values="accuracy")
    return table.reindex(columns=["train", "test"])
