"""Whether a mixed model uses the same heads and direction for a carry and a borrow."""

from collections.abc import Sequence
from itertools import permutations

from carrylens.arithmetic.operations.choices import CHOICES, MIXED
from carrylens.arithmetic.operations.operation import Operation
from carrylens.arithmetic.operations.tables import OPERATION
from carrylens.evidence.controls import CONTROL_RULE, controlled
from carrylens.evidence.finding import Claim, Evidence
from carrylens.evidence.over_seeds import Effect, typical_seed
from carrylens.evidence.parts import NEARLY_ALL, shown
from carrylens.evidence.results import Group, Results
from carrylens.experiments.subtraction import plan
from carrylens.experiments.subtraction.claims.common import SECTION, reading
from carrylens.experiments.subtraction.tables import TRANSFERS
from carrylens.experiments.subtraction.trials.sharing import (
    DIRECTION,
    HEADS,
    OTHER_HEADS,
    RANDOM_DIRECTION,
    TRAINED,
    UNTRAINED,
)
from carrylens.support.statistics import Reading, mean_of_shares

CONTROLS = {HEADS: OTHER_HEADS, DIRECTION: RANDOM_DIRECTION}
# The operation on which a part is found, and the one on which it is tried.
BOTH_WAYS = tuple(permutations(CHOICES[MIXED], 2))


def follows(
    run: Results, patched: str, found_on: Operation, tried_on: Operation, weights: str = TRAINED
) -> Reading:
    """The share of pairs in which the digit follows the patch."""
    table, wanted = run[TRANSFERS], [found_on.name, weights, tried_on.name, patched]
    is_wanted = (table[[OPERATION, "weights", "tried_on", "patched"]].to_numpy() == wanted).all(1)
    row = table[is_wanted].iloc[0]
    return mean_of_shares([row.follows / row.pairs], [row.pairs])


def shares(run: Results, patched: str) -> bool:
    """Whether the heads, or the direction, clear the bar both ways."""
    return all(NEARLY_ALL.is_cleared_by(follows(run, patched, *way).value) for way in BOTH_WAYS)


def _shared(group: Group, _: Sequence[Group]) -> Evidence:
    def effect(name: str, patched: str, way: Sequence[Operation], weights: str = TRAINED) -> Effect:
        found_on, tried_on = way
        return typical_seed(
            name, NEARLY_ALL, group, lambda run: follows(run, patched, found_on, tried_on, weights)
        )

    parts, untrained = [], []
    for patched, instead in CONTROLS.items():
        for way in BOTH_WAYS:
            name = f"The {way[0].carry}'s {patched}, on a {way[1].carry}"
            parts.append((effect(name, patched, way), effect(instead, instead, way)))
            untrained.append(effect(UNTRAINED, patched, way, UNTRAINED))
    heads, direction = (sum(shares(run, patched) for run in group.runs) for patched in CONTROLS)
    by_chance = shown(max(control.value for control in untrained), "share")
    return controlled(
        f"The heads work on the other operation, both ways, in {heads} of {len(group.runs)} seeds, "
        f"and the direction in {direction}. With untrained weights, no part gets over {by_chance} "
        "in the median seed.",
        parts,
        untrained,
    )


SHARED = Claim(
    "carry-and-borrow-shared",
    SECTION,
    "A mixed model uses the same heads and the same direction for a carry and a borrow.",
    "The fewest heads, and the one direction before the last neurons, that hold the carry from the "
    "column below are found on sums alone, at every place from the tens to the top. They are "
    "patched in differences, and the other way round. In the typical seed, the digit follows each "
    f"patch in {NEARLY_ALL} of pairs. The controls are the other heads, a random direction, and "
    f"the same search with untrained weights. {CONTROL_RULE}",
    reading(TRANSFERS, finished_model=True),
    _shared,
    recipe=plan.MIXED,
)
