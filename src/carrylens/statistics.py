"""95 % intervals, over questions and over seeds."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy import special

Z = float(special.ndtri(0.975))  # a 95 % interval reaches this many standard errors each way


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


def proportion(successes: float, trials: int) -> Estimate:
    """Wilson's interval, which stays honest at 0 % and 100 %.

    It is written out because SciPy's takes whole successes only.
    """
    centre = (successes + Z**2 / 2) / (trials + Z**2)
    failures = max(trials - successes, 0)
    margin = Z * math.sqrt(successes * failures / trials + Z**2 / 4) / (trials + Z**2)
    low = centre - margin if successes else 0.0
    high = centre + margin if failures else 1.0
    return Estimate(successes / trials, low, high)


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
    margin = Z * mean.error
    if len(values) > 1:
        standard_error = np.std(values, ddof=1) / math.sqrt(len(values))
        spread = float(special.stdtrit(len(values) - 1, 0.975) * standard_error)
        margin = max(margin, widen * spread)
    return Estimate(mean.value, mean.value - margin, mean.value + margin)


def pairwise_mean(per_seed: Sequence[float]) -> Estimate:
    """The mean over pairs of seeds, given each seed's mean against the others.

    Pairs share seeds, so the interval is the jackknife's, which works out to this widening.
    """
    count = len(per_seed)
    return across_seeds([Reading(value) for value in per_seed], 2 * (count - 1) / (count - 2))


def variance_shares(values: NDArray[np.float64]) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """How much of the variance of `[row, column]` is due to the row, to the column, and to both.

    Rows and columns are random draws, as seeds are. Returns the three shares, and plausible values
    `[draw, 3]` for intervals. Those come from the chi-squared law of each mean square (Weerahandi's
    generalised intervals), so they take the values to be roughly normal.
    """
    rows, columns = values.shape
    by_row, by_column = values.mean(1) - values.mean(), values.mean(0) - values.mean()
    rest = values - values.mean() - by_row[:, None] - by_column
    sums = np.array([columns * by_row @ by_row, rows * by_column @ by_column, (rest**2).sum()])
    freedom = np.array([rows - 1, columns - 1, (rows - 1) * (columns - 1)])

    def shares(mean_squares: NDArray[np.float64]) -> NDArray[np.float64]:
        row, column, both = np.moveaxis(mean_squares, -1, 0)
        variances = np.stack([(row - both) / columns, (column - both) / rows, both], -1).clip(0)
        return np.asarray(variances / np.maximum(variances.sum(-1, keepdims=True), 1e-300))

    draws = np.random.default_rng(0).chisquare(freedom, (20_000, 3))
    return shares(sums / freedom), shares(sums / draws)


def from_draws(value: float, draws: NDArray[np.float64]) -> Estimate:
    """With the middle 95 % of its plausible values as the interval."""
    low, high = np.quantile(draws, [0.025, 0.975])
    return Estimate(float(value), float(min(low, value)), float(max(high, value)))


def rank_agreement(first: Sequence[float], second: Sequence[float]) -> float:
    """Kendall's tau: 1 for the same order, -1 for the reverse, 0 if either has no order."""
    return float(rank_agreements(np.array([first, second], float))[0, 1])


def rank_agreements(orders: NDArray[np.float64]) -> NDArray[np.float64]:
    """The same for every two rows at once: a call to SciPy per pair is slow for many seeds.

    An event that never happened is NaN, and is in no order with any other.
    """
    gaps = (orders[:, :, None] - orders[:, None]).reshape(len(orders), -1)  # [row, pair of events]
    known = (~np.isnan(gaps)).astype(float)
    signs = np.sign(np.nan_to_num(gaps))
    ordered = np.abs(signs) @ known.T  # [i, j]: pairs that row i puts in order, and row j has too
    return np.asarray(signs @ signs.T / np.sqrt(np.maximum(ordered * ordered.T, 1)))
