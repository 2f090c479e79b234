"""A score for each question, as a value with its sampling error."""

import numpy as np
import pytest

from carrylens.studies.own.values import difference, value_of

RISK = 0.05


@pytest.mark.parametrize("unit", ["share", "number"])
@pytest.mark.parametrize("questions", [3, 200, 1300])
def test_a_better_score_on_any_question_never_lowers_the_range(unit, questions):
    rng = np.random.default_rng(questions)
    for _ in range(10):
        twin = (rng.random(questions) < 0.9).astype(float)
        worse = np.maximum(twin, rng.random(questions) < 0.9).astype(float)
        worse[0] = rng.choice([0, 2 / 3])
        better = worse.copy()
        better[0] = 1 if unit == "share" else 500
        for observe in (
            lambda own: value_of(own, unit, RISK),
            lambda own, twin=twin: difference(own, twin, unit, RISK),
        ):
            before, after = (observe(own).within(RISK) for own in (worse, better))
            assert after.low >= before.low
            assert after.high >= before.high
            assert after.value > before.value


def test_a_range_of_numbers_misses_the_truth_about_as_often_as_it_says():
    rng = np.random.default_rng(0)
    ranges = [value_of(rng.normal(3, 2, 60), "number", RISK) for _ in range(300)]
    assert 0.85 < np.mean([own.low <= 3 <= own.high for own in ranges]) < 0.95


def test_a_baseline_is_paired_question_by_question():
    twin = np.arange(200) % 2 == 0
    own = twin | (np.arange(200) < 40)
    gain = difference(own, twin, "share", RISK)
    assert (gain.value, gain.low > 0.04) == (0.1, True)
    tie = difference(twin, twin, "share", RISK)
    assert -0.02 < tie.low < 0 < tie.high < 0.02
    assert difference(own, twin[:100], "share", RISK).low < 0  # other questions, so no pairs
