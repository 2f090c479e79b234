"""The history of a model that was trained elsewhere: its scores on held-out questions, by step."""

from dataclasses import dataclass
from typing import cast

import pandas as pd
import torch

from carrylens.arithmetic.questions import Questions
from carrylens.model.any_model import AnyModel
from carrylens.model.batch import wanted_digits
from carrylens.model.forward import logits
from carrylens.model.layout import Layout
from carrylens.model.transformer import digit_loss
from carrylens.training import heldout

_ACCURACY = heldout.ANSWER_COLUMNS.index("accuracy")


@dataclass(frozen=True)
class Scores:
    """One step's part of the three tables of a run."""

    place_losses: list[float]  # on uniform questions; they stand in for the training loss
    cases: list[heldout.Row]
    answers: list[heldout.Row]  # one for each operation

    @property
    def best_accuracy(self) -> float:
        """Of whole answers, in the operation that the model is best at."""
        return max(cast(float, row[_ACCURACY]) for row in self.answers)


History = dict[int, Scores]  # by step, in order


def questions_for(layout: Layout) -> list[heldout.Heldout]:
    """For each operation."""
    return heldout.make_heldouts(layout, Questions.parse([], layout.digits))


def score_step(model: AnyModel, questions: list[heldout.Heldout], step: int) -> Scores:
    layout, losses, cases = model.config.layout, [], []
    answers: list[heldout.Row] = []
    for own in questions:
        test = own.splits["test"]
        out, true = logits(model, test), wanted_digits(layout, test)
        losses.append(digit_loss(out, true))  # [question, place]
        accuracy = (out.argmax(-1) == true).all(1).double().mean().item()
        label = [own.operation.name] if layout.has_sign else []
        answers.append((step, "test", len(test), losses[-1].mean().item(), accuracy, *label))
        cases += heldout.score_cases(model, own, step)
    return Scores(torch.cat(losses).mean(0).tolist(), cases, answers)


def history_tables(layout: Layout, history: History) -> dict[str, pd.DataFrame]:
    """By file name."""
    losses = pd.DataFrame([scores.place_losses for scores in history.values()], list(history))
    cases = [row for scores in history.values() for row in scores.cases]
    answers = [row for scores in history.values() for row in scores.answers]
    return heldout.history_tables(layout, losses, cases, answers)
