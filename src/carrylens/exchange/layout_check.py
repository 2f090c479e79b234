"""Does an imported model really read the layout it was given?"""

from dataclasses import replace
from itertools import product

from numpy.random import default_rng

from carrylens.addition import samplers, tasks
from carrylens.errors import InputError
from carrylens.model.forward import logits
from carrylens.model.layout import NAMED_LAYOUTS, Layout
from carrylens.model.transformer import Model

QUESTIONS = 1000
CLEARLY_BETTER = 0.02  # well beyond what equally good layouts differ by on the same questions


def layout_doubt(model: Model) -> str | None:
    """A wrong layout can still score well, so the usual alternatives are tried too."""
    given = model.config.layout
    named = [Layout.parse(name, given.digits) for name in NAMED_LAYOUTS]
    others = dict.fromkeys(other for x in [given, *named] for other in (x, _swapped(x)))
    scores = {other: accuracy_with(model, other, QUESTIONS) for other in others}
    best = max(scores, key=lambda layout: scores[layout])
    said = f"the model gets {scores[given]:.1%} of answers right with the layout '{given}'"
    if scores[best] < 0.5 and (found := _search(model)):
        best, scores[found] = found, accuracy_with(model, found, QUESTIONS)
    if scores[best] > scores[given] + CLEARLY_BETTER:
        return f"{said}, but {scores[best]:.1%} with --layout '{best}'; import it into a new folder"
    if scores[given] < 0.5:
        return (
            f"{said}; unless it is meant to be that weak, check --layout, --heads, --activation "
            "and --zero-token, and import it into a new folder"
        )
    return None


def _search(model: Model) -> Layout | None:
    """Further afield: shorter sums, and a start token."""
    starts = ["", *map(str, range(10, min(model.config.vocabulary, 16)))]
    tried = product(range(min(model.config.digits, 10), 0, -1), NAMED_LAYOUTS.values(), starts)
    layouts = (Layout.parse(f"{start} {words}", digits) for digits, words, start in tried)
    return next((layout for layout in layouts if accuracy_with(model, layout, 20) > 0.5), None)


def with_layout(model: Model, layout: Layout) -> Model:
    return replace(model, config=replace(model.config, layout=layout))


def accuracy_with(model: Model, layout: Layout, count: int) -> float:
    try:
        other = with_layout(model, layout)
    except InputError:  # the model has too few tokens or positions for it
        return 0
    questions = samplers.uniform(default_rng(13), count, layout.digits)
    said = logits(other, questions).argmax(-1).numpy()
    return float((said == tasks.answer(questions)).all(1).mean())


def _swapped(layout: Layout) -> Layout:
    """The first two literal tokens exchanged: + and =, as a rule."""
    signs = [slot for slot in dict.fromkeys(layout.slots) if slot.isdigit()][:2]
    exchange = dict(zip(signs, signs[::-1], strict=True))
    return Layout(tuple(exchange.get(slot, slot) for slot in layout.slots))
