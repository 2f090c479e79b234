"""The kinds of run that several claims need, each with its reason for turning a group down.

Each check gives its reason as a sentence, or None if the group will do.
"""

from dataclasses import replace

from carrylens.evidence import tables
from carrylens.evidence.finding import Needs
from carrylens.evidence.measurement import Measurement
from carrylens.evidence.over_seeds import MIN_SEEDS
from carrylens.evidence.results import Group
from carrylens.instruments.learning.phases import TOO_COARSE, may_hide_changes

MAIN_PRESETS = ("quick", "nanda")
HISTORY = (tables.CHANGES, tables.MASTERY, tables.ANSWERS, tables.HELDOUT)


def no_history(group: Group) -> str | None:
    if group.recipe is None and not group.has(tables.HELDOUT):
        return "It needs a training history, and a bare model has none."
    return None


def too_coarse(group: Group) -> str | None:
    """Only an imported or tracked history can be, as it has no loss for most steps."""
    if group.recipe or not group.has(tables.CURVES, tables.CHANGES):
        return None
    if any(
        may_hide_changes(run[tables.CURVES], run[tables.CHANGES], group.digits)
        for run in group.runs
    ):
        return f"Its {TOO_COARSE}."
    return None


def too_late(group: Group) -> str | None:
    """An imported history can begin after the events that a claim puts in order."""
    if group.recipe or not group.has(tables.MASTERY, tables.HELDOUT):
        return None
    for run in group.runs:
        first = run[tables.HELDOUT].step.min()
        if first > 0 and (run[tables.MASTERY].step == first).any():
            return "Its first checkpoint has already mastered a task, so the order is unknown."
    return None


def not_ordinary(group: Group) -> str | None:
    """A curriculum forces the order of learning, and a fixed set hides it behind memorising."""
    if group.recipe and (group.recipe.curriculum or group.recipe.train_size):
        return "It needs runs on fresh questions, with no curriculum."
    if _steers_learning(group):
        return (
            "It needs ordinary training, with no place weights, hidden places, frozen weights or "
            "head start."
        )
    return no_history(group) or no_leading_digit(group) or too_late(group) or too_short(group, 2)


def no_leading_digit(group: Group) -> str | None:
    if group.top_place < group.digits:
        return "It is about all the answer's digits, and this layout lacks the leading one."
    return None


def sees_lower_digits(group: Group) -> bool:
    """The seeds of a recipe share their layout, so any one can speak for it."""
    first = group.runs[0]
    return first.has(tables.ANSWER_ORDER) and any(first[tables.ANSWER_ORDER].sees_lower_digits)


def unless_lower_digits_seen(needs: Needs, reason: str) -> Needs:
    """The same needs, and a layout in which no place sees a lower answer digit."""

    def why_untestable(group: Group) -> str | None:
        return reason if sees_lower_digits(group) else needs.why_untestable(group)

    return replace(needs, why_untestable=why_untestable)


def _steers_learning(group: Group) -> bool:
    """Like a curriculum, these settings are there to change what is learnt when."""
    recipe = group.recipe
    if recipe is None:
        return False
    weighted = len(set(recipe.place_weights)) > 1
    return weighted or bool(recipe.hidden_places or recipe.frozen or recipe.head_starts)


def few_seeds(group: Group) -> str | None:
    if len(group.runs) >= MIN_SEEDS:
        return None
    reason = f"It compares seeds, and needs at least {MIN_SEEDS} of one recipe."
    if group.recipe is None and len(group.runs) == 1:
        reason += " Runs from elsewhere can be declared seeds, with --seeds-of."
    return reason


def too_short(group: Group, digits: int) -> str | None:
    if group.top_place >= digits:
        return None
    if group.top_place < group.digits:
        return f"Without a leading answer digit, it needs at least {digits + 1} digits."
    return f"It needs at least {digits} digits."


def any_model(*measurements: Measurement, digits: int = 1) -> Needs:
    """For a claim about a finished model, which reads these tables."""
    return Needs(measurements, lambda group: too_short(group, digits), presets=MAIN_PRESETS)


def training(*measurements: Measurement, digits: int = 2) -> Needs:
    """For a claim about ordinary training, which reads these tables."""
    return Needs(
        measurements, lambda g: not_ordinary(g) or too_short(g, digits), presets=MAIN_PRESETS
    )


PHASE_CHANGES = Needs(HISTORY, lambda g: not_ordinary(g) or too_coarse(g), presets=MAIN_PRESETS)
SEVERAL_SEEDS = Needs(HISTORY, lambda g: not_ordinary(g) or few_seeds(g), presets=MAIN_PRESETS)
