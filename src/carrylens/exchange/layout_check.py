"""Does an imported or wrapped model really have the layout and the operation it was given?"""

import numpy as np

from carrylens.exchange.layout_search import best_layout
from carrylens.exchange.scoring import (
    QUESTIONS,
    WORKS,
    accuracies,
    in_words,
    score_on,
    uniform_questions,
)
from carrylens.model.layout import Layout
from carrylens.model.token_ids import OUR_IDS, TokenIds
from carrylens.model.transformer import Model
from carrylens.model.wrapped.models import WrappedModule
from carrylens.operations.choices import answer
from carrylens.operations.operation import MINUS

NEVER_OVERFLOWED = 0.1  # a lead on the sums that fit which suggests that it saw no others


def layout_doubt(
    model: Model, ids: TokenIds = OUR_IDS, is_operation_given: bool = False
) -> str | None:
    """A warning if another reading does clearly better, or if the model mostly fails in its own."""
    if hint := better_layout(model, ids, is_operation_given):
        return hint
    given = model.config.layout
    own = accuracies(model, given, QUESTIONS)
    said = _gets(ids, given, own)
    if not given.has_leading_digit:
        sums = uniform_questions(given, QUESTIONS)
        fitting = score_on(model, sums[np.asarray(answer(sums)[:, given.digits] == 0)]).accuracy
        if fitting > max(own[0] + NEVER_OVERFLOWED, WORKS):
            return (
                f"{said}, but {fitting:.1%} of those that fit in {given.digits} digits. It may "
                "have seen only such sums. carrylens asks all sums, and expects their last digits"
            )
    if min(own) >= WORKS:
        return None
    return f"{said}; unless it is meant to be that weak, check {_what_to_check(model)}"


def better_layout(model: Model, ids: TokenIds, is_operation_given: bool = False) -> str | None:
    given, best = model.config.layout, best_layout(model, is_operation_given)
    if best == given:
        return None
    own, other = (accuracies(model, layout, QUESTIONS) for layout in (given, best))
    said, how = _gets(ids, given, own), _how_to_give(model, ids, best)
    if best.operation == given.operation and not best.has_sign:
        return f"{said}, but {other[0]:.1%} with {how}"
    if min(own) < WORKS <= max(own) and best.operation != given.operation:
        return f"{said}. If it only {best.operation}s, give {how}"
    both = "and" if min(own) >= WORKS and best.operation != given.operation else "but"
    return f"{said}, {both} {in_words(best, other)} with {how}"


def _gets(ids: TokenIds, layout: Layout, shares: list[float]) -> str:
    return f"the model gets {in_words(layout, shares)} right with the layout '{ids.theirs(layout)}'"


def _how_to_give(model: Model, ids: TokenIds, layout: Layout) -> str:
    is_other_operation = layout.operation != model.config.layout.operation
    if isinstance(model, WrappedModule):
        operation = f"operation='{layout.operation}', " if is_other_operation else ""
        return f"{operation}layout='{ids.theirs(layout)}'"
    operation = f"--operation {layout.operation} " if is_other_operation else ""
    return f"{operation}--layout '{ids.theirs(layout)}'; import it into a new folder"


def _what_to_check(model: Model) -> str:
    is_wrapped = isinstance(model, WrappedModule)
    names = ["layout", *(["digits"] if is_wrapped else ["heads", "activation"]), "zero_token"]
    if model.config.outputs > MINUS:  # it could write a sign
        names.insert(1, "operation")
    if model.config.layout.has_sign:
        names.append("sign_tokens")
    if not is_wrapped:
        names = [f"--{name.replace('_', '-')}" for name in names]
    listed = f"{', '.join(names[:-1])} and {names[-1]}"
    return listed if is_wrapped else f"{listed}, and import it into a new folder"
