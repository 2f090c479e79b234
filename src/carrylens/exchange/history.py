"""The history of a model that was trained elsewhere: its scores on held-out questions, by step."""

from dataclasses import dataclass

import pandas as pd

from carrylens.model.batch import wanted_digits
from carrylens.model.forward import logits
from carrylens.model.layout import Layout
from carrylens.model.transformer import Model, digit_loss
from carrylens.questions import Questions
from carrylens.training import heldout


@dataclass(frozen=True)
class Scores:
    """One step's part of the three tables of a run."""

    place_losses: list[float]  # on uniform questions; they stand in for the training loss
    cases: list[heldout.Row]
    answers: heldout.Row

    @property
    def accuracy(self) -> float:
        """Of whole answers."""
        return float(pd.Series(self.answers, heldout.ANSWER_COLUMNS).accuracy)


History = dict[int, Scores]  # by step, in order


def questions_for(layout: Layout) -> heldout.Heldout:
    (questions,) = heldout.make_heldouts(layout, Questions.parse([], layout.digits))
    return questions


def score_step(model: Model, questions: heldout.Heldout, step: int) -> Scores:
    test = questions.splits["test"]
    out, true = logits(model, test), wanted_digits(model.config.layout, test)
    losses = digit_loss(out, true)  # [question, place]
    accuracy = (out.argmax(-1) == true).all(1).double().mean().item()
    answers = (step, "test", len(test), losses.mean().item(), accuracy)
    return Scores(losses.mean(0).tolist(), heldout.score_cases(model, questions, step), answers)


def history_tables(layout: Layout, history: History) -> dict[str, pd.DataFrame]:
    """By file name."""
    losses = pd.DataFrame([scores.place_losses for scores in history.values()], list(history))
    cases = [row for scores in history.values() for row in scores.cases]
    return heldout.history_tables(
        layout, losses, cases, [scores.answers for scores in history.values()]
    )
