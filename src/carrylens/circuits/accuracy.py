"""How often a model is right, and its answer to one sum."""

from collections.abc import Callable
from dataclasses import asdict, dataclass

import numpy as np
import pandas as pd
from numpy.random import default_rng
from numpy.typing import NDArray

from carrylens.addition import samplers, tasks
from carrylens.addition.questions import Questions, written
from carrylens.addition.streams import Stream
from carrylens.errors import InputError
from carrylens.model.batch import true_digits
from carrylens.model.forward import generate, logits
from carrylens.model.interventions import Interventions
from carrylens.model.transformer import Model, digit_loss
from carrylens.statistics import proportion

MAX_QUESTIONS = 100_000_000
DISTRIBUTIONS = {"uniform": samplers.uniform, "enriched": samplers.enriched}
_AT_ONCE = 20_000  # keeps memory flat


@dataclass(frozen=True, eq=False)
class Evaluation:
    """Whole answers, with a 95 % interval, and teacher-forced digits."""

    accuracy: float
    low: float
    high: float
    loss: float
    questions: int
    places: pd.DataFrame  # place, count, accuracy, low, high, loss
    depths: pd.DataFrame  # place, depth, count, accuracy, low, high
    distribution: str
    wrong: int  # whole answers


@dataclass(frozen=True, eq=False)
class Answer:
    """A model's greedy answer to one sum."""

    question: str
    answer: str
    expected: str
    places: pd.DataFrame  # place, depth, task, expected, answer, confidence


def overall_scores(scores: Evaluation) -> dict[str, object]:
    return {key: getattr(scores, key) for key in ("questions", "accuracy", "low", "high", "loss")}


def predictions(
    model: Model, questions: Questions, place: int, interventions: Interventions = ()
) -> NDArray[np.int64]:
    """The teacher-forced digit at one place."""
    return logits(model, questions, interventions, [place])[:, 0].argmax(-1).numpy()


def scored(right: int, count: int) -> dict[str, float]:
    estimate = proportion(right, count)
    return {"count": count, "accuracy": estimate.value, "low": estimate.low, "high": estimate.high}


def evaluate(
    model: Model,
    count: int,
    seed: int = 0,
    distribution: str = "uniform",
    on_progress: Callable[[int], None] = lambda done: None,
) -> Evaluation:
    """A greedy answer is right exactly when every teacher-forced digit is: one pass is enough."""
    if not 1 <= count <= MAX_QUESTIONS:
        raise InputError(f"questions must be from 1 to {MAX_QUESTIONS:,}, not {count:,}")
    if distribution not in DISTRIBUTIONS:
        raise InputError(
            f"unknown distribution {distribution!r}; choose from {', '.join(DISTRIBUTIONS)}"
        )
    samplers.require_seed(seed)
    rng, digits = default_rng([seed, Stream.EVALUATION]), model.config.digits
    whole, right, loss = 0, np.zeros(digits + 1, int), np.zeros(digits + 1)
    for done in range(0, count, _AT_ONCE):
        questions = DISTRIBUTIONS[distribution](rng, min(_AT_ONCE, count - done), digits)
        out, true = logits(model, questions), true_digits(questions)
        hits = (out.argmax(-1) == true).numpy()
        whole += int(hits.all(1).sum())
        right += hits.sum(0)
        loss += digit_loss(out, true).sum(0).numpy() / count
        on_progress(done + len(questions))
    places = [{"place": p, **scored(right[p], count), "loss": loss[p]} for p in range(digits + 1)]
    overall = asdict(proportion(whole, count))
    return Evaluation(
        accuracy=overall.pop("value"),
        **overall,
        loss=float(loss.mean()),
        questions=count,
        places=pd.DataFrame(places),
        depths=_by_depth(model, rng, min(max(count // (digits + 1) ** 2, 200), _AT_ONCE)),
        distribution=distribution,
        wrong=count - whole,
    )


def _by_depth(model: Model, rng: np.random.Generator, count: int) -> pd.DataFrame:
    """Deep carries are too rare to wait for, so each depth gets questions of its own."""
    rows = []
    for place in model.config.places:
        for depth in range(place + 1):
            questions = samplers.with_depth(rng, count, model.config.digits, place, depth)
            hits = predictions(model, questions, place) == tasks.answer(questions)[:, place]
            rows.append({"place": place, "depth": depth, **scored(hits.sum(), len(hits))})
    return pd.DataFrame(rows)


def ask(model: Model, text: str, interventions: Interventions = ()) -> Answer:
    question = Questions.parse(text, model.config.digits)
    said, confidence = generate(model, question, interventions)
    (answer,), (expected,) = written(said), written(tasks.answer(question))
    places = pd.DataFrame(
        {
            "place": model.config.places,
            "depth": tasks.depth(question)[0],
            "task": [tasks.DIGIT_TASKS[task] for task in tasks.digit_task(question)[0]],
            "expected": list(expected[::-1]),
            "answer": list(answer[::-1]),
            "confidence": confidence[0],
        }
    )
    return Answer(question.texts()[0], answer, expected, places)
