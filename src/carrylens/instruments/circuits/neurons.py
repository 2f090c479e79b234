"""Section 2.8, first half: which neurons does a family of questions single out?

The paper takes the most active neurons. The controlled method takes those whose activation
exceeds that on matched controls by the most. Both choose on one set of questions and are scored
on another.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.random import Generator, default_rng
from numpy.typing import NDArray

from carrylens.arithmetic.operations.families import FAMILY_TASKS, SURROUNDS, Family
from carrylens.arithmetic.operations.operation import MINUS, PLUS
from carrylens.arithmetic.questions import Questions, half
from carrylens.arithmetic.tasks import FORCE_CARRY, SUM9
from carrylens.model.any_model import AnyModel
from carrylens.model.fast.patching import Neurons, neuron_activations
from carrylens.model.layout import LOWER_DIGITS_TELL, Layout
from carrylens.support.errors import InputError, UnmeasurableError
from carrylens.support.streams import Stream

ACTIVATION, CONTRAST, RANDOM = "activation", "contrast", "random"
QUESTIONS = 1000
TOP = 8
RANDOM_SETS = 30

Activity = NDArray[np.float32]  # [question, neuron]


@dataclass(frozen=True)
class Selection:
    """Neurons ranked on one set of a family's questions, and another set to test them on."""

    rankings: dict[str, Neurons]
    favouring: int  # how many neurons are more active on the family than on its controls
    chosen_on: tuple[Questions, Questions]  # questions and their controls
    held_out: tuple[Questions, Questions]


def family_rng(family: Family) -> Generator:
    """A family gets the same questions whether it is run alone or with the others."""
    column = family.digits if family.column is None else family.column
    task, surround = FAMILY_TASKS.index(family.task), SURROUNDS.index(family.surround)
    return default_rng([Stream.NEURON_FAMILIES, task, column, surround])


def labels(family: Family) -> dict[str, object]:
    return {"task": family.task, "column": family.column, "surround": family.surround}


def halves(layout: Layout, family: Family, rng: Generator) -> list[tuple[Questions, Questions]]:
    """Questions with their controls: some to choose neurons on, and others to test them on."""
    questions, controls = family.sample(rng, 2 * QUESTIONS)
    if layout.sees_lower_digits(*family.places) and _can_share_digits(family):
        controls = _ten_less(rng, family, questions)
    first = half(rng, questions)
    return [(questions[half], controls[half]) for half in (first, ~first)]


def _can_share_digits(family: Family) -> bool:
    """Whether controls can have the family's own lower answer digits.

    A Sum9 column's 9 or 0 cannot be matched, nor can the digits of a difference of the other sign.
    """
    return family.task == FORCE_CARRY and max(family.places) <= family.digits


def _ten_less(rng: Generator, family: Family, questions: Questions) -> Questions:
    """Controls whose column sums to 3 where the family's sums to 13: the same digit, no carry."""
    operation, twins = family.operation, family.operation.twins(questions, family.places[0])
    own = np.array([family.column in (None, column) for column in range(family.digits)])
    sums = (twins.a + twins.b) % 10
    first = rng.integers(0, sums + 1, dtype=sums.dtype)
    quiet = twins.with_columns(Questions(first, sums - first), own)
    positive, negative = (operation.from_twins(quiet, sign) for sign in (PLUS, MINUS))
    return positive.with_columns(negative, operation.answer(questions)[:, -1:] == MINUS)


def select(model: AnyModel, family: Family, rng: Generator) -> Selection:
    chosen_on, held_out = halves(model.config.layout, family, rng)
    firing, controls_firing = _against_controls(model, family, rng, *chosen_on)
    on, off = firing.mean(0), np.max([control.mean(0) for control in controls_firing], axis=0)
    rankings = {
        ACTIVATION: np.argsort(-on, kind="stable"),
        CONTRAST: np.argsort(off - on, kind="stable"),
        RANDOM: rng.permutation(len(on)),
    }
    return Selection(rankings, int((on > off).sum()), chosen_on, held_out)


def neuron_table(model: AnyModel, families: Sequence[Family], top: int = TOP) -> pd.DataFrame:
    """Each method's top neurons, with their activation on held-out questions and controls.

    `selectivity` is the share of a neuron's activation that is gone on the controls.
    `set_selectivity` is the same for the top neurons together, and `set_error` its standard error.
    A family has no rows if a neuron could tell it from its controls by a lower answer digit alone.
    """
    if top < 1:
        raise InputError(f"top must be at least 1, not {top}")
    sees_lower_digits = model.config.layout.sees_lower_digits
    matched = [f for f in families if _can_share_digits(f) or not sees_lower_digits(*f.places)]
    if not matched:
        raise UnmeasurableError(f"{LOWER_DIGITS_TELL}, so a neuron may respond to those alone")
    rows = []
    for family in matched:
        rng = family_rng(family)
        selection = select(model, family, rng)
        on, offs = _against_controls(model, family, rng, *selection.held_out)
        for method, ranking in selection.rankings.items():
            sets = [ranking[:top]]
            if method == RANDOM:  # one small random set would be a noisy yardstick
                sets += [rng.permutation(ranking)[:top] for _ in range(RANDOM_SETS - 1)]
            scores = [min(_selectivity(on, off, units) for off in offs) for units in sets]
            together, error = np.mean(scores, axis=0)
            for rank, neuron in enumerate(ranking[:top].tolist()):
                layer, index = divmod(neuron, model.config.d_mlp)
                alone = min(_selectivity(on, off, np.array([neuron]))[0] for off in offs)
                control = max(off[:, neuron].mean() for off in offs)
                rows.append(
                    labels(family)
                    | {"method": method, "rank": rank, "layer": layer, "neuron": index}
                    | {"activation": on[:, neuron].mean(), "control": control, "selectivity": alone}
                    | {"set_selectivity": together, "set_error": error}
                )
    return pd.DataFrame(rows).astype({"column": "Int64"})


def _against_controls(
    model: AnyModel, family: Family, rng: Generator, questions: Questions, controls: Questions
) -> tuple[Activity, list[Activity]]:
    """Sum9 must stand out from both sides, or a neuron that merely likes large sums would pass."""
    against = [controls, family.overshoot(rng, questions)] if family.task == SUM9 else [controls]
    on = _activity(model, questions, family.places)
    return on, [_control_activity(model, family, questions, control) for control in against]


def _control_activity(
    model: AnyModel, family: Family, questions: Questions, controls: Questions
) -> Activity:
    """At each place, only the column below it is taken from the controls.

    Questions that differ in every column differ in much besides the task, such as the size of all
    their digits, and even an untrained model has neurons that tell those apart.
    """
    if family.column is not None:
        return _activity(model, controls, family.places)
    by_place = []
    for place in family.places:
        below = np.arange(family.digits) == place - 1
        by_place.append(_activity(model, questions.with_columns(controls, below), [place]))
    return np.asarray(np.mean(by_place, axis=0))


def _activity(model: AnyModel, questions: Questions, places: Sequence[int]) -> Activity:
    """The mean over the places. GELU's small negative dip counts as silence."""
    firing = neuron_activations(model, questions, places).clamp_(min=0)
    return (firing.mean(1) if len(places) > 1 else firing[:, 0]).nan_to_num_(0, 0).numpy()


def _selectivity(on: Activity, off: Activity, units: Neurons) -> tuple[float, float]:
    """From 1 (silent on the controls) to -1 (silent on the family), and its standard error."""
    on, off = on[:, units].sum(1), off[:, units].sum(1)
    larger = float(max(on.mean(), off.mean()))
    if larger == 0:
        return 0.0, 0.0
    value = float(on.mean() - off.mean()) / larger
    residual = (on - off) - value * (on if value >= 0 else off)  # the delta method, for a ratio
    return value, float(residual.std() / np.sqrt(len(on))) / larger
