"""Claims about the digits' phase changes and the order in which they come."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from carrylens.analysis.phases import main_changes, separable
from carrylens.analysis.results import Group, Results
from carrylens.analysis.statistics import pairwise_mean, rank_agreements
from carrylens.analysis.timeline import DIGIT, MASTERY
from carrylens.claims.finding import Claim, Evidence
from carrylens.claims.needs import PHASE_CHANGES, SEVERAL_SEEDS
from carrylens.claims.parts import MOST, NEARLY_ALL, Bar, Part, count_part, judged, mean_part, tally

SEPARABLE = (
    "Two changes are separable when neither's midpoint lies between the other's onset and end."
)


def _changes(group: Group) -> dict[str, pd.DataFrame]:
    return {run.name: main_changes(run["changes"], group.digits) for run in group.runs}


def _rank(steps: "pd.Series[float]", place: int) -> float:
    """1 for the first place to get there. A tie is no lead, and never getting there is last."""
    return float(steps.astype(float).rank(method="max", na_option="bottom")[place])


def own_changes(group: Group) -> tuple[Part, Part]:
    """Whether the places have phase changes, and whether those come at different times."""
    changes, places = _changes(group), group.digits + 1
    present = mean_part(
        "Places with a phase change",
        NEARLY_ALL,
        group,
        lambda run: changes[run.name].step.notna().mean(),
    )
    apart = mean_part(
        "Pairs of places whose main changes are separable in time",
        MOST,
        group,
        lambda run: separable(changes[run.name]).sum() / (places * (places - 1) / 2),
    )
    return present, apart


def _digit_phases(group: Group, _: Sequence[Group]) -> Evidence:
    present, apart = own_changes(group)
    return Evidence(
        f"{present} of the answer digits have a phase change, and {apart} of the pairs of digits "
        "have theirs at clearly different times.",
        (present, apart),
    )


def _order_unstable(group: Group, _: Sequence[Group]) -> Evidence | str:
    changes = _changes(group)
    if all(table.step.count() < 2 for table in changes.values()):
        return "No run had phase changes in two digits, so there is no order to compare."
    before = np.array([separable(table) for table in changes.values()], float)
    steps = np.array([table.step.astype(float).fillna(np.inf) for table in changes.values()])

    def against_the_others(name: str, bar: Bar, by_pair: NDArray[Any]) -> Part:
        seeds = ((by_pair.sum(1) - by_pair.diagonal()) / (len(changes) - 1)).tolist()
        return judged(name, bar, pairwise_mean(seeds), dict(zip(changes, seeds, strict=True)))

    swapped = against_the_others(
        "Pairs of seeds that clearly swap some two places",
        MOST,
        np.einsum("aij,bji->ab", before, before, optimize=True) > 0,
    )
    tau = against_the_others(
        "Rank agreement between seeds (Kendall's tau)",
        Bar(0.9, False, "index"),
        rank_agreements(steps),
    )
    return Evidence(
        f"In {swapped} of the pairs of seeds, some two digits are learnt in clearly opposite "
        f"orders. Rank agreement is {tau}, where 1 would be one fixed order.",
        (swapped, tau.aside()),
    )


def _first_tokens(group: Group, _: Sequence[Group]) -> Evidence:
    changes = _changes(group)

    def among_first_two(place: int, run: Results) -> bool:
        return _rank(changes[run.name].step, place) <= 2

    top, below = group.digits, group.digits - 1
    zero = count_part(
        f"Token 0 (place {top}) is among the first two",
        group,
        lambda run: among_first_two(top, run),
    )
    one = count_part(
        f"Token 1 (place {below}) is among the first two",
        group,
        lambda run: among_first_two(below, run),
    )
    return Evidence(
        f"Token 0, the leading digit (place {top}), is among the first two to drop in "
        f"{tally(zero)} seeds, and token 1 in {tally(one)}.",
        (zero, one),
    )


def _units_first(group: Group, _: Sequence[Group]) -> Evidence:
    changes = _changes(group)

    def mastery_rank(run: Results) -> float:
        table = run["mastery"]
        return _rank(table[table.task == DIGIT].set_index("place").step, 0)

    onset = count_part(
        "The units digit is first to start its drop",
        group,
        lambda run: _rank(changes[run.name].onset, 0) == 1,
    )
    mastered = count_part(
        "The units digit is first to be mastered", group, lambda run: mastery_rank(run) == 1
    )
    typical = np.median([mastery_rank(run) for run in group.runs])
    return Evidence(
        f"The units digit starts to drop first in {tally(onset)} seeds and is mastered first in "
        f"{tally(mastered)}; its median rank by mastery is {typical:g} of {group.digits + 1}.",
        (onset, mastered),
        any_part=True,
    )


DIGIT_PHASES = Claim(
    "digit-phases",
    "1",
    "Each answer digit has a phase change of its own.",
    "At least 90% of places have a detected change, and for it to be their own, the largest "
    f"changes of most pairs of places are separable. {SEPARABLE}",
    PHASE_CHANGES,
    _digit_phases,
)
ORDER_UNSTABLE = Claim(
    "order-unstable",
    "1, 2.7",
    "The order of the digits' phase changes differs between runs.",
    "In most pairs of seeds, some two places change in opposite orders, and separably in both, so "
    f"that a near tie does not count as a swap. {SEPARABLE}",
    SEVERAL_SEEDS,
    _order_unstable,
)
FIRST_TOKENS = Claim(
    "first-tokens",
    "1",
    "Tokens 0 and 1, the two leftmost answer digits, tend to be learnt first.",
    "In most seeds, each of the two is among the first two places by the midpoint of its largest "
    "change.",
    SEVERAL_SEEDS,
    _first_tokens,
)
UNITS_FIRST = Claim(
    "units-first",
    "2.7",
    "The units digit is learnt first, because it needs BaseAdd alone.",
    "In most seeds, place 0 comes first by the onset of its largest change, or by mastery "
    f"({MASTERY:.0%} right). Either reading of “first” is enough.",
    PHASE_CHANGES,
    _units_first,
)
