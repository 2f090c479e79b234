"""The runs of `study --preset order`, and the experiments that each seed gets.

Each hypothesis, its rule and its number of seeds was chosen on other seeds than those that judge
it. The numbers go by the spread that was seen there: a bar of 90 % takes dozens.
"""

from dataclasses import replace

from carrylens.evidence.measurement import Measurement
from carrylens.evidence.tables import DROPS
from carrylens.experiments.order import tables as order
from carrylens.runs.recipe import Recipe
from carrylens.studies.planning.designs import Design, as_designed
from carrylens.studies.planning.request import Request
from carrylens.studies.stored.folder import Member
from carrylens.training.presets import PRESETS

FIRST_SEED = 2000


def _design(recipe: Recipe, seeds: dict[Measurement, int]) -> Design:
    """Every seed gets the drops of its ordinary run."""
    return Design(recipe, FIRST_SEED, {DROPS: max(seeds.values())} | seeds)


def _beginning(preset: str, steps: int) -> Recipe:
    """The preset's own first steps: by then every digit has dropped, and no cooldown has begun."""
    checkpoints = (steps // 10, steps // 4, steps // 2)
    return replace(PRESETS[preset], steps=steps, cooldown=0, evaluations=5, checkpoints=checkpoints)


_QUICK = _beginning("quick", 1000)

# The verdicts are about the first. The others show how far its results carry over.
DESIGNS = {
    "quick": _design(
        _QUICK,
        {
            order.CROSSED: 16,
            order.FORKS: 56,
            order.SOURCES: 16,
            order.INFORMATION: 16,
            order.NO_HINTS: -24,  # its rule was chosen on the first 12
            order.LOOKS: 16,
            order.GRAFTS: 16,
            order.RIVALS: 24,
            order.SHARING: 12,
            order.MOVED_CARRY: 64,
            order.EARLY_LOOKS: 160,
            order.HEAD_STARTS: 96,
            order.RACES: 12,
            order.ROTARY: 12,
        },
    ),
    "quick d_model=128": _design(
        replace(_QUICK, d_model=128, d_mlp=512, lr=1.5e-3),
        dict.fromkeys([order.EARLY_LOOKS, order.HEAD_STARTS, order.MOVED_CARRY], 16)
        | dict.fromkeys([order.SOURCES, order.INFORMATION, order.GRAFTS, order.RIVALS], 8)
        | dict.fromkeys([order.LOOKS, order.SHARING, order.ROTARY], 6),
    ),
    # `fifteen` differs in its length and in having LayerNorm. This tells the two apart.
    "quick layer_norm=True": _design(replace(_QUICK, layer_norm=True), {DROPS: 16}),
    "fifteen": _design(
        _beginning("fifteen", 1800),
        dict.fromkeys([order.SOURCES, order.INFORMATION, order.GRAFTS, order.HEAD_STARTS], 6),
    ),
}


def order_plan(request: Request) -> list[Member]:
    return as_designed("order", DESIGNS, request)
