"""The runs of `study --preset order`, and the experiments that each seed gets.

Each hypothesis, its rule and its number of seeds was chosen on other seeds than those that judge
it. The numbers go by the spread that was seen there: a bar of 90 % takes dozens.
"""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace

from carrylens.errors import InputError
from carrylens.measurements import order_tables as order, tables
from carrylens.measurements.measurement import Measurement
from carrylens.runs.recipe import Recipe
from carrylens.studies.folder import Member
from carrylens.studies.plan import chosen_seeds, run_stem
from carrylens.studies.workers import WorkerOptions
from carrylens.training.presets import PRESETS

FIRST_SEED = 2000


@dataclass(frozen=True)
class Design:
    recipe: Recipe
    seeds: Mapping[Measurement, int]  # how many seeds get each table: the first, or if < 0 the last


def _beginning(preset: str, steps: int) -> Recipe:
    """The preset's own first steps: by then every digit has dropped, and no cooldown has begun."""
    checkpoints = (steps // 10, steps // 4, steps // 2)
    return replace(PRESETS[preset], steps=steps, cooldown=0, evaluations=5, checkpoints=checkpoints)


_QUICK = _beginning("quick", 1000)

# The verdicts are about the first. The others show how far its results carry over.
DESIGNS = {
    "quick": Design(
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
    "quick d_model=128": Design(
        replace(_QUICK, d_model=128, d_mlp=512, lr=1.5e-3),
        dict.fromkeys([order.EARLY_LOOKS, order.HEAD_STARTS, order.MOVED_CARRY], 16)
        | dict.fromkeys([order.SOURCES, order.INFORMATION, order.GRAFTS, order.RIVALS], 8)
        | dict.fromkeys([order.LOOKS, order.SHARING, order.ROTARY], 6),
    ),
    # `fifteen` differs in its length and in having LayerNorm. This tells the two apart.
    "quick layer_norm=True": Design(replace(_QUICK, layer_norm=True), {order.DROPS: 16}),
    "fifteen": Design(
        _beginning("fifteen", 1800),
        dict.fromkeys([order.SOURCES, order.INFORMATION, order.GRAFTS, order.HEAD_STARTS], 6),
    ),
}


def plan_order(seeds: int | Iterable[int] | None) -> list[Member]:
    """A count of seeds is the most that any experiment gets. A list takes the place of ours."""
    most = max(count for design in DESIGNS.values() for count in design.seeds.values())
    chosen = chosen_seeds(most if seeds is None else seeds, first=FIRST_SEED)
    if len(chosen) > most:
        raise InputError(f"no experiment of the order study takes more than {most} seeds")
    members = []
    for name, design in DESIGNS.items():
        pool = chosen[: max(design.seeds.values())]
        given = {table: pool[:n] if n > 0 else pool[n:] for table, n in design.seeds.items()}
        for seed in pool:
            own = [table for table in given if seed in given[table]]
            names = tuple(dict.fromkeys(m.name for m in (tables.ACCURACY, order.DROPS, *own)))
            plain = Member(
                f"{run_stem(name)}-{seed}", name, design.recipe.digits, design.recipe, seed
            )
            members.append(replace(plain, tables=names))
    return members


def require_plain_workers(options: WorkerOptions) -> None:
    """A trial must round as its seed's run did, or the two would not be twins."""
    if str(options.device).lower() != "cpu" or (options.stack or 1) != 1:
        raise InputError(
            "the order study trains one seed at a time on the CPU: drop device and stack"
        )
