"""Does an imported model really read the layout it was given?"""

from dataclasses import dataclass, replace
from itertools import product

from numpy.random import default_rng

from carrylens.addition import samplers
from carrylens.addition.streams import Stream
from carrylens.errors import InputError
from carrylens.model.batch import true_digits
from carrylens.model.forward import logits
from carrylens.model.layout import NAMED_LAYOUTS, Layout
from carrylens.model.transformer import Model, digit_loss

QUESTIONS = 1000
ADDS = 0.5  # the accuracy from which a model is taken to be read more or less rightly
CLEARLY_BETTER = 0.02  # well beyond what equally good layouts differ by on the same questions


@dataclass(frozen=True)
class Score:
    accuracy: float  # on whole answers
    loss: float  # per digit


def layout_doubt(model: Model) -> str | None:
    """A wrong layout can still score well, so the usual alternatives are tried too."""
    given = model.config.layout
    layouts = [given, *(Layout.parse(name, given.digits) for name in NAMED_LAYOUTS)]
    layouts += [_with_signs_swapped(layout) for layout in layouts]
    accuracy = {
        layout: accuracy_with(model, layout, QUESTIONS) for layout in dict.fromkeys(layouts)
    }
    if max(accuracy.values()) < ADDS:
        found = _search_further(model)
        if found is not None:
            accuracy[found] = accuracy_with(model, found, QUESTIONS)
    best = max(accuracy, key=lambda layout: accuracy[layout])

    said = f"the model gets {accuracy[given]:.1%} of answers right with the layout '{given}'"
    if accuracy[best] > accuracy[given] + CLEARLY_BETTER:
        return (
            f"{said}, but {accuracy[best]:.1%} with --layout '{best}'; import it into a new folder"
        )
    if accuracy[given] < ADDS:
        return (
            f"{said}; unless it is meant to be that weak, check --layout, --heads, --activation "
            "and --zero-token, and import it into a new folder"
        )
    return None


def _search_further(model: Model) -> Layout | None:
    """Shorter sums, and a start token."""
    digit_counts = range(min(model.config.digits, 10), 0, -1)
    start_tokens = ["", *map(str, range(10, min(model.config.vocabulary, 16)))]
    for digits, words, start in product(digit_counts, NAMED_LAYOUTS.values(), start_tokens):
        layout = Layout.parse(f"{start} {words}", digits)
        if accuracy_with(model, layout, 20) > ADDS:
            return layout
    return None


def with_layout(model: Model, layout: Layout) -> Model:
    return replace(model, config=replace(model.config, layout=layout))


def score(model: Model, count: int) -> Score:
    """On uniform questions, which are the same for every model with as many digits."""
    questions = samplers.uniform(default_rng(Stream.LAYOUT_CHECK), count, model.config.digits)
    out, true = logits(model, questions), true_digits(questions)
    right = (out.argmax(-1) == true).all(1)
    return Score(right.double().mean().item(), digit_loss(out, true).mean().item())


def accuracy_with(model: Model, layout: Layout, count: int) -> float:
    try:
        other = with_layout(model, layout)
    except InputError:  # the model has too few tokens or positions for it
        return 0
    return score(other, count).accuracy


def _with_signs_swapped(layout: Layout) -> Layout:
    """The first two literal tokens exchanged: + and =, as a rule."""
    signs = [slot for slot in dict.fromkeys(layout.slots) if slot.isdigit()][:2]
    exchange = dict(zip(signs, signs[::-1], strict=True))
    return Layout(tuple(exchange.get(slot, slot) for slot in layout.slots))
