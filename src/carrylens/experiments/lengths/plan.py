"""The runs of `study --preset lengths`, and the tables that each gets.

The recipes and rules were chosen on seeds under 100, and fixed before these seeds were trained.
"""

from dataclasses import replace

from carrylens.evidence.measurement import Measurement
from carrylens.evidence.tables import CHANGES
from carrylens.experiments.lengths import tables
from carrylens.studies.planning.designs import Design, as_designed
from carrylens.studies.planning.request import Request
from carrylens.studies.stored.folder import Member
from carrylens.training.presets import PRESETS

WINDOW, NO_WINDOW, PENALTY, NO_PENALTY = "long", "no window", "far penalty", "no penalty"
OTHER_POSITIONS = {name: f"{name} positions" for name in ("learned", "rotary")} | {
    "none": "no positions"
}
ONE_LENGTH = "one length"
FIRST_SEED = 3000

_LONG = replace(PRESETS["long"], checkpoints=1)
# Smaller and shorter than `long`, which is enough to learn 10 digits. Where a recipe's phase
# changes are wanted, it is scored at about the same steps as `long`.
_SMALL = replace(_LONG, window=None, d_mlp=128, steps=4000, evaluations=2)
_LONGER = replace(_SMALL, steps=6000, cooldown=0.3)  # the penalty needs time of its own
_ONE_LENGTH = replace(
    PRESETS["quick"], min_digits=5, steps=2500, cooldown=0, evaluations=30, checkpoints=1
)


def _asked(seeds: int) -> dict[Measurement, int]:
    return {tables.BY_LENGTH: seeds, tables.FIRST_WRONG: seeds, tables.BY_BOTH_LENGTHS: 3}


DESIGNS = {
    WINDOW: Design(_LONG, FIRST_SEED, _asked(8) | {tables.WINDOW_TARGET: 8, CHANGES: 8}),
    NO_WINDOW: Design(
        replace(_SMALL, evaluations=38),
        FIRST_SEED,
        _asked(8) | {tables.EDITS: 8, tables.FORECAST: 8, CHANGES: 8, tables.COLUMN_ATTENTION: 1},
    ),
    PENALTY: Design(
        replace(_LONGER, far_penalty=0.3),
        FIRST_SEED,
        _asked(8) | {tables.PENALTY_TARGET: 8, tables.COLUMN_ATTENTION: 1},
    ),
    # The penalty's control. It also tries the forecast on a recipe that it was not fitted to.
    NO_PENALTY: Design(
        _LONGER, FIRST_SEED, {tables.BY_LENGTH: 5, tables.PENALTY_TARGET: 5, tables.FORECAST: 5}
    ),
    **{
        name: Design(replace(_SMALL, positions=positions), FIRST_SEED, _asked(3))
        for positions, name in OTHER_POSITIONS.items()
    },
    # The control for phase changes: `quick`, whose digits are known to have their own. Setting
    # min_digits keeps its one length, and has its curves made from evaluations, as the others' are.
    ONE_LENGTH: Design(_ONE_LENGTH, FIRST_SEED, {CHANGES: 5}),
}


def lengths_plan(request: Request) -> list[Member]:
    return as_designed("lengths", DESIGNS, request)
