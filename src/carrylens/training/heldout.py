"""The fixed questions on which a run is scored while it trains."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
import torch
from numpy.random import default_rng

from carrylens.addition import samplers, tasks
from carrylens.addition.questions import Questions, join
from carrylens.addition.streams import Stream
from carrylens.model.batch import true_digits
from carrylens.model.forward import logits
from carrylens.model.transformer import Model, digit_loss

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
class Heldout:
    cases: list[dict[str, Questions]]  # by place; a case that cannot occur there is absent
    splits: dict[str, Questions]


def make_heldout(digits: int, train: Questions) -> Heldout:
    """The same questions for every run with this many digits, less any that it trains on."""
    rng = default_rng(Stream.HELD_OUT)
    cases = []
    for place in range(digits + 1):
        drawn = {c: samplers.with_case(rng, 4 * PER_CASE, digits, place, c) for c in tasks.CASES}
        unseen = {case: samplers.without(q, train)[:PER_CASE] for case, q in drawn.items()}
        cases.append({case: questions for case, questions in unseen.items() if len(questions)})
    # With a fixed set, the test curve is the result itself, and so is measured more finely.
    count = WHOLE_ANSWERS * (8 if len(train) else 1)
    test = samplers.without(samplers.uniform(rng, 4 * count, digits), train)
    splits = {"train": train[: 2 * WHOLE_ANSWERS], "test": test[:count]}
    return Heldout(cases, {name: questions for name, questions in splits.items() if len(questions)})


def score_cases(model: Model, heldout: Heldout, step: int) -> list[Row]:
    """Rows of `HELDOUT_COLUMNS`. The `base_` scores forgive any guess about the carry."""
    rows: list[Row] = []
    for place, cases in enumerate(heldout.cases):
        if not cases:
            continue
        questions = join(list(cases.values()))
        out = logits(model, questions, places=[place])[:, 0]
        true, said = true_digits(questions)[:, place], out.argmax(-1)
        base = torch.from_numpy(tasks.look_back(questions, 0)[:, place]).long()
        either = torch.stack([base, (base + 1) % 10] if place else [base], 1)
        base_loss = -out.double().log_softmax(1).gather(1, either).logsumexp(1)
        base_right = (said[:, None] == either).any(1)
        scores = np.stack([digit_loss(out, true), said == true, base_loss, base_right])
        ends = np.cumsum([len(q) for q in cases.values()])
        for case, part in zip(cases, np.split(scores, ends[:-1], axis=1), strict=True):
            rows.append((step, place, case, part.shape[1], *part.mean(1).tolist()))
    return rows


def score_answers(model: Model, splits: dict[str, Questions], step: int) -> list[Row]:
    """Rows of `ANSWER_COLUMNS`."""
    rows: list[Row] = []
    for split, questions in splits.items():
        out, true = logits(model, questions), true_digits(questions)
        right = (out.argmax(-1) == true).all(1).double().mean().item()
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
