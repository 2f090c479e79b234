"""Does an imported or wrapped model really read the layout it was given?"""

from dataclasses import dataclass, replace
from itertools import product

import numpy as np
from numpy.random import default_rng

from carrylens.addition import samplers
from carrylens.addition.carries import answer
from carrylens.errors import InputError
from carrylens.model.batch import wanted_digits
from carrylens.model.forward import logits, most_at_once
from carrylens.model.layout import NAMED_LAYOUTS, Layout, token_order
from carrylens.model.transformer import Model, digit_loss
from carrylens.model.wrapped.models import WrappedFunction, WrappedModule
from carrylens.streams import Stream

QUESTIONS = 1000
FUNCTION_QUESTIONS = 100  # fewer, as a function answers one at a time
FIRST_QUESTIONS = 20  # most layouts fail all of these, and are asked no more
ADDS = 0.5  # the accuracy from which a model is taken to be read more or less rightly
CLEARLY_BETTER = 0.02  # well beyond what equally good layouts differ by on the same questions
NEVER_OVERFLOWED = 0.1  # a lead on the sums that fit which suggests that it saw no others


@dataclass(frozen=True)
class Score:
    accuracy: float  # on whole answers
    loss: float  # per digit


def layout_doubt(model: Model) -> str | None:
    """A warning if another layout does clearly better, or if the model hardly adds with its own."""
    if hint := better_layout(model):
        return hint
    given, accuracy = model.config.layout, score(model, QUESTIONS).accuracy
    said = _gets(model, accuracy)
    if not given.has_leading_digit:
        fitting = score(model, QUESTIONS, only_sums_that_fit=True).accuracy
        if fitting > max(accuracy + NEVER_OVERFLOWED, ADDS):
            return (
                f"{said}, but {fitting:.1%} of those that fit in {given.digits} digits. It may "
                "have seen only such sums. carrylens asks all sums, and expects their last digits"
            )
    if accuracy >= ADDS:
        return None
    if isinstance(model, WrappedModule):
        return f"{said}; unless it is meant to be that weak, check layout, digits and zero_token"
    return (
        f"{said}; unless it is meant to be that weak, check --layout, --heads, --activation "
        "and --zero-token, and import it into a new folder"
    )


def function_doubt(model: WrappedFunction) -> str | None:
    """A warning if a function drops the leading digit, or hardly adds."""
    digits = model.config.digits
    questions = samplers.uniform(default_rng(Stream.LAYOUT_CHECK), FUNCTION_QUESTIONS, digits)
    said, true = model.said(questions), answer(questions)
    right = said == true
    gets = f"the function gets {right.all(1).mean():.0%} of {len(questions)} answers right"
    if not said[:, -1].any() and right[:, :-1].all(1).mean() >= ADDS:
        return (
            f"{gets}, as it never gives a leading carry digit. If its model has none, wrap the "
            "module itself with a layout that leaves that slot out"
        )
    if right.all(1).mean() >= ADDS:
        return None
    return (
        f"{gets}; unless it is meant to be that weak, check digits, and how it pads, orders and "
        "reads them"
    )


def better_layout(model: Model) -> str | None:
    """A wrong layout can still score well, so the usual alternatives are always tried."""
    given = model.config.layout
    layouts = [given, *(Layout.parse(name, given.digits) for name in NAMED_LAYOUTS)]
    layouts += [_with_signs_swapped(layout) for layout in layouts]
    if not given.has_leading_digit:
        layouts = [_without_leading_digit(layout) for layout in layouts]
    hopeful = [layout for layout in layouts[1:] if accuracy_with(model, layout, FIRST_QUESTIONS)]
    accuracy = {
        layout: accuracy_with(model, layout, QUESTIONS)
        for layout in dict.fromkeys([given, *hopeful])
    }
    if max(accuracy.values()) < ADDS:
        found = _search_further(model)
        if found is not None:
            accuracy[found] = accuracy_with(model, found, QUESTIONS)
    best = max(accuracy, key=lambda layout: accuracy[layout])
    if accuracy[best] <= accuracy[given] + CLEARLY_BETTER:
        return None
    better = f"{_gets(model, accuracy[given])}, but {accuracy[best]:.1%} with"
    if isinstance(model, WrappedModule):
        return f"{better} layout='{_shown(model, best)}'"
    return f"{better} --layout '{best}'; import it into a new folder"


def _gets(model: Model, accuracy: float) -> str:
    layout = _shown(model, model.config.layout)
    return f"the model gets {accuracy:.1%} of answers right with the layout '{layout}'"


def _shown(model: Model, layout: Layout) -> str:
    """A wrapped module keeps its own token ids."""
    if not isinstance(model, WrappedModule):
        return str(layout)
    theirs = token_order(model.zero_token, model.config.vocabulary)
    return " ".join(str(theirs[int(slot)]) if slot.isdigit() else slot for slot in layout.slots)


def _search_further(model: Model) -> Layout | None:
    """Shorter sums, a start token, and no leading digit."""
    digit_counts = range(min(model.config.digits, 10), 0, -1)
    start_tokens = ["", *map(str, range(10, min(model.config.vocabulary, 16)))]
    for digits, words, start in product(digit_counts, NAMED_LAYOUTS.values(), start_tokens):
        whole = Layout.parse(f"{start} {words}", digits)
        for layout in dict.fromkeys([whole, _without_leading_digit(whole)]):
            if accuracy_with(model, layout, FIRST_QUESTIONS) > ADDS:
                return layout
    return None


def with_layout(model: Model, layout: Layout) -> Model:
    return replace(model, config=replace(model.config, layout=layout))


def score(model: Model, count: int, only_sums_that_fit: bool = False) -> Score:
    """On uniform questions, which are the same for every model with as many digits."""
    questions = samplers.uniform(default_rng(Stream.LAYOUT_CHECK), count, model.config.digits)
    if only_sums_that_fit:
        questions = questions[np.asarray(answer(questions)[:, -1] == 0)]
    questions = questions[: most_at_once(model)]
    out, true = logits(model, questions), wanted_digits(model.config.layout, questions)
    right = (out.argmax(-1) == true).all(1)
    return Score(right.double().mean().item(), digit_loss(out, true).mean().item())


def accuracy_with(model: Model, layout: Layout, count: int) -> float:
    # On a GPU, a position beyond a module's embedding would spoil every later call.
    if (
        isinstance(model, WrappedModule)
        and model.device.type != "cpu"
        and layout.length > model.config.layout.length
    ):
        return 0
    try:
        return score(with_layout(model, layout), count).accuracy
    except InputError:  # the model has too few tokens or positions for it
        return 0


def _without_leading_digit(layout: Layout) -> Layout:
    if layout.digits == 1:
        return layout
    return Layout(tuple(slot for slot in layout.slots if slot != f"c{layout.digits}"))


def _with_signs_swapped(layout: Layout) -> Layout:
    """The first two literal tokens exchanged: + and =, as a rule."""
    signs = [slot for slot in dict.fromkeys(layout.slots) if slot.isdigit()][:2]
    exchange = dict(zip(signs, signs[::-1], strict=True))
    return Layout(tuple(exchange.get(slot, slot) for slot in layout.slots))
