"""Why a model got one sum wrong, according to its rule."""

import numpy as np

from carrylens.addition import carries
from carrylens.model.transformer import Model
from carrylens.questions import Questions
from carrylens.rules.fitting import fit_place
from carrylens.rules.form import PlaceRule, carry_free, pairs_of
from carrylens.rules.rule import quickest_form, why_the_carry_may_leak
from carrylens.rules.scoring import GOOD, deciding_score, fit_of, score_table
from carrylens.rules.terms import HAS_A_SAY, rule_say

_VOTES_TOLD = 5


def why_wrong(model: Model, text: str, answer: str) -> str | None:
    """None, unless the rule makes the same mistake, fits well at that place, and can say how.

    Only the first wrong digit that the model wrote is explained. Until then it had read true
    digits, as it did when the rule was fitted. So one place's rule is enough, which is quick.
    """
    question = Questions.parse(text, model.config.digits)
    said, true = answer[::-1], carries.answer(question)[0]
    wrong = [place for place in model.config.places if said[place] != str(true[place])]
    if not wrong or why_the_carry_may_leak(model):
        return None
    place = min(wrong, key=lambda place: model.config.layout.positions[place])
    plain = carry_free(question)[0, place]
    if place == 0 or said[place] not in (str(plain), str((plain + 1) % 10)):
        return None  # no mistake about a carry

    model = quickest_form(model)
    rule = fit_place(model, place)
    if str(rule.digit(question)[0]) != said[place]:
        return None
    scores = score_table(model, [rule], [place])
    score = deciding_score(scores)
    if score is None or fit_of(scores) != GOOD:
        return None
    return (
        f"{_account(rule, question)} This comes from the model's rule, which at that place "
        f"predicts {score['recall']:.0%} of its wrong digits with a precision of "
        f"{score['precision']:.0%}."
    )


def _account(rule: PlaceRule, question: Questions) -> str:
    if all(rule_say(rule, column) < HAS_A_SAY for column in range(rule.place)):
        return (
            f"At place {rule.place}, no lower column has a say of even {HAS_A_SAY:.0%}: the digit "
            "mostly ignores the carry that they give."
        )
    pairs = pairs_of(question)
    signal, threshold = rule.signal(pairs)[0], rule.threshold(pairs)[0]
    decimals = next((n for n in range(2, 9) if round(signal, n) != round(threshold, n)), 9)
    votes = [
        f"{rule.terms[column, pairs[column, 0]] * rule.gain(pairs, column)[0]:+z.{decimals}f} from "
        f"column {column} ({question.a[0, column]}+{question.b[0, column]})"
        for column in reversed(range(rule.place))
    ]
    if signal >= threshold:
        side, outcome = "over", "so the model added a carry that does not come"
    else:
        side, outcome = "under", "so the model missed the carry"
    which = "The nearest votes" if len(votes) > _VOTES_TOLD else "The votes"
    return (
        f"At place {rule.place} the carry signal was {signal:z.{decimals}f}, {side} its threshold "
        f"of {threshold:z.{decimals}f}, {outcome}. "
        f"{which} were {', '.join(votes[:_VOTES_TOLD])}.{_odd_threshold(rule, question, decimals)}"
    )


def _odd_threshold(rule: PlaceRule, question: Questions, decimals: int) -> str:
    """The votes are not to blame if they would have been right against the usual threshold."""
    pairs = pairs_of(question)
    usual = np.median(rule.terms[rule.place :], axis=1)  # each column's part of it
    if (rule.signal(pairs)[0] >= usual.sum()) == (rule.margin(pairs)[0] >= 0):
        return ""
    own = [rule.terms[column, pairs[column, 0]] for column in range(rule.place, rule.digits + 1)]
    column = rule.place + int(np.abs(own - usual).argmax())
    return (
        f" The usual threshold, {usual.sum():z.{decimals}f}, would have given the right digit. It "
        f"was moved most by column {column} ({question.a[0, column]}+{question.b[0, column]})."
    )
