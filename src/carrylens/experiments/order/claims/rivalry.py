"""Why one low digit comes early and the others late, and why one seldom wins."""

import numpy as np
import pandas as pd

from carrylens.evidence.finding import Evidence
from carrylens.evidence.measurement import Measurement
from carrylens.evidence.over_seeds import Effect, Outcome, share_of_seeds, tally, typical_seed
from carrylens.evidence.parts import HARDLY_ANY, Bar
from carrylens.evidence.results import Group, Results
from carrylens.evidence.tables import DROPS
from carrylens.experiments.order import tables as tables
from carrylens.experiments.order.claims.common import (
    comes_by,
    drops,
    last_step,
    negated,
    order_claim,
    share_of,
    typical,
)
from carrylens.experiments.order.trials import rivals
from carrylens.experiments.order.trials.grafts import BEFORE
from carrylens.experiments.order.trials.rivals import LATE, MOVED_COLUMN
from carrylens.training import drops as rule
from carrylens.training.drops import ORDINARY

ALIKE, OPPOSED = Bar(0.5, unit="index"), Bar(-0.5, at_least=False, unit="index")
SOME = Bar(HARDLY_ANY.threshold)


def _is_late(
    run: Results, table: Measurement = DROPS, trial: str = ORDINARY, turn: int = 2
) -> Outcome:
    """Whether the second low place to drop, or a later one, is long after the one before it."""
    own = drops(run, table, trial)
    deadline = LATE * rule.nth_low(own, turn - 1)
    return negated(comes_by(rule.nth_low(own, turn), deadline, last_step(run, table, trial)))


def _one_early(group: Group) -> Evidence:
    gap = share_of_seeds("The second is late", group, _is_late)
    control = share_of(group, lambda run: _is_late(run, turn=3))
    first = typical(group, lambda run: rule.nth_low(drops(run), 1))
    second = typical(group, lambda run: rule.nth_low(drops(run), 2))
    return Evidence(
        f"In the median seed, the first low digit drops {first}, and the second {second}. The "
        f"second takes over {LATE} times as long in {tally(gap)} seeds.",
        (gap.against("the third, after the second", control),),
    )


def runner_up(run: Results, trial: str) -> float:
    """When the first of the low places drops that are not the ordinary winner."""
    own = drops(run) if trial == ORDINARY else drops(run, tables.RIVALS, trial)
    return float(np.delete(rule.low(own), rule.low(drops(run)).argmin()).min())


def _compete(group: Group) -> Evidence:
    def sooner(run: Results, trial: str = rivals.NO_WINNER) -> Outcome:
        deadline = runner_up(run, ORDINARY) / LATE
        return comes_by(runner_up(run, trial), deadline, last_step(run, tables.RIVALS, trial))

    def when(trial: str) -> str:
        return typical(group, lambda run: runner_up(run, trial))

    part = share_of_seeds("Without the winner, the next low digit comes early", group, sooner)
    return Evidence(
        f"In the median seed, the next low digit after the winner drops {when(ORDINARY)}. With no "
        f"loss on the winner, it drops {when(rivals.NO_WINNER)}. With no loss on the last digit "
        f"instead, it drops {when(rivals.NO_LAST)}.",
        (part.against(rivals.NO_LAST, share_of(group, lambda r: sooner(r, rivals.NO_LAST))),),
    )


def _low_looks(run: Results, step: float) -> pd.DataFrame:
    """The low places at the last look up to this step."""
    looks = run[tables.LOOKS]
    last = int(looks.step[looks.step <= max(step, 0)].max())
    return looks[looks.step == last].iloc[:-1]  # the top place is the last row


def _shared_query(group: Group) -> Evidence:
    def cosine(name: str, bar: Bar, column: str) -> Effect:
        def before_the_drop(run: Results) -> float:
            return float(_low_looks(run, rule.nth_low(drops(run), 1) - BEFORE)[column].mean())

        at_start = np.median([_low_looks(run, 0)[column].mean() for run in group.runs])
        return typical_seed(name, bar, group, before_the_drop).against("at step 0", float(at_start))

    alike = cosine("Cosine between the low places' queries", ALIKE, "like_low")
    opposed = cosine("Cosine between theirs and the top place's", OPPOSED, "like_top")
    together = share_of_seeds(
        f"With their {rivals.OWN_POSITIONS}, the second is not late",
        group,
        lambda run: negated(_is_late(run, tables.SHARING, rivals.OWN_POSITIONS)),
    )
    apart = share_of_seeds(
        f"With their {rivals.OWN_REST}, it still is",
        group,
        lambda run: _is_late(run, tables.SHARING, rivals.OWN_REST),
    )
    return Evidence(
        f"{BEFORE} steps before the winner drops, the low places' queries have a cosine of {alike} "
        f"with each other, and {opposed} with the top place's. If each trains its own copy of the "
        f"position vectors, the second is not late in {tally(together)} seeds. With its own "
        f"neurons and values instead, the wait stays in {tally(apart)}.",
        (alike, opposed, together, apart),
    )


def _carry_column_loses(group: Group) -> Evidence:
    under_top = group.digits - 2

    def wins(place: int, column: int, bar: Bar) -> Effect:
        def holds(run: Results) -> Outcome:
            own = drops(run, tables.MOVED_CARRY, column)
            return None if np.isinf(rule.nth_low(own, 1)) else rule.winner(own) == place

        return share_of_seeds(f"Carry from column {column}: place {place} wins", group, holds, bar)

    barred, free = wins(under_top, under_top, HARDLY_ANY), wins(under_top, MOVED_COLUMN, SOME)
    moved, before = (
        wins(MOVED_COLUMN, MOVED_COLUMN, HARDLY_ANY),
        wins(MOVED_COLUMN, under_top, SOME),
    )
    return Evidence(
        f"When the two leftmost digits take their carry from column {under_top}, place {under_top} "
        f"wins in {tally(barred)} seeds and place {MOVED_COLUMN} in {tally(before)}. When they "
        f"take it from column {MOVED_COLUMN}, place {under_top} wins in {tally(free)} and place "
        f"{MOVED_COLUMN} in {tally(moved)}.",
        (barred, free, moved, before),
    )


ONE_EARLY = order_claim(
    "one-early-digit",
    "One low digit comes early, and the others much later.",
    f"In most seeds, the second low place to drop is late: it takes over {LATE} times as many "
    "steps as the first.",
    [],
    _one_early,
)
COMPETE = order_claim(
    "low-digits-compete",
    "The others are late because the winner holds them back.",
    "The seed is trained again with no loss on its winner. In most seeds, the first of the other "
    f"low places then drops at least {LATE} times sooner than it did.",
    [tables.RIVALS],
    _compete,
)
SHARED_QUERY = order_claim(
    "one-shared-query",
    "The low digits share one query, and compete for the position vectors that answer it.",
    f"{BEFORE} steps before the winner's drop, the mean queries of the low places have a cosine of "
    "at least 0.5 with each other, and of at most -0.5 with the top place's. From the top place's "
    "drop on, each low place then trains its own copy of some weights. In most seeds, the second "
    "drop is no longer late if that is W_pos, and still is if that is everything but W_pos, W_Q "
    "and W_K.",
    [tables.LOOKS, tables.SHARING],
    _shared_query,
)
CARRY_COLUMN_LOSES = order_claim(
    "carry-column-loses",
    "The place under the top seldom wins, because the top digits read their carry from its column.",
    "The task is changed so that the two leftmost digits take their carry from one column alone: "
    f"the one under the top, or column {MOVED_COLUMN}. Each of those two places wins in at most "
    "10% of seeds when the carry comes from its column, and in at least 10% when it does not.",
    [tables.MOVED_CARRY],
    _carry_column_loses,
)
