"""The claims about training, on planted tables of changes, mastery and accuracy."""

import json

import numpy as np
import pandas as pd
import pytest

from carrylens.arithmetic.operations.adding import ADDITION
from carrylens.arithmetic.tasks import BASE_ADD, USE_FORCE_CARRY, USE_SUM9
from carrylens.evidence.results import Group, Results
from carrylens.instruments.learning.timeline import DIGIT
from carrylens.studies.study import findings_document

CHANGE_COLUMNS = ["curve", "step", "onset", "end", "before", "after", "task"]
UPWARDS = [100, 200, 300, 400, 500, 600]  # the step of each place's drop, units first
DOWNWARDS = UPWARDS[::-1]
TOGETHER = [300, 301, 302, 303, 304, 305]
PAPER = {BASE_ADD: 100, USE_FORCE_CARRY: 500, USE_SUM9: 1000}
HISTORY_CLAIMS = [
    "digit-phases",
    "order-unstable",
    "first-tokens",
    "units-first",
    "base-before-compound",
    "column-chain",
    "sum9-invisible",
    "order-per-digit",
    "order-efficiency",
    "grokking",
    "memorise-first",
    "fifteen-digits",
    "baseadd-at-once",
]


def drop(place, step, task=USE_FORCE_CARRY, size=1.0):
    return (f"place {place}", step, step - 20, step + 20, 2.3, 2.3 - size, task)


def answers(fitted=100, generalised=1000):
    steps = np.arange(0, 2000, 50)
    splits = {"train": fitted, "test": generalised}
    rows = [(s, split, float(s >= at)) for split, at in splits.items() for s in steps]
    return pd.DataFrame(rows, columns=["step", "split", "accuracy"]).assign(count=4096)


def seed(drops=UPWARDS, mastered=lambda task, place: PAPER[task] + 10 * place, more=(), **tables):
    """A run's tables. `drops` has a step or None for each place, and dates the whole digit too."""
    digits = len(drops) - 1
    changes = [drop(place, step) for place, step in enumerate(drops) if step is not None]
    mastery = [
        (p, t, mastered(t, p)) for p in range(digits + 1) for t in ADDITION.tasks_at(digits, p)
    ]
    mastery += [(place, DIGIT, step) for place, step in enumerate(drops)]
    return {
        "changes": pd.DataFrame([*changes, *more], columns=CHANGE_COLUMNS),
        "mastery": pd.DataFrame(mastery, columns=["place", "task", "step"]).astype({"step": float}),
        "answers": answers(),
        "heldout": pd.DataFrame({"step": np.arange(0, 3001, 10)}),
        "gradual": pd.DataFrame(columns=CHANGE_COLUMNS[:-1]),
        "late_changes": pd.DataFrame(more, columns=CHANGE_COLUMNS),
        "cascade_changes": pd.DataFrame(columns=CHANGE_COLUMNS),
    } | tables


def never_learns(digits=5):
    tables = {"answers": answers(np.inf, np.inf), "accuracy": pd.DataFrame({"accuracy": [0.0]})}
    return seed([None] * (digits + 1), lambda *_: None, **tables)


def only(*tasks):
    return seed(mastered=lambda task, place: PAPER[task] + 10 * place if task in tasks else None)


def high_places_never(task, place):
    return PAPER[task] if place <= 2 else None


def in_reverse(task, place):
    return 2000 - PAPER[task] - 10 * place


def one_place_reversed(task, place):
    return in_reverse(task, place) if place == 3 else PAPER[task]


def one_carry_never(task, place):
    return None if (task, place) == (USE_FORCE_CARRY, 1) else PAPER[task]


def fifteen(base_steps):
    """A small BaseAdd drop at each of the given places' steps, and then a large one for carries."""
    more = [drop(place, step, BASE_ADD, 0.5) for place, step in base_steps.items()]
    return seed([1000 + 100 * place for place in range(16)], more=more)


FIXED, FIFTEEN = {"train_size": 700}, {"digits": 15}
CASES = [
    ("digit-phases", "supported", [seed()], {}),
    ("digit-phases", "refuted", [seed(TOGETHER)], {}),
    ("digit-phases", "refuted", [seed([None, None, *UPWARDS[2:]])], {}),
    ("order-unstable", "supported", [seed(np.roll(UPWARDS, k)) for k in range(6)], {}),
    ("order-unstable", "refuted", [seed()], {}),
    # Near ties are no swaps.
    ("order-unstable", "not_tested", [seed(np.roll(TOGETHER, k)) for k in range(6)], {}),
    ("first-tokens", "supported", [seed(DOWNWARDS)], {}),
    ("first-tokens", "refuted", [seed(UPWARDS)], {}),
    ("first-tokens", "refuted", [seed([200, 300, 400, 500, 600, 100])], {}),
    # The largest drop dates a place, and not its first.
    ("first-tokens", "refuted", [seed(more=[drop(p, 30, size=0.1) for p in (4, 5)])], {}),
    ("units-first", "supported", [seed(UPWARDS)], {}),
    ("units-first", "supported", [seed(DOWNWARDS, more=[drop(0, 30, size=2)])], {}),
    ("units-first", "refuted", [seed(DOWNWARDS)], {}),
    ("units-first", "inconclusive", [seed([100] * 6)], {}),
    # A place whose change was not found is not thereby late.
    ("units-first", "inconclusive", [seed([100, *[None] * 5])], {}),
    ("first-tokens", "inconclusive", [seed([None, None, None, None, 200, 100])], {}),
    ("base-before-compound", "supported", [seed()], {}),
    ("base-before-compound", "refuted", [seed(mastered=in_reverse)], {}),
    ("base-before-compound", "inconclusive", [seed(mastered=lambda *_: 100)], {}),
    # A task that is never learnt is not learnt later.
    ("base-before-compound", "inconclusive", [only(BASE_ADD, USE_FORCE_CARRY)], {}),
    ("column-chain", "inconclusive", [seed(mastered=high_places_never)], {}),
    ("order-per-digit", "refuted", [seed(mastered=one_carry_never)], {}),
    ("order-per-digit", "inconclusive", [only(BASE_ADD)], {}),
    ("memorise-first", "not_tested", [only(BASE_ADD)], FIXED),
    ("column-chain", "supported", [seed()], {}),
    ("column-chain", "refuted", [seed(mastered=in_reverse)], {}),
    ("column-chain", "inconclusive", [seed(mastered=lambda task, _: PAPER[task])], {}),
    ("sum9-invisible", "supported", [seed()], {}),
    ("sum9-invisible", "refuted", [seed(more=[drop(3, 1000, USE_SUM9, 0.1)])], {}),
    ("sum9-invisible", "not_tested", [never_learns()], {}),
    # The search begins once the other tasks are mastered, so here there is nothing to search.
    ("sum9-invisible", "not_tested", [seed(mastered=one_carry_never)], {}),
    ("order-per-digit", "supported", [seed(mastered=one_place_reversed)], {}),
    ("order-per-digit", "refuted", [seed()], {}),
    # One place far ahead of another is still the same order in both.
    ("order-per-digit", "refuted", [seed(mastered=lambda t, p: PAPER[t] + 2000 * p)], {}),
    ("grokking", "supported", [seed(answers=answers(100, 400))], FIXED),
    ("grokking", "refuted", [seed(answers=answers(100, 350))], FIXED),
    ("grokking", "refuted", [seed(answers=answers(np.inf, 400))], FIXED),
    # It might yet grok, given longer.
    ("grokking", "inconclusive", [seed(answers=answers(100, np.inf))], FIXED),
    ("memorise-first", "supported", [seed()], FIXED),
    ("memorise-first", "refuted", [seed(answers=answers(300, 300))], FIXED),
    # The gap opens only after the tasks are mastered.
    ("memorise-first", "refuted", [seed(answers=answers(800, 1500))], FIXED),
    ("fifteen-digits", "supported", [fifteen({})], FIFTEEN),
    ("fifteen-digits", "refuted", [seed(range(300, 316))], FIFTEEN),
    # Most pairs are separable, but the 16 changes fall at only 8 moments.
    ("fifteen-digits", "refuted", [seed([100 * (1 + p // 2) for p in range(16)])], FIFTEEN),
    ("baseadd-at-once", "supported", [fifteen(dict.fromkeys(range(15), 100))], FIFTEEN),
    ("baseadd-at-once", "refuted", [fifteen({p: 50 * p for p in range(15)})], FIFTEEN),
    # 13 columns, and the leading place, which is no column.
    ("baseadd-at-once", "refuted", [fifteen(dict.fromkeys(range(2, 16), 100))], FIFTEEN),
]


@pytest.mark.parametrize(
    ("id", "verdict", "seeds", "settings"), CASES, ids=[f"{c[0]} {c[1]}" for c in CASES]
)
def test_planted_history_gets_its_verdict(id, verdict, seeds, settings, finding_of, group_of):
    group = group_of(seeds * (12 // len(seeds)), **settings)
    assert finding_of(id, group).verdict == verdict


def slowed(factor):
    return seed(mastered=lambda task, _: PAPER[task] * factor)


@pytest.mark.parametrize(
    ("factors", "verdict", "said"),
    [
        ([2, 2, 2], "supported", "2.00 times slower"),
        ([0.5, 0.5, 0.5], "supported", "2.00 times faster"),
        ([1.01, 0.99, 1.02], "refuted", "1.01 times slower"),
        ([0.5, 1.26, 4], "inconclusive", "1.26 times slower"),
    ],
)
def test_order_efficiency_is_paired_by_seed(factors, verdict, said, finding_of, group_of):
    own_speeds = np.array([0.4, 1.4, 0.5] * 3)  # far more varied than any effect
    factors = factors * 3
    plain = group_of(map(slowed, own_speeds))
    forced = group_of(map(slowed, own_speeds * factors), "forced", curriculum="no-carry:10")
    finding = finding_of("order-efficiency", plain, forced)
    assert finding.verdict == verdict
    assert said in finding.sentence


@pytest.mark.parametrize(
    ("plain", "forced", "verdict"),
    [
        ([1, 1, 1], [None, None, 2.5], "supported"),
        # Both runs of a pair took more than all the steps, which is not the same time.
        ([None, None, 1], [None, None, 1], "inconclusive"),
        ([2.9, 2.9, 2.9], [None, None, None], "inconclusive"),
    ],
)
def test_a_run_that_never_finishes_only_bounds_its_time(
    plain, forced, verdict, finding_of, group_of
):
    def seeds(factors):
        return [slowed(factor) if factor else only(BASE_ADD) for factor in factors * 3]

    groups = group_of(seeds(plain)), group_of(seeds(forced), "forced", curriculum="no-carry:10")
    finding = finding_of("order-efficiency", *groups)
    assert finding.verdict == verdict
    assert "never finished" in finding.sentence


def test_order_efficiency_ignores_a_curriculum_on_another_recipe(finding_of, group_of):
    forced = group_of([slowed(2)] * 3, "forced", curriculum="no-carry:10", lr=1e-4)
    finding = finding_of("order-efficiency", group_of([slowed(1)] * 3), forced)
    assert finding.verdict == "not_tested"
    assert "with and without a curriculum" in finding.sentence


def test_seeds_that_split_evenly_are_inconclusive(finding_of, group_of):
    finding = finding_of("first-tokens", group_of([seed(UPWARDS), seed(DOWNWARDS)] * 4))
    assert finding.verdict == "inconclusive"
    assert "4 of 8" in finding.sentence


@pytest.mark.parametrize(
    ("id", "learner", "settings"),
    [
        ("digit-phases", seed(), {}),
        ("first-tokens", seed(DOWNWARDS), {}),
        ("units-first", seed(), {}),
        ("base-before-compound", seed(), {}),
        ("column-chain", seed(), {}),
        ("sum9-invisible", seed(), {}),
        ("order-per-digit", seed(mastered=one_place_reversed), {}),
        ("grokking", seed(), FIXED),
        ("fifteen-digits", fifteen({}), FIFTEEN),
        ("baseadd-at-once", fifteen(dict.fromkeys(range(15), 100)), FIFTEEN),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_seed_that_never_learns_stays_in_the_denominator(
    id, learner, settings, finding_of, group_of
):
    seeds = [learner] * 3 + [never_learns(settings.get("digits", 5))]
    finding = finding_of(id, group_of(seeds * 2, **settings))
    part = finding.recipes[0].parts[0]
    assert (part.count, part.count_for, finding.verdict) == (8, 6, "inconclusive")
    assert finding_of(id, group_of([learner] * 6, **settings)).verdict == "supported"
    json.dumps(findings_document([finding], pd.DataFrame()), allow_nan=False)


def test_recipes_that_disagree_are_both_shown(finding_of, group_of):
    groups = group_of([seed(DOWNWARDS)] * 8, "one"), group_of([seed(UPWARDS)] * 8, "other")
    finding = finding_of("first-tokens", *groups)
    assert finding.verdict == "inconclusive"
    assert finding.sentence == "The recipes disagree. It holds in one. It does not hold in other."


def test_the_first_recipe_decides(finding_of, group_of):
    split = group_of([seed(UPWARDS), seed(DOWNWARDS)] * 3, "split")
    clear = group_of([seed(DOWNWARDS)] * 6, "clear")
    finding = finding_of("first-tokens", clear, split)
    assert finding.verdict == "supported"
    assert finding.sentence.startswith("In clear:")
    assert "It is undecided in split." in finding.sentence
    finding = finding_of("first-tokens", split, clear)
    assert finding.verdict == "inconclusive"
    assert "It holds in clear." in finding.sentence


@pytest.mark.parametrize("id", HISTORY_CLAIMS)
def test_a_bare_model_cannot_test_a_claim_about_training(id, finding_of):
    finding = finding_of(id, Group("bare", 5, None, (Results("bare", None, "complete", {}),)))
    assert finding.verdict == "not_tested"
    assert "a bare model has none" in finding.sentence


@pytest.mark.parametrize(
    ("id", "seeds", "settings", "reason"),
    [
        ("order-unstable", [seed()] * 2, {}, "at least 3"),
        ("digit-phases", [seed()], FIXED, "fresh questions"),
        ("digit-phases", [seed()], {"curriculum": "no-carry:10"}, "no curriculum"),
        ("digit-phases", [{}], {}, "not stored"),
        ("column-chain", [seed(UPWARDS[:3])], {"digits": 2}, "at least 3 digits"),
        ("grokking", [seed()], {}, "fixed set"),
        ("fifteen-digits", [seed()], {}, "15-digit"),
    ],
)
def test_the_wrong_runs_are_turned_down(id, seeds, settings, reason, finding_of, group_of):
    finding = finding_of(id, group_of(seeds, **settings))
    assert finding.verdict == "not_tested"
    assert reason in finding.sentence


def test_fresh_runs_are_the_control_for_memorising(finding_of, group_of):
    fresh = group_of([seed(recall=answers(300, 300))], "fresh")
    (judged,) = finding_of("memorise-first", group_of([seed()], **FIXED), fresh).recipes
    assert (judged.parts[0].effect, judged.parts[0].control) == (1, 0)


@pytest.mark.parametrize(
    "setting",
    [{"place_weights": (4, 1, 1, 1, 1, 1)}, {"hidden_places": (5,)}, {"frozen": ("embed.W_E",)}],
)
def test_training_that_is_steered_says_nothing_of_the_natural_order(group_of, finding_of, setting):
    found = finding_of("units-first", group_of([{}], **setting))
    assert found.verdict == "not_tested"
    assert "ordinary training" in found.sentence
