"""Three predictions of the order of a difference's digits, from the explanation of a sum's.

They were written before any model had been trained to subtract. One operand digit tells as much of
the sign as of a sum's leading digit, and as much of each other place as in a sum. So the sign
should take the part of the leading digit. The rule for a drop and the bars are the order study's.
"""

from collections.abc import Callable, Sequence

import numpy as np

from carrylens.evidence.controls import CONTROL_RULE, controlled
from carrylens.evidence.finding import Claim, Evidence
from carrylens.evidence.over_seeds import Effect, Outcome, share_of_seeds, tally
from carrylens.evidence.parts import HARDLY_ANY, NEARLY_ALL
from carrylens.evidence.results import Group, Results
from carrylens.evidence.tables import DROPS
from carrylens.experiments.order.claims.common import comes_by, drops, last_step, negated, typical
from carrylens.experiments.order.trials.rivals import LATE
from carrylens.experiments.subtraction.claims.common import SECTION, reading
from carrylens.experiments.subtraction.plan import ONE_LAYER
from carrylens.training import drops as rule
from carrylens.training.drops import Drops

# A difference has no leading digit to learn, so its drops stand as a sum's do, with the sign last.
SIGN, TOP = -1, -2
USUAL_WINNER = 1  # the commonest in addition


def _come_first(run: Results, places: list[int]) -> bool:
    own = drops(run)
    return bool(own[places].max() < np.delete(own, places).min())


def _sign_and_top_first(group: Group, _: Sequence[Group]) -> Evidence:
    def first(name: str, places: list[int]) -> Effect:
        return share_of_seeds(name, group, lambda run: _come_first(run, places), NEARLY_ALL)

    def when(step: Callable[[Drops], float]) -> str:
        return typical(group, lambda run: step(drops(run)))

    predicted = first("The sign and the top place come first", [SIGN, TOP])
    control = first("the two lowest places come first", [0, 1])  # as the paper expects of a sum
    return controlled(
        f"In the median seed, the sign drops {when(lambda own: own[SIGN])}, the top place "
        f"{when(rule.top)}, and the first low place {when(lambda own: rule.nth_low(own, 1))}. "
        f"Both come before it in {tally(predicted)} seeds.",
        [(predicted, control)],
    )


def _is_late(run: Results, turn: int) -> Outcome:
    """Whether this low place to drop, such as the second, is long after the one before it."""
    deadline = LATE * rule.nth_low(drops(run), turn - 1)
    return negated(comes_by(rule.nth_low(drops(run), turn), deadline, last_step(run)))


def _one_early(group: Group, _: Sequence[Group]) -> Evidence:
    second = share_of_seeds("The second is late", group, lambda run: _is_late(run, 2))
    third = share_of_seeds("the third, after the second", group, lambda run: _is_late(run, 3))
    return controlled(
        f"The second low place takes over {LATE} times as long as the first in {tally(second)} "
        f"seeds. The third is that far behind the second in {tally(third)}.",
        [(second, third)],
    )


def _under_top_loses(group: Group, _: Sequence[Group]) -> Evidence:
    def wins(name: str, place: int) -> Effect:
        def holds(run: Results) -> Outcome:
            winner = rule.winner(drops(run))
            return None if winner is None else winner == place

        return share_of_seeds(name, group, holds, HARDLY_ANY)

    under_top = group.digits - 2
    barred = wins(f"Place {under_top} wins", under_top)
    usual = wins(f"place {USUAL_WINNER} wins", USUAL_WINNER)
    return controlled(
        f"Place {under_top} is the winner in {tally(barred)} seeds. Place {USUAL_WINNER}, the "
        f"commonest winner in addition, is in {tally(usual)}.",
        [(barred, usual)],
    )


_NEEDS = reading(DROPS, finished_model=False)

SIGN_AND_TOP_FIRST = Claim(
    "sign-and-top-first",
    SECTION,
    "The sign and the top place are learnt before every low place.",
    f"In {NEARLY_ALL} of seeds, both drop before any low place does. {CONTROL_RULE}",
    _NEEDS,
    _sign_and_top_first,
    recipe=ONE_LAYER,
)
ONE_EARLY = Claim(
    "one-low-place-early",
    SECTION,
    "One low place comes early, and the second much later.",
    f"In most seeds, the second low place to drop is late: it takes over {LATE} times as many "
    f"steps as the first. {CONTROL_RULE}",
    _NEEDS,
    _one_early,
    recipe=ONE_LAYER,
)
UNDER_TOP_LOSES = Claim(
    "under-top-loses",
    SECTION,
    "The place under the top seldom wins.",
    f"The top place reads its borrow from that place's column. So that place is the winner in "
    f"{HARDLY_ANY} of seeds. A seed in which the first two tie cannot tell. {CONTROL_RULE}",
    _NEEDS,
    _under_top_loses,
    recipe=ONE_LAYER,
)
