"""95 % intervals, over questions and over seeds."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy import stats


@dataclass(frozen=True)
class Estimate:
    value: float
    low: float
    high: float


@dataclass(frozen=True)
class Reading:
    """One run's value, and the standard error that comes from sampling questions."""

    value: float
    error: float = 0.0


def proportion(successes: int, trials: int) -> Estimate:
    """Wilson's interval, which stays honest at 0 % and 100 %."""
    interval = stats.binomtest(successes, trials).proportion_ci(method="wilson")
    return Estimate(successes / trials, float(interval.low), float(interval.high))


def mean_of_shares(shares: Sequence[float], counts: Sequence[int]) -> Reading:
    """The mean of shares, each measured on its own questions."""
    share, count = np.asarray(shares, float), np.asarray(counts, float)
    adjusted = (share * count + 2) / (count + 4)  # Agresti and Coull: 0 of n is not certainty
    return mean_of(share.tolist(), np.sqrt(adjusted * (1 - adjusted) / (count + 4)).tolist())


def mean_of(values: Sequence[float], errors: Sequence[float]) -> Reading:
    """The mean of independent measurements."""
    return Reading(float(np.mean(values)), math.hypot(*errors) / len(values))


def across_seeds(readings: Sequence[Reading], widen: float = 1.0) -> Estimate:
    """The mean, with Student's interval. One run has only its sampling error to go by."""
    values = [reading.value for reading in readings]
    mean = mean_of(values, [reading.error for reading in readings])
    margin = float(stats.norm.ppf(0.975)) * mean.error
    if len(values) > 1:
        spread = float(stats.t.ppf(0.975, len(values) - 1) * stats.sem(values))
        margin = max(margin, widen * spread)
    return Estimate(mean.value, mean.value - margin, mean.value + margin)


def pairwise_mean(per_seed: Sequence[float]) -> Estimate:
    """The mean over pairs of seeds, given each seed's mean against the others.

    Pairs share seeds, so the interval is the jackknife's, which works out to this widening.
    """
    count = len(per_seed)
    return across_seeds([Reading(value) for value in per_seed], 2 * (count - 1) / (count - 2))


def rank_agreement(first: Sequence[float], second: Sequence[float]) -> float:
    """Kendall's tau: 1 for the same order, -1 for the reverse, 0 if either has no order."""
    return float(rank_agreements(np.array([first, second], float))[0, 1])


def rank_agreements(orders: NDArray[np.float64]) -> NDArray[np.float64]:
    """The same for every two rows at once: a call to SciPy per pair is slow for many seeds."""
    signs = (orders[:, :, None] > orders[:, None]) * 1.0 - (orders[:, :, None] < orders[:, None])
    flat = signs.reshape(len(orders), -1)
    products = flat @ flat.T
    sizes = np.maximum(products.diagonal(), 1)
    return np.asarray(products / np.sqrt(np.outer(sizes, sizes)))
