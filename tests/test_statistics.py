from itertools import combinations

import numpy as np
import pytest
from scipy import stats

from carrylens.statistics import (
    Reading,
    across_seeds,
    from_draws,
    mean_of_shares,
    pairwise_mean,
    proportion,
    rank_agreement,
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
    estimate = across_seeds([Reading(value, 1e-3) for value in values])
    expected = stats.ttest_1samp(values, 0).confidence_interval()
    assert (estimate.low, estimate.high) == pytest.approx(tuple(expected))


@pytest.mark.parametrize("seeds", [1, 4])
def test_seeds_that_agree_keep_their_sampling_error(seeds):
    estimate = across_seeds([Reading(0.5, 0.1)] * seeds)
    assert estimate.high - 0.5 == pytest.approx(0.196 / np.sqrt(seeds), abs=1e-4)


def test_a_share_of_0_is_not_certain_and_more_questions_make_it_more_so():
    few, many = mean_of_shares([0], [10]), mean_of_shares([0], [1000])
    assert few.value == many.value == 0
    assert few.error > many.error > 0


def test_a_mean_of_shares_has_the_error_that_sampling_gives_it():
    shares, counts = np.array([0.5, 0.8]), np.array([400, 1000])
    sampled = np.random.default_rng(0).binomial(counts, shares, (20_000, 2)) / counts
    reading = mean_of_shares(shares.tolist(), counts.tolist())
    assert reading.error == pytest.approx(sampled.mean(1).std(), rel=0.03)


@pytest.mark.parametrize("count", [3, 8])
def test_the_mean_over_pairs_has_the_jackknifes_interval(count):
    pairs = np.triu(np.random.default_rng(count).random((count, count)), 1)

    def mean(seeds):
        return np.mean([pairs[pair] for pair in combinations(seeds, 2)])

    left_out = [mean(seeds) for seeds in combinations(range(count), count - 1)]
    margin = stats.t.ppf(0.975, count - 1) * np.sqrt((count - 1) * np.var(left_out))
    estimate = pairwise_mean(((pairs + pairs.T).sum(1) / (count - 1)).tolist())
    assert estimate.value == pytest.approx(mean(range(count)))
    assert estimate.high - estimate.value == pytest.approx(margin)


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
        intervals = map(from_draws, shares, draws.T)
        covered += [e.low <= true <= e.high for e, true in zip(intervals, truth, strict=True)]
        found.append(shares)
    assert np.mean(covered) > 0.88
    assert np.mean(found, axis=0) == pytest.approx(truth, abs=0.07)
