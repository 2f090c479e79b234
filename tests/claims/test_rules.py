"""How parts become verdicts, and the claim that needs no model."""

import pytest

from carrylens.analysis.statistics import Estimate
from carrylens.claims import CLAIMS
from carrylens.claims.finding import Claim, Evidence, Needs, find
from carrylens.claims.parts import HARDLY_ANY, MOST, judged
from carrylens.claims.shares import CLAIMED, judge_shares
from carrylens.training.presets import PRESETS

YES, NO, MAYBE = (
    judged("part", MOST, Estimate((low + high) / 2, low, high), {})
    for low, high in [(0.6, 0.8), (0.1, 0.4), (0.4, 0.8)]
)


def verdict(evidence, group):
    claim = Claim("id", "1", "statement", "rule", Needs((), ()), lambda *_: evidence)
    return find(claim, [group]).verdict


@pytest.mark.parametrize(
    ("bar", "low", "high", "expected"),
    [
        (MOST, 0.5, 0.9, "supported"),
        (MOST, 0.49, 0.9, "inconclusive"),
        (MOST, 0.1, 0.49, "refuted"),
        (HARDLY_ANY, 0, 0.1, "supported"),
        (HARDLY_ANY, 0, 0.11, "inconclusive"),
        (HARDLY_ANY, 0.11, 0.3, "refuted"),
    ],
)
def test_the_whole_interval_must_clear_the_bar(bar, low, high, expected):
    assert judged("part", bar, Estimate((low + high) / 2, low, high), {}).verdict == expected


def test_a_share_stays_between_0_and_1():
    part = judged("part", MOST, Estimate(0.5, -0.4, 1.4), {})
    assert (part.low, part.high) == (0, 1)


@pytest.mark.parametrize(
    ("parts", "all_needed", "one_enough"),
    [
        ((YES, YES), "supported", "supported"),
        ((YES, MAYBE), "inconclusive", "supported"),
        ((YES, NO), "refuted", "supported"),
        ((MAYBE, NO), "refuted", "inconclusive"),
        ((YES, NO.aside()), "supported", "supported"),
        ((NO, YES.aside()), "refuted", "refuted"),
    ],
)
def test_parts_combine(parts, all_needed, one_enough, group_of):
    assert verdict(Evidence("", parts), group_of([{}])) == all_needed
    assert verdict(Evidence("", parts, any_part=True), group_of([{}])) == one_enough


def test_task_shares_hold_where_they_are_as_claimed(group_of):
    assert verdict(judge_shares({1: CLAIMED, 2: CLAIMED}), group_of([{}])) == "supported"


def test_task_shares_fail_at_the_tens_alone(finding_of, group_of):
    finding = finding_of("task-shares", group_of([{}]))
    assert finding.verdict == "refuted"
    assert "3 of 4 places. At place 1 the exact shares are 55 / 45 / 0%" in finding.sentence


def test_claims_have_distinct_ids_and_ask_for_presets_that_exist():
    assert len({claim.id for claim in CLAIMS}) == len(CLAIMS)
    assert {preset for claim in CLAIMS for preset in claim.needs.presets} <= PRESETS.keys()
