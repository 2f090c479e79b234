"""How well a rule predicts a model's mistakes, on questions that played no part in fitting it.

Agreement on right digits proves little, as true addition has that too. So the scores are of wrong
digits, teacher-forced. *Recall*: of the model's wrong digits, the share for which the rule gives
the same digit. *Precision*: the same share of the rule's wrong digits.
"""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from numpy.random import default_rng

from carrylens.addition import carries, samplers
from carrylens.model.forward import logits
from carrylens.model.transformer import Model
from carrylens.questions import Integers, Questions, distinct
from carrylens.rules.form import PlaceRule, pairs_of, rule_answer
from carrylens.rules.questions import CASCADE_RICH, UNIFORM, cascade_rich
from carrylens.streams import Stream

QUESTIONS = 100_000  # uniform ones: the best one-layer models get under 1,000 of these wrong
CASCADE_QUESTIONS = 20_000
FAILURES = 100
_AT_ONCE = 5000  # keeps memory flat, also with a large vocabulary

RULE, LOOK_BACK, TRUE_ADDITION = "the rule", "look-back", "true addition"
GOOD, BAD, UNTESTED = "good", "bad", "untested"
GOOD_FIT = 0.6  # recall and precision: clearly more of the mistakes are predicted than are not
ENOUGH_MISTAKES = 30


def score_table(model: Model, rules: Sequence[PlaceRule], places: Sequence[int]) -> pd.DataFrame:
    """At these places: the rule, the closest look-back, and true addition."""
    rng, digits, rows = default_rng(Stream.RULE_SCORES), model.config.digits, []
    drawn = {
        UNIFORM: samplers.uniform(rng, QUESTIONS, digits),
        CASCADE_RICH: cascade_rich(rng, CASCADE_QUESTIONS, digits),
    }
    for name, questions in drawn.items():
        said = _said(model, questions, places)
        true = carries.answer(questions)[:, places]
        explanations = {
            RULE: rule_answer(rules, questions)[:, places],
            **_closest_look_back(questions, places, true, said),
            TRUE_ADDITION: true,
        }
        for explanation, predicted in explanations.items():
            row = {"questions": name, "explanation": explanation, "count": len(questions)}
            rows.append(row | shared_mistakes(true, said, predicted))
    return pd.DataFrame(rows)


def _said(model: Model, questions: Questions, places: Sequence[int]) -> Integers:
    parts = (questions[start : start + _AT_ONCE] for start in range(0, len(questions), _AT_ONCE))
    return np.vstack([logits(model, part, places=places).numpy().argmax(-1) for part in parts])


def shared_mistakes(true: Integers, said: Integers, predicted: Integers) -> dict[str, float]:
    """Counts of digits, and the shares that follow from them. A share of none is NaN."""
    model_wrong, its_wrong = int((said != true).sum()), int((predicted != true).sum())
    shared = int(((said != true) & (predicted == said)).sum())
    return {
        "model_wrong": model_wrong,
        "its_wrong": its_wrong,
        "shared": shared,
        "recall": shared / model_wrong if model_wrong else np.nan,
        "precision": shared / its_wrong if its_wrong else np.nan,
    }


def _closest_look_back(
    questions: Questions, places: Sequence[int], true: Integers, said: Integers
) -> dict[str, Integers]:
    """The one with the best balance of recall and precision. The deepest wins a tie."""
    # Deeper than 5, a look-back is true addition on nearly every question.
    reaches = range(1, min(questions.digits, 5) + 1)
    answers = {k: carries.look_back(questions, k)[:, places] for k in reaches}

    def balance(k: int) -> tuple[float, int]:
        found = shared_mistakes(true, said, answers[k])
        return found["shared"] / max(found["model_wrong"] + found["its_wrong"], 1), k

    k = max(answers, key=balance)
    return {f"{LOOK_BACK} {k}": answers[k]}


def deciding_score(scores: pd.DataFrame) -> "pd.Series[float] | None":
    """The rule's row for uniform questions; or for cascade-rich ones, if only those have enough
    mistakes, be they the model's or the rule's."""
    rows = scores[scores.explanation == RULE]
    telling = rows[np.maximum(rows.model_wrong, rows.its_wrong) >= ENOUGH_MISTAKES]
    return telling.iloc[0] if len(telling) else None


def fit_of(scores: pd.DataFrame) -> str:
    score = deciding_score(scores)
    if score is None:
        return UNTESTED
    return GOOD if score["recall"] >= GOOD_FIT and score["precision"] >= GOOD_FIT else BAD


def predicted_failures(model: Model, rules: Sequence[PlaceRule]) -> pd.DataFrame:
    """The wrong digits of which the rule is surest, among new questions. Only then is the model
    asked."""
    rng = default_rng(Stream.RULE_FAILURES)
    questions = distinct(cascade_rich(rng, CASCADE_QUESTIONS, model.config.digits))
    predicted, true = rule_answer(rules, questions), carries.answer(questions)
    sureness, pairs = np.zeros(true.shape), pairs_of(questions)
    for rule in rules:
        sureness[:, rule.place] = np.abs(rule.margin(pairs))
    sureness[predicted == true] = 0
    place = sureness.argmax(1)
    rows = np.argsort(-sureness.max(1), kind="stable")[:FAILURES]
    rows = rows[sureness[rows].any(1)]
    said = _said(model, questions[rows], model.config.places) if len(rows) else true[:0]
    table = pd.DataFrame(
        {
            "question": questions[rows].texts(),
            "place": place[rows],
            "digit": true[rows, place[rows]],
            "predicted": predicted[rows, place[rows]],
            "said": said[np.arange(len(rows)), place[rows]],
        }
    )
    return table.assign(confirmed=table.predicted == table.said)
