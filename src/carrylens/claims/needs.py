"""The kinds of run that several claims need, each with its reason for turning a group down."""

from carrylens.analysis.detector import MIN_POINTS
from carrylens.analysis.results import Group
from carrylens.claims.finding import Needs

MAIN_PRESETS = ("quick", "nanda")
HISTORY = ("changes", "mastery", "answers")
MIN_SEEDS = 3  # the fewest that give an interval over pairs of seeds


def no_history(group: Group) -> str | None:
    if group.recipe is None and not group.has("heldout"):
        return "It needs a training history, and a bare model has none."
    return None


def too_coarse(group: Group) -> str | None:
    """An imported history has a point per checkpoint, and a drop can hide between two."""
    for run in group.runs if group.recipe is None and group.has("curves", "changes") else ():
        for name, curve in run["curves"].groupby("curve"):
            jumps = -curve.value.diff().min() > (curve.value.max() - curve.value.min()) / 4
            if len(curve) < MIN_POINTS or (jumps and name not in set(run["changes"].curve)):
                return "Its checkpoints are too few or too far apart to show phase changes."
    return None


def not_ordinary(group: Group) -> str | None:
    """A curriculum forces the order of learning, and a fixed set hides it behind memorising."""
    if group.recipe and (group.recipe.curriculum or group.recipe.train_size):
        return "It needs runs on fresh questions, with no curriculum."
    return no_history(group) or too_short(group, 2)


def few_seeds(group: Group) -> str | None:
    few = f"It compares seeds, and needs at least {MIN_SEEDS} of one recipe."
    return not_ordinary(group) or (few if len(group.runs) < MIN_SEEDS else None)


def too_short(group: Group, digits: int) -> str | None:
    return f"It needs at least {digits} digits." if group.digits < digits else None


def any_model(*tables: str, digits: int = 1) -> Needs:
    return Needs(MAIN_PRESETS, tables, lambda group: too_short(group, digits))


def training(digits: int = 2) -> Needs:
    return Needs(MAIN_PRESETS, HISTORY, lambda g: not_ordinary(g) or too_short(g, digits))


def phase_changes(digits: int = 2) -> Needs:
    return Needs(MAIN_PRESETS, HISTORY, lambda g: training(digits).lacks(g) or too_coarse(g))


SEVERAL_SEEDS = Needs(MAIN_PRESETS, HISTORY, few_seeds)
