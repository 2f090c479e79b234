"""Each claim on subtraction, on tables in which it is true, and in which it is false."""

from dataclasses import replace
from itertools import product

import numpy as np
import pandas as pd
import pytest

from carrylens.evidence.finding import find
from carrylens.evidence.results import Group, Results
from carrylens.evidence.tables import ACCURACY, DROPS
from carrylens.experiments.subtraction import SUBTRACTION
from carrylens.experiments.subtraction.claims import order, sharing, start
from carrylens.experiments.subtraction.tables import STARTS, TRANSFERS
from carrylens.experiments.subtraction.trials import sharing as patches, starts
from carrylens.training.drops import ORDINARY

NEVER = np.nan
OPERATIONS = ("add", "subtract")


def drops(low, top=90, sign=50):
    """A difference's leading 0, which is place 5, has no row."""
    table = pd.DataFrame({"trial": ORDINARY, "place": [0, 1, 2, 3, 4, 6], "last": 2000})
    return {DROPS: table.assign(step=[*low, top, sign])}


def transfers(heads=1.0, direction=1.0, other_heads=0.1, untrained=0.1):
    """What is found always works on its own operation."""
    across = {patches.HEADS: heads, patches.DIRECTION: direction}
    across |= {patches.OTHER_HEADS: other_heads, patches.RANDOM_DIRECTION: 0}
    rows = []
    for found, tried, (patched, share) in product(OPERATIONS, OPERATIONS, across.items()):
        own = share if found != tried else patched in sharing.CONTROLS
        rows.append((found, patches.TRAINED, tried, patched, 1000, 1000 * own))
        rows.append((found, patches.UNTRAINED, tried, patched, 1000, 1000 * untrained))
    return {TRANSFERS: pd.DataFrame(rows, columns=["operation", *TRANSFERS.columns])}


def times(new, adder, noise):
    trials = [starts.NEW, starts.ADDER, starts.NOISE]
    steps = pd.Series([new, adder, noise], dtype=float)
    return {STARTS: pd.DataFrame({"trial": trials, "step": steps, "last": steps.fillna(4000)})}


def results(tables, seed=0, accuracy=1.0):
    scores = pd.DataFrame({"accuracy": [accuracy]})
    return Results(f"run-{seed}", seed, "complete", {ACCURACY: scores, **tables})


def group(claim, seeds, accuracy=1.0):
    runs = tuple(results(tables, seed, accuracy) for seed, tables in enumerate(seeds))
    return Group(claim.recipe, 5, None, runs)


def finding(claim, tables):
    """A bar of 90 % of seeds takes 29 of them."""
    seeds = 30 if DROPS in tables else 8
    return find(claim, [group(claim, [tables] * seeds)])


PREDICTED = drops([600, 240, 620, 610])
LOWEST_FIRST = drops([100, 110, 300, 400], top=500, sign=600)


@pytest.mark.parametrize(
    ("claim", "tables", "verdict"),
    [
        (order.SIGN_AND_TOP_FIRST, PREDICTED, "supported"),
        (order.SIGN_AND_TOP_FIRST, LOWEST_FIRST, "refuted"),
        (order.SIGN_AND_TOP_FIRST, drops([600, 240, 620, 610], sign=300), "refuted"),
        (order.ONE_EARLY, PREDICTED, "supported"),
        (order.ONE_EARLY, LOWEST_FIRST, "refuted"),
        (order.ONE_EARLY, drops([1500, NEVER, NEVER, NEVER]), "inconclusive"),  # it ended too soon
        (order.UNDER_TOP_LOSES, PREDICTED, "supported"),
        (order.UNDER_TOP_LOSES, drops([600, 610, 620, 240]), "refuted"),
        (order.UNDER_TOP_LOSES, drops([NEVER] * 4), "inconclusive"),
        (sharing.SHARED, transfers(), "supported"),
        (sharing.SHARED, transfers(heads=0.4), "refuted"),
        (sharing.SHARED, transfers(direction=0.03), "refuted"),
        (start.ADDER_HELPS, times(2000, 1000, 2000), "supported"),
        (start.ADDER_HELPS, times(2000, 2000, 1000), "refuted"),
    ],
)
def test_a_planted_truth_gets_its_verdict(claim, tables, verdict):
    assert finding(claim, tables).verdict == verdict


@pytest.mark.parametrize(
    ("claim", "tables"),
    [
        (order.ONE_EARLY, drops([200, 400, 800, 1600])),  # every gap is long
        (order.UNDER_TOP_LOSES, drops([240, 600, 620, 610])),  # place 1 never wins either
        (sharing.SHARED, transfers(other_heads=1)),
        (sharing.SHARED, transfers(untrained=1)),
        (start.ADDER_HELPS, times(2000, 1000, 1000)),
    ],
)
def test_a_control_that_passes_too_leaves_it_open(claim, tables):
    found = finding(claim, tables)
    assert found.verdict == "inconclusive"
    assert "A control may clear the bar too" in found.sentence


@pytest.mark.parametrize(
    ("new", "adder", "quicker"),
    [
        (2200, 2000, True),
        (2150, 2000, False),
        (2000, NEVER, False),
        (NEVER, 3600, True),
        (NEVER, 3900, None),
        (NEVER, NEVER, None),
    ],
)
def test_a_start_is_quicker_only_by_a_tenth(new, adder, quicker):
    assert start.is_quicker(results(times(new, adder, 1000)), starts.ADDER) is quicker


def test_a_claim_needs_seeds_of_its_own_recipe_that_learnt():
    claim, seeds = start.ADDER_HELPS, [times(2000, 1000, 2000)] * 8
    another = replace(group(claim, seeds), name="mixed")
    for unfit in (another, group(claim, seeds[:1]), group(claim, seeds, accuracy=0.1)):
        assert find(claim, [unfit]).verdict == "not_tested"


def test_the_headlines_count_seeds_and_give_rivals():
    groups = [
        group(order.ONE_EARLY, [PREDICTED] * 3 + [LOWEST_FIRST]),
        group(sharing.SHARED, [transfers(), transfers(heads=0.4), transfers(direction=0)]),
        group(start.ADDER_HELPS, [times(2000, 1000, 1000), times(2000, 2000, 1000)]),
    ]
    findings = [find(claim, groups) for claim in SUBTRACTION.claims]
    first, under_top, shared, adder = SUBTRACTION.page.headlines(groups, findings)
    assert "3 of 4 seeds" in first.heading
    assert "come first in 25%" in first.text
    assert "0 of 4 seeds" in under_top.heading
    assert "1 of 3 seeds" in shared.heading
    assert "heads work on the other operation, both ways, in 2 of 3" in findings[3].sentence
    assert "1 of 2 seeds" in adder.heading
    assert "does so in 100%" in adder.text
    assert "It is undecided" in adder.text
