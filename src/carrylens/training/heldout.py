"""The fixed questions on which a run is scored while it trains."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd
from numpy.random import default_rng
from numpy.typing import NDArray

from carrylens.addition import samplers, tasks
from carrylens.addition.questions import Questions, join
from carrylens.addition.streams import Stream
from carrylens.model.batch import wanted_digits
from carrylens.model.forward import LOGITS, read
from carrylens.model.transformer import Model, digit_loss
from carrylens.runs.run import Run
from carrylens.training import data

PER_CASE = 128  # a rare case gets as many questions as a common one
WHOLE_ANSWERS = 512

HELDOUT_COLUMNS = [
    "step",
    "place",
    "task",
    "count",
    "loss",
    "accuracy",
    "base_loss",
    "base_accuracy",
]
ANSWER_COLUMNS = ["step", "split", "count", "loss", "accuracy"]

Row = tuple[object, ...]


@dataclass(frozen=True)
class _PlaceTest:
    """One place's cases in one batch, with the answers that every scoring needs again."""

    place: int
    rows_of_case: dict[str, slice]
    questions: Questions
    answers: NDArray[np.integer[Any]]  # [question, place]
    base_digits: NDArray[np.integer[Any]]  # [question, choice]: the digit with and without a carry


@dataclass(frozen=True)
class Heldout:
    cases: list[dict[str, Questions]]  # by place; a case that cannot occur there is absent
    splits: dict[str, Questions]

    @cached_property
    def place_tests(self) -> list[_PlaceTest]:
        return [_place_test(place, cases) for place, cases in enumerate(self.cases) if cases]


def _place_test(place: int, cases: dict[str, Questions]) -> _PlaceTest:
    questions = join(list(cases.values()))
    borders = np.cumsum([0, *(len(own) for own in cases.values())]).tolist()
    rows_of_case = {case: slice(*ends) for case, ends in zip(cases, pairwise(borders), strict=True)}
    base = tasks.look_back(questions, 0)[:, place]
    choices = [base] if place == 0 else [base, (base + 1) % 10]  # no carry enters the units
    return _PlaceTest(place, rows_of_case, questions, tasks.answer(questions), np.stack(choices, 1))


def heldout_of(run: Run) -> Heldout:
    *earlier, train = [data.train_set(stage.recipe, stage.seed) for stage in run.stages]
    return make_heldout(run.config.digits, train, earlier)


def make_heldout(digits: int, train: Questions, earlier: Sequence[Questions] = ()) -> Heldout:
    """The same questions for every run with this many digits, less any that it trains on.

    `earlier` are the fixed sets that it, or its parent, has trained on before.
    """
    seen = join([*earlier, train])
    rng = default_rng(Stream.HELD_OUT)
    cases = []
    for place in range(digits + 1):
        drawn = {c: samplers.with_case(rng, 4 * PER_CASE, digits, place, c) for c in tasks.CASES}
        unseen = {case: samplers.without(q, seen)[:PER_CASE] for case, q in drawn.items()}
        cases.append({case: questions for case, questions in unseen.items() if len(questions)})
    # With a fixed set, the test curve is the result itself, and so is measured more finely.
    count = WHOLE_ANSWERS * (8 if len(train) else 1)
    test = samplers.without(samplers.uniform(rng, 4 * count, digits), seen)
    splits = {"train": train[: 2 * WHOLE_ANSWERS], "test": test[:count]}
    return Heldout(cases, {name: questions for name, questions in splits.items() if len(questions)})


def score_cases(model: Model, heldout: Heldout, step: int) -> list[Row]:
    """Rows of `HELDOUT_COLUMNS`. The `base_` scores forgive any guess about the carry."""
    rows: list[Row] = []
    for test in heldout.place_tests:
        if test.place not in model.config.places:  # a layout may lack the leading digit
            continue
        (out,) = read(model, test.questions, [LOGITS], (), [test.place], test.answers)
        # The softmax runs down the first axis, where PyTorch vectorises it across the questions.
        log_chances = out[:, 0].T.double().log_softmax(0).numpy()
        each, said = np.arange(len(out)), out[:, 0].numpy().argmax(1)
        true = test.answers[:, test.place]
        loss = -log_chances[true, each]
        with np.errstate(invalid="ignore"):  # a model that is diverging gives NaN
            base_loss = -np.logaddexp.reduce(log_chances[test.base_digits.T, each])
        base_right = (said == test.base_digits.T).any(0)
        scores = np.stack([loss, said == true, base_loss, base_right])
        for case, own in test.rows_of_case.items():
            count = own.stop - own.start
            rows.append((step, test.place, case, count, *scores[:, own].mean(1).tolist()))
    return rows


def score_answers(model: Model, splits: dict[str, Questions], step: int) -> list[Row]:
    """Rows of `ANSWER_COLUMNS`."""
    rows: list[Row] = []
    for split, questions in splits.items():
        true = wanted_digits(model.config.layout, questions)
        (out,) = read(model, questions, [LOGITS], answers=true.numpy())
        right = float((out.numpy().argmax(-1) == true.numpy()).all(1).mean())
        rows.append((step, split, len(questions), digit_loss(out, true).mean().item(), right))
    return rows


def history_tables(
    losses: pd.DataFrame, cases: list[Row], answers: list[Row]
) -> dict[str, pd.DataFrame]:
    """A run's history, by file name. `losses` has a row for each step and a column per place."""
    return {
        "train": losses.add_prefix("place_").reset_index(names="step"),
        "heldout": pd.DataFrame(cases, columns=HELDOUT_COLUMNS),
        "answers": pd.DataFrame(answers, columns=ANSWER_COLUMNS),
    }
