"""Look for the layout and the operation with which someone else's model does best."""

from dataclasses import replace
from itertools import product

from carrylens.arithmetic.operations.choices import CHOICES, MIXED
from carrylens.arithmetic.operations.operation import MINUS, PLUS
from carrylens.exchange.scoring import CLEARLY_BETTER, QUESTIONS, WORKS, accuracies
from carrylens.exchange.their_layout import needs_sign
from carrylens.model.any_model import AnyModel
from carrylens.model.layout import NAMED_LAYOUTS, OP, SIGN, SIGNED_LAYOUTS, Layout
from carrylens.support.errors import InputError

FIRST_QUESTIONS = 20  # most layouts fail all of these, and are asked no more


def best_layout(model: AnyModel, is_operation_given: bool) -> Layout:
    """Its own, unless another does clearly better, or shows that it knows other operations.

    A user may choose to study one operation of a mixed model, so that choice is not questioned.
    """
    given = model.config.layout
    best = _best_for(model, given.operation)
    if _works(model, best):
        return best if is_operation_given else _as_mixed_if_it_works(model, best)
    for operation in CHOICES[MIXED]:
        if operation.name != given.operation:
            other = _best_for(model, operation.name)
            if _works(model, other):
                return _as_mixed_if_it_works(model, other)
    return best


def _best_for(model: AnyModel, operation: str) -> Layout:
    """A wrong layout can still score well, so the usual alternatives are always tried."""
    given = model.config.layout
    own = given if operation == given.operation else _restated(given, operation)
    layouts = [Layout.parse(words, given.digits, operation) for words in _usual(operation)]
    layouts = layouts if own is None else [own, *layouts]
    if own is not None:  # its signs may be unlike those of any named layout
        layouts += [_backwards(own, numbers) for numbers in ("c", "ab", "abc")]
    layouts += [_with_literals_swapped(layout) for layout in layouts]
    if not given.has_leading_digit:
        layouts = [_without_leading_digit(layout) for layout in layouts]
    first, *others = dict.fromkeys(layouts)
    hopeful = [layout for layout in others if _accuracy(model, layout, FIRST_QUESTIONS)]
    accuracy = {layout: _accuracy(model, layout, QUESTIONS) for layout in [first, *hopeful]}
    if max(accuracy.values()) < WORKS:
        found = _search_further(model, operation)
        if found is not None:
            accuracy[found] = _accuracy(model, found, QUESTIONS)
    best = max(accuracy, key=lambda layout: accuracy[layout])
    return best if accuracy[best] > accuracy[first] + CLEARLY_BETTER else first


def _search_further(model: AnyModel, operation: str) -> Layout | None:
    """Shorter numbers, a start token, and no leading digit."""
    digit_counts = range(min(model.config.digits, 10), 0, -1)
    lowest = MINUS + 1 if needs_sign(operation) else 10
    start_tokens = ["", *map(str, range(lowest, min(model.config.vocabulary, 16)))]
    for digits, words, start in product(digit_counts, _usual(operation), start_tokens):
        whole = Layout.parse(f"{start} {words}", digits, operation)
        for layout in dict.fromkeys([whole, _without_leading_digit(whole)]):
            if _accuracy(model, layout, FIRST_QUESTIONS) > WORKS:
                return layout
    return None


def _usual(operation: str) -> list[str]:
    named = SIGNED_LAYOUTS if needs_sign(operation) else NAMED_LAYOUTS
    return list(dict.fromkeys(named.values()))


def _as_mixed_if_it_works(model: AnyModel, layout: Layout) -> Layout:
    mixed = _restated(layout, MIXED)
    return mixed if mixed is not None and _works(model, mixed) else layout


def _works(model: AnyModel, layout: Layout) -> bool:
    return _accuracy(model, layout, QUESTIONS) >= WORKS


def _accuracy(model: AnyModel, layout: Layout, count: int) -> float:
    """A mixed model is as good as its weaker operation."""
    return min(accuracies(model, layout, count))


def _restated(layout: Layout, operation: str) -> Layout | None:
    """The same order of tokens for another operation, if it has the signs that this needs."""
    slots = list(layout.slots)
    if not needs_sign(operation):
        slots = [str(PLUS) if slot in (OP, SIGN) else slot for slot in slots]
    else:
        # As a rule, the question has the first + or -, and the answer the second.
        fixed = [index for index, slot in enumerate(slots) if slot in (str(PLUS), str(MINUS))]
        missing = [slot for slot in (OP, SIGN) if slot not in slots]
        if len(fixed) == len(missing) and len({slots[index] for index in fixed}) == 1:
            for index, slot in zip(fixed, missing, strict=True):
                slots[index] = slot
    try:
        return Layout(tuple(slots), operation=operation)
    except InputError:
        return None


def _without_leading_digit(layout: Layout) -> Layout:
    if layout.digits == 1 or layout.has_sign:
        return layout
    return Layout(tuple(slot for slot in layout.slots if slot != f"c{layout.digits}"))


def _backwards(layout: Layout, numbers: str) -> Layout:
    """With the digits of these numbers, such as "ab", in the opposite order."""
    exchange: dict[str, str] = {}
    for number in numbers:
        slots = [slot for slot in layout.slots if slot[0] == number]
        exchange |= zip(slots, slots[::-1], strict=True)
    return replace(layout, slots=tuple(exchange.get(slot, slot) for slot in layout.slots))


def _with_literals_swapped(layout: Layout) -> Layout:
    """The first two fixed tokens exchanged: + and =, as a rule."""
    literals = [slot for slot in dict.fromkeys(layout.slots) if slot.isdigit()][:2]
    exchange = dict(zip(literals, literals[::-1], strict=True))
    return replace(layout, slots=tuple(exchange.get(slot, slot) for slot in layout.slots))
