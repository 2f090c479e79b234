"""The kinds of run that several claims need, each with its reason for turning a group down.

Each check gives its reason as a sentence, or None if the group will do.
"""

from carrylens.analysis.phases import TOO_COARSE, may_hide_changes
from carrylens.analysis.results import Group
from carrylens.claims.finding import Needs
from carrylens.claims.over_seeds import MIN_SEEDS

MAIN_PRESETS = ("quick", "nanda")
HISTORY = ("changes", "mastery", "answers")


def no_history(group: Group) -> str | None:
    if group.recipe is None and not group.has("heldout"):
        return "It needs a training history, and a bare model has none."
    return None


def too_coarse(group: Group) -> str | None:
    """Only an imported history can be, as it has one point for each checkpoint."""
    if group.recipe or not group.has("curves", "changes"):
        return None
    if any(may_hide_changes(run["curves"], run["changes"]) for run in group.runs):
        return f"Its {TOO_COARSE}."
    return None


def too_late(group: Group) -> str | None:
    """An imported history can begin after the events that a claim puts in order."""
    if group.recipe or not group.has("mastery", "heldout"):
        return None
    for run in group.runs:
        first = run["heldout"].step.min()
        if first > 0 and (run["mastery"].step == first).any():
            return "Its first checkpoint has already mastered a task, so the order is unknown."
    return None


def not_ordinary(group: Group) -> str | None:
    """A curriculum forces the order of learning, and a fixed set hides it behind memorising."""
    if group.recipe and (group.recipe.curriculum or group.recipe.train_size):
        return "It needs runs on fresh questions, with no curriculum."
    return no_history(group) or too_late(group) or too_short(group, 2)


def few_seeds(group: Group) -> str | None:
    if len(group.runs) < MIN_SEEDS:
        return f"It compares seeds, and needs at least {MIN_SEEDS} of one recipe."
    return None


def too_short(group: Group, digits: int) -> str | None:
    return f"It needs at least {digits} digits." if group.digits < digits else None


def any_model(*tables: str, digits: int = 1) -> Needs:
    return Needs(MAIN_PRESETS, tables, lambda group: too_short(group, digits))


def training(digits: int = 2) -> Needs:
    return Needs(MAIN_PRESETS, HISTORY, lambda g: not_ordinary(g) or too_short(g, digits))


PHASE_CHANGES = Needs(MAIN_PRESETS, HISTORY, lambda g: not_ordinary(g) or too_coarse(g))
SEVERAL_SEEDS = Needs(MAIN_PRESETS, HISTORY, lambda g: not_ordinary(g) or few_seeds(g))
