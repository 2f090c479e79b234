"""Claims about the digits' phase changes and the order in which they come."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import combinations

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from carrylens.evidence import tables
from carrylens.evidence.finding import Claim, Evidence, Needs
from carrylens.evidence.needs import (
    PHASE_CHANGES,
    SEVERAL_SEEDS,
    few_seeds,
    unless_lower_digits_seen,
)
from carrylens.evidence.over_seeds import (
    Effect,
    Outcome,
    share_of_cases,
    share_of_pairs,
    share_of_seeds,
    tally,
)
from carrylens.evidence.parts import MOST, NEARLY_ALL, shown
from carrylens.evidence.results import Group, Results
from carrylens.instruments.learning.phases import main_changes, main_falls, separable
from carrylens.instruments.learning.timeline import DIGIT, MASTERY, mastery_steps
from carrylens.support.statistics import rank_agreements

SEPARABLE = (
    "Two changes are separable when neither's midpoint lies between the other's onset and end."
)
UNDATED = (
    "A gradual fall dates a place too. A place with no such step, or a tie, cannot tell, and "
    "counts for neither side."
)


def _changes(group: Group) -> dict[str, pd.DataFrame]:
    return {run.name: main_changes(run[tables.CHANGES], group.digits) for run in group.runs}


def _falls(group: Group) -> dict[str, pd.DataFrame]:
    """For the order of the places, in which one that is learnt gradually has its turn too."""
    return {
        run.name: main_falls(run[tables.CHANGES], run[tables.GRADUAL], group.digits)
        for run in group.runs
    }


def _with_gradual(needs: Needs) -> Needs:
    return replace(needs, tables=(*needs.tables, tables.GRADUAL))


def _among_first(count: int, steps: "pd.Series[float]", place: int) -> Outcome:
    """Whether a place is among the first `count` by these steps. NaN is unknown, and not late."""
    own, others = steps[place], steps.drop(place)
    if (others < own).sum() >= count:
        return False
    perhaps_earlier = len(others) - (others > own).sum()
    return True if perhaps_earlier < count else None


def own_changes(group: Group) -> tuple[Effect, Effect]:
    """Whether the places have phase changes, and whether those come at different times."""
    changes, places = _changes(group), group.digits + 1

    def has_change(run: Results) -> list[Outcome]:
        return list(changes[run.name].step.notna().tolist())

    def pairs_apart(run: Results) -> list[Outcome]:
        before = separable(changes[run.name])
        return [bool(before[i, j] or before[j, i]) for i, j in combinations(range(places), 2)]

    present = share_of_cases("Places with a phase change", NEARLY_ALL, group, has_change)
    name = "Pairs of places whose main changes are separable in time"
    return present, share_of_cases(name, MOST, group, pairs_apart)


def _digit_phases(group: Group, _: Sequence[Group]) -> Evidence:
    present, apart = own_changes(group)
    return Evidence(
        f"{present} of the answer digits have a phase change, and {apart} of the pairs of digits "
        "have theirs at clearly different times.",
        (present, apart),
    )


def _order_unstable(group: Group, _: Sequence[Group]) -> Evidence | str:
    changes = _falls(group)
    before = np.array([separable(table) for table in changes.values()], float)  # [seed, i, j]
    if reason := few_seeds(replace(group, runs=_having_an_order(group, before))):
        return f"Too few seeds have two phase changes that are clearly apart. {reason}"
    swaps = np.einsum("aij,bji->ab", before, before, optimize=True) > 0  # [seed, other seed]
    number = {name: index for index, name in enumerate(changes)}
    swapped = share_of_pairs(
        "Separate pairs of seeds that clearly swap some two places",
        group,
        lambda one, other: bool(swaps[number[one.name], number[other.name]]),
    )
    every_pair = np.triu_indices(len(changes), 1)
    of_all_pairs = shown(swaps[every_pair].mean(), "share")
    steps = np.array([table.step.astype(float) for table in changes.values()])
    return Evidence(
        f"Two digits are learnt in clearly opposite orders in {of_all_pairs} of all pairs of "
        f"seeds, and in {tally(swapped)} pairs that share no seed. Mean rank agreement is "
        f"{rank_agreements(steps)[every_pair].mean():.2f}, where 1 would be one fixed order.",
        (swapped,),
    )


def _having_an_order(group: Group, before: NDArray[np.float64]) -> tuple[Results, ...]:
    return tuple(run for run, own in zip(group.runs, before, strict=True) if own.any())


def _first_tokens(group: Group, _: Sequence[Group]) -> Evidence:
    changes = _falls(group)

    def among_first_two(token: int) -> Effect:
        place = group.digits - token
        return share_of_seeds(
            f"Token {token} (place {place}) is among the first two",
            group,
            lambda run: _among_first(2, changes[run.name].step.astype(float), place),
        )

    zero, one = among_first_two(0), among_first_two(1)
    return Evidence(
        f"Token 0, the leading digit (place {group.digits}), is among the first two to drop in "
        f"{tally(zero)} seeds, and token 1 in {tally(one)}.",
        (zero, one),
    )


def _units_first(group: Group, _: Sequence[Group]) -> Evidence:
    changes = _falls(group)
    onset = share_of_seeds(
        "The units digit is first to start its drop",
        group,
        lambda run: _among_first(1, changes[run.name].onset.astype(float), place=0),
    )
    mastered = share_of_seeds(
        "The units digit is first to be mastered",
        group,
        lambda run: _among_first(1, mastery_steps(run[tables.MASTERY], DIGIT), place=0),
    )
    sentence = (
        f"The units digit starts to drop first in {tally(onset)} seeds and is mastered first in "
        f"{tally(mastered)}."
    )
    ranks = pd.Series([mastery_steps(run[tables.MASTERY], DIGIT).rank()[0] for run in group.runs])
    if ranks.notna().any():
        sentence += f" Its median rank by mastery is {ranks.median():g} of {group.digits + 1}."
    return Evidence(sentence, (onset, mastered), any_part=True)


DIGIT_PHASES = Claim(
    "digit-phases",
    "1",
    "Each answer digit has a phase change of its own.",
    "At least 90% of places have a detected change, and for it to be their own, the largest "
    f"changes of most pairs of places are separable. A gradual fall, such as a slow decay from "
    f"the first step, is no change. {SEPARABLE}",
    PHASE_CHANGES,
    _digit_phases,
)
ORDER_UNSTABLE = Claim(
    "order-unstable",
    "1, 2.7",
    "The order of the digits' phase changes differs between runs.",
    "In most pairs of seeds, some two places change in opposite orders, and separably in both, so "
    f"that a near tie does not count as a swap. {SEPARABLE} Only pairs that share no seed are "
    "independent, so each seed is in one.",
    _with_gradual(SEVERAL_SEEDS),
    _order_unstable,
)
FIRST_TOKENS = Claim(
    "first-tokens",
    "1",
    "Tokens 0 and 1, the two leftmost answer digits, tend to be learnt first.",
    "In most seeds, each of the two is among the first two places by the midpoint of its largest "
    f"change. {UNDATED}",
    unless_lower_digits_seen(
        _with_gradual(SEVERAL_SEEDS),
        "It is about answers that are written from the left, and these are not.",
    ),
    _first_tokens,
)
UNITS_FIRST = Claim(
    "units-first",
    "2.7",
    "The units digit is learnt first, because it needs BaseAdd alone.",
    "In most seeds, place 0 comes first by the onset of its largest change, or by mastery "
    f"({MASTERY:.0%} right). Either reading of “first” is enough. {UNDATED}",
    _with_gradual(PHASE_CHANGES),
    _units_first,
)
