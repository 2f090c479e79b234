"""Every sampler, family and mix has the carry pattern that it promises."""

from collections import Counter

import numpy as np
import pytest
from scipy.stats import chisquare

from carrylens.arithmetic import tasks
from carrylens.arithmetic.addition import carries, samplers
from carrylens.arithmetic.addition.mixes import MIXES, parse_curriculum
from carrylens.arithmetic.operations.families import Family, families, find_families
from carrylens.arithmetic.questions import Questions, half, join, without
from carrylens.arithmetic.tasks import ANY, FORCED, NINE, QUIET
from carrylens.support.errors import InputError


def pattern_of(questions):
    """Each column's kind: QUIET, NINE or FORCED."""
    return np.sign(questions.a + questions.b - 9) + 1


def sums(questions):
    return questions.a + questions.b


def changed(one, other):
    return (one.a != other.a) | (one.b != other.b)


def assert_evenly_drawn(questions, population):
    counts = Counter(questions.texts())
    assert counts.keys() == set(population.texts())
    assert chisquare(list(counts.values())).pvalue > 1e-3


def test_uniform(rng, every_question):
    assert_evenly_drawn(samplers.uniform(rng, 5000, 1), every_question(1))


@pytest.mark.parametrize(
    ("kind", "low", "high"), [(QUIET, 0, 8), (NINE, 9, 9), (FORCED, 10, 18), (ANY, 0, 18)]
)
def test_every_pair_of_a_kind_is_equally_likely(rng, kind, low, high):
    pairs = [f"{a}+{b}" for a in range(10) for b in range(10) if low <= a + b <= high]
    drawn = samplers.from_pattern(rng, tasks.pattern(5000, 1, kind))
    assert_evenly_drawn(drawn, Questions.parse(pairs, 1))


def test_a_pattern_can_be_read_back(rng):
    kinds = rng.choice([QUIET, NINE, FORCED], (200, 7))
    assert np.array_equal(pattern_of(samplers.from_pattern(rng, kinds)), kinds)


@pytest.mark.parametrize("place", range(5))
def test_with_depth(rng, place):
    for depth in range(7):
        drawn = samplers.with_depth(rng, 50, 4, place, depth)
        assert carries.depth(drawn)[:, place].tolist() == ([depth] * 50 if depth <= place else [])


@pytest.mark.parametrize(
    ("case", "first"), [("BaseAdd", 0), ("UseForceCarry", 1), ("NearMiss", 1), ("UseSum9", 2)]
)
def test_with_case(rng, case, first):
    for place in range(5):
        drawn = samplers.with_case(rng, 300, 4, place, case)
        assert len(drawn) == (300 if place >= first else 0)
        assert carries.is_case(drawn, case)[:, place].all()


@pytest.mark.parametrize("case", ["UseSum9", "NearMiss"])
def test_a_rare_case_is_drawn_without_bias(rng, every_question, case):
    everything = every_question(2)
    population = everything[carries.is_case(everything, case)[:, 2]]
    assert_evenly_drawn(samplers.with_case(rng, 10_000, 2, 2, case), population)


def test_enrichment_picks_whole_batches_and_then_columns(rng):
    zeros = Questions(*np.zeros((2, 1000 * 64, 5), np.int8))
    enriched = sums(samplers.enrich(rng, zeros, 0.2, 0.4, 64)).reshape(1000, -1)
    assert set(np.unique(enriched)) == {0, 9}
    shares = (enriched == 9).mean(1)
    assert (shares > 0).mean() == pytest.approx(0.2, abs=0.04)
    assert shares[shares > 0].mean() == pytest.approx(0.4, abs=0.01)


@pytest.mark.parametrize(("count", "digits"), [(99, 1), (5000, 2), (700, 15), (700, 30)])
def test_a_fixed_set_is_distinct(rng, count, digits):
    texts = samplers.fixed_set(rng, count, digits).texts()
    assert len(texts) == len(set(texts)) == count


@pytest.mark.parametrize("excluded", [0, 3, 2000])
def test_without(rng, excluded):
    questions, others = samplers.uniform(rng, 3000, 2), samplers.uniform(rng, excluded, 2)
    banned = set(others.texts())
    expected = [text for text in questions.texts() if text not in banned]
    assert without(questions, others).texts() == expected


def test_copies_of_a_question_land_in_the_same_half(rng, every_question):
    questions = join([every_question(1)] * 3)
    chosen = half(rng, questions)
    assert chosen.sum() == 150
    assert not set(questions[chosen].texts()) & set(questions[~chosen].texts())


@pytest.mark.parametrize("family", families(1) + families(3), ids=repr)
def test_a_family_and_its_control_differ_in_the_telling_column_alone(rng, family):
    questions, controls = family.sample(rng, 200)
    own = list(range(family.digits)) if family.column is None else [family.column]
    places = [column + 1 for column in own]
    assert list(family.places) == places
    telling = [family.column - 1] if family.task == "UseSum9" else own
    assert np.flatnonzero(changed(questions, controls).any(0)).tolist() == telling
    assert (sums(controls)[:, telling] < 9).all()

    depth = {"ForceCarry": 1, "Sum9": 0, "UseSum9": 2}[family.task]
    assert (carries.depth(questions)[:, places] == depth).all()
    assert (carries.depth(controls)[:, places] == 0).all()
    assert (carries.near_miss(questions)[:, places] == (family.task == "Sum9")).all()
    assert (carries.near_miss(controls)[:, places] == (family.task == "UseSum9")).all()

    others = np.delete(sums(questions), own + telling, axis=1)
    if family.surround == "quiet":
        assert (others < 9).all()


def test_a_uniform_surround_has_carries_of_its_own(rng):
    questions, _ = Family("UseSum9", 2, 5, "uniform").sample(rng, 4000)
    assert (sums(questions)[:, [0, 3, 4]] > 9).mean(0) == pytest.approx([0.45] * 3, abs=0.03)


@pytest.mark.parametrize(("column", "columns"), [(1, [1]), (None, [0, 1, 2])])
def test_overshoot_forces_a_carry_where_the_nine_was(rng, column, columns):
    family = Family("Sum9", column, 3)
    questions, _ = family.sample(rng, 100)
    over = family.overshoot(rng, questions)
    assert np.flatnonzero(changed(questions, over).any(0)).tolist() == columns
    assert (sums(over)[:, columns] > 9).all()


def test_find_families():
    assert find_families(5, "usesum9", 2) == [
        Family("UseSum9", 2, 5, surround) for surround in ("quiet", "uniform")
    ]
    with pytest.raises(InputError, match="unknown task 'carry'"):
        find_families(5, "carry", None)
    for task, column in [("UseSum9", 0), (None, 5), ("Sum9", -1)]:
        with pytest.raises(InputError, match=f"for column {column}"):
            find_families(5, task, column)


@pytest.mark.parametrize(
    ("mix", "deepest", "forced"),
    [("uniform", 3, 0.45), ("no-carry", 0, 0), ("no-cascade", 1, 0.45), ("carries", 1, 0.725)],
)
def test_mixes(rng, mix, deepest, forced):
    questions = MIXES[mix](rng, samplers.uniform(rng, 5000, 3))
    assert carries.depth(questions).max() == deepest
    assert (sums(questions) > 9).mean() == pytest.approx(forced, abs=0.02)
    assert (sums(questions) == 9).any()  # near misses stay, or Sum9 would never be seen


def test_in_the_cascades_mix_every_forced_carry_lands_on_a_nine(rng):
    columns = sums(MIXES["cascades"](rng, samplers.uniform(rng, 2000, 5)))
    landings = columns[:, 1:][columns[:, :-1] > 9]
    assert len(landings) > 1000
    assert (landings == 9).all()


def test_parse_curriculum():
    assert parse_curriculum("") == []
    assert parse_curriculum(" No-Carry: 3; cascades:60,") == [("no-carry", 3), ("cascades", 60)]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("no-carry", "MIX:UNTIL_STEP"),
        ("easy:10", "the mixes are"),
        ("no-carry:-5", "MIX:UNTIL_STEP"),
        ("no-carry:0", "positive and rise"),
        ("no-carry:20,carries:20", "positive and rise"),
    ],
)
def test_a_bad_curriculum_is_refused(text, cause):
    with pytest.raises(InputError, match=cause):
        parse_curriculum(text)


def test_a_spread_of_sum9_shares_makes_long_cascades_common():
    rng = np.random.default_rng(0)
    nines = carries.sum9(samplers.spread(rng, samplers.uniform(rng, 20_000, 5), 0.9))
    assert nines.mean() == pytest.approx(0.45 + 0.55 * 0.1, abs=0.01)
    assert nines.all(1).mean() > 3 * nines.mean() ** 5
