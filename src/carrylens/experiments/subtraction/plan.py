"""The runs of `study --preset subtraction`, and the tables that each gets.

Each claim, its rule and its seeds were fixed before those seeds were looked at.
"""

from dataclasses import replace
from typing import Any

from carrylens.evidence.tables import DROPS
from carrylens.experiments.subtraction.tables import ERRORS, STARTS, TRANSFERS
from carrylens.runs.recipe import Recipe
from carrylens.studies.planning.designs import Design, as_designed
from carrylens.studies.planning.request import Request
from carrylens.studies.stored.folder import Member
from carrylens.training.presets import PRESETS

ONE_LAYER, MIXED, ADDERS = "quick operation=subtract", "mixed", "deep steps=3000"


def _recipe(preset: str, **settings: Any) -> Recipe:
    """No table reads a run's test scores or early checkpoints, and they change no weight."""
    return replace(PRESETS[preset], evaluations=2, checkpoints=1, **settings)


DESIGNS = {
    # The first steps of `quick`, whose learning rate only starts to fall after 3,000. If all 48
    # seeds agree, their interval clears a bar of 90 %.
    ONE_LAYER: Design(
        _recipe("quick", operation="subtract", steps=2000, cooldown=0), 1000, {DROPS: 48}
    ),
    # Both presets were chosen on seed 0.
    MIXED: Design(_recipe("mixed"), 1, {ERRORS: 3, TRANSFERS: 3}),
    "subtract": Design(_recipe("subtract"), 1, {ERRORS: 3}),
    ADDERS: Design(_recipe("deep", steps=3000), 1000, {STARTS: 8}),
}


def subtraction_plan(request: Request) -> list[Member]:
    return as_designed("subtraction", DESIGNS, request)
