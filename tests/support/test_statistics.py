import numpy as np
import pytest
from scipy import stats

from carrylens.support.statistics import (
    Draws,
    Reading,
    across_seeds,
    beats_chance,
    exact_proportion,
    mean_of_shares,
    proportion,
    rank_agreement,
    trials_to_beat_chance,
    variance_shares,
)


@pytest.mark.parametrize(("successes", "trials"), [(0, 8), (7, 8), (8, 8), (490, 1000)])
def test_a_proportion_ends_where_the_score_test_rejects(successes, trials):
    estimate = proportion(successes, trials)
    assert estimate.low < estimate.high
    for end in {estimate.low, estimate.high} - {0, 1}:
        score = abs(successes / trials - end) / np.sqrt(end * (1 - end) / trials)
        assert score == pytest.approx(1.96, abs=1e-3)


def test_seeds_get_students_interval():
    values = np.random.default_rng(0).normal(size=6)
    estimate = across_seeds(values)
    expected = stats.ttest_1samp(values, 0).confidence_interval()
    assert (estimate.low, estimate.high) == pytest.approx(tuple(expected))


def test_a_reading_reaches_as_far_as_its_risk_allows():
    assert Reading(0.5, 0.1).within(0.025).high == pytest.approx(0.696, abs=1e-3)
    assert mean_of_shares([1], [100]).within(0.05).low == pytest.approx(0.05 ** (1 / 100))


def test_a_share_of_0_is_not_certain_and_more_questions_make_it_more_so():
    few, many = mean_of_shares([0], [10]), mean_of_shares([0], [1000])
    assert few.value == many.value == 0
    assert few.error > many.error > 0


def test_a_mean_of_shares_has_the_error_that_sampling_gives_it():
    shares, counts = np.array([0.5, 0.8]), np.array([400, 1000])
    sampled = np.random.default_rng(0).binomial(counts, shares, (20_000, 2)) / counts
    reading = mean_of_shares(shares.tolist(), counts.tolist())
    assert reading.error == pytest.approx(sampled.mean(1).std(), rel=0.03)


@pytest.mark.parametrize("trials", [1, 5, 8, 29])
def test_the_exact_test_and_interval_are_scipys(trials):
    for successes in range(trials + 1):
        test = stats.binomtest(successes, trials, 0.7, "greater")
        assert beats_chance(successes, trials, 0.7, 0.05) == (test.pvalue <= 0.05)
        ours = exact_proportion(successes, trials, 0.05)
        theirs = stats.binomtest(successes, trials).proportion_ci(0.9)
        assert (ours.low, ours.high) == pytest.approx(tuple(theirs))


@pytest.mark.parametrize(("share", "chance"), [(0.6, 0.5), (0.75, 0.5), (0.95, 0.9), (1, 0.9)])
def test_the_trials_planned_mostly_do_beat_chance(share, chance):
    trials = trials_to_beat_chance(share, chance, 0.05)
    enough = min(k for k in range(trials + 1) if beats_chance(k, trials, chance, 0.05))
    assert 0.7 < stats.binom.sf(enough - 1, trials, share) < (0.9 if share < 1 else 1.1)


@pytest.mark.parametrize(
    ("other", "tau"),
    [([np.nan, 10, 20], 1), ([5, 1, np.nan], -1), ([1, 3, 2], 1 / 3), ([np.nan] * 3, 0)],
)
def test_rank_agreement_leaves_out_what_never_happened(other, tau):
    assert rank_agreement([1, 2, 3], other) == pytest.approx(tau)


@pytest.mark.parametrize("truth", [(0.6, 0.1, 0.3), (0.0, 0.5, 0.5), (0.0, 0.0, 1.0)])
def test_variance_shares_cover_the_planted_ones(truth):
    rng, (row, column, both) = np.random.default_rng(0), np.sqrt(truth)
    covered, found = [], []
    for _ in range(40):
        values = (
            rng.normal(0, row, (16, 1)) + rng.normal(0, column, 8) + rng.normal(0, both, (16, 8))
        )
        shares, draws = variance_shares(values)
        intervals = [each.within(0.025) for each in map(Draws, shares, draws.T)]
        covered += [e.low <= true <= e.high for e, true in zip(intervals, truth, strict=True)]
        found.append(shares)
    assert np.mean(covered) > 0.88
    assert np.mean(found, axis=0) == pytest.approx(truth, abs=0.07)
