"""Intervals, over questions and over seeds.

An interval is the usual one of 95 %, unless it takes a `risk`. That is then the chance that the
truth lies beyond one given end.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

import numpy as np
from numpy.typing import NDArray
from scipy import special

Z = float(special.ndtri(0.975))  # a 95 % interval reaches this many standard errors each way
_EXACT_DECIMALS = 12  # in floating point, 0.95 less 0.9 falls short of 0.05
_RESAMPLES, _MOST_BLOCKS = 2000, 500
_POWER = 0.8  # the usual chance of success for which a number of trials is planned


@dataclass(frozen=True)
class Estimate:
    """A value with its range. As an `Observation`, the truth is certainly within that."""

    value: float
    low: float
    high: float

    def within(self, risk: float) -> "Estimate":
        return self


class Observation(Protocol):
    """A value that was measured, and that knows how far off it may be."""

    @property
    def value(self) -> float: ...

    def within(self, risk: float) -> Estimate: ...


@dataclass(frozen=True)
class Reading:
    """One run's value, and the standard error that comes from sampling questions."""

    value: float
    error: float = 0.0
    count: float = 0.0  # if it is a share: of how many questions

    def within(self, risk: float) -> Estimate:
        if self.count:
            exact = exact_proportion(self.value * self.count, self.count, risk)
            return Estimate(self.value, exact.low, exact.high)
        margin = -float(special.ndtri(risk)) * self.error
        return Estimate(self.value, self.value - margin, self.value + margin)


@dataclass(frozen=True)
class Difference:
    """The first less the second. Its range holds however their errors are related."""

    first: Observation
    second: Observation

    @property
    def value(self) -> float:
        return round(self.first.value - self.second.value, _EXACT_DECIMALS)

    def within(self, risk: float) -> Estimate:
        first, second = self.first.within(risk), self.second.within(risk)
        low, high = first.low - second.high, first.high - second.low
        return Estimate(self.value, round(low, _EXACT_DECIMALS), round(high, _EXACT_DECIMALS))


@dataclass(frozen=True, eq=False)
class Draws:
    """A value, with many plausible ones."""

    value: float
    plausible: NDArray[np.float64]

    def within(self, risk: float) -> Estimate:
        low, high = np.quantile(self.plausible, [risk, 1 - risk])
        return Estimate(self.value, float(min(low, self.value)), float(max(high, self.value)))


def exact_proportion(successes: float, trials: float, risk: float) -> Estimate:
    """Clopper and Pearson's interval: the shares that `beats_chance` would not rule out."""
    failures = max(trials - successes, 0)
    low = special.betaincinv(successes, failures + 1, risk) if successes > 0 else 0
    high = special.betaincinv(successes + 1, failures, 1 - risk) if failures else 1
    return Estimate(successes / trials, float(low), float(high))


def beats_chance(successes: int, trials: int, chance: float, risk: float) -> bool:
    """The binomial test: whether luck would give this many successes at most `risk` of the time."""
    return successes > 0 and bool(special.bdtrc(successes - 1, trials, chance) <= risk)


def trials_to_beat_chance(share: float, chance: float, risk: float) -> float:
    """About how many it takes, if each succeeds with the probability `share`."""
    if share <= chance:
        return math.inf
    if_all_succeed = math.ceil(math.log(risk) / math.log(chance)) if chance else 1
    if share == 1:
        return if_all_succeed
    spread = -special.ndtri(risk) * math.sqrt(chance * (1 - chance))
    spread += special.ndtri(_POWER) * math.sqrt(share * (1 - share))
    return max(if_all_succeed, math.ceil(float(spread / (share - chance)) ** 2))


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
    mean = mean_of(share.tolist(), np.sqrt(adjusted * (1 - adjusted) / (count + 4)).tolist())
    # One share of this many questions varies as much as their mean does.
    as_one = len(count) ** 2 / (1 / np.maximum(count, 1)).sum()
    return Reading(mean.value, mean.error, float(as_one))


def mean_of(values: Sequence[float], errors: Sequence[float]) -> Reading:
    """The mean of independent measurements."""
    return Reading(float(np.mean(values)), math.hypot(*errors) / len(values))


def resampled_mean(values: NDArray[np.float64], risk: float) -> Estimate:
    """The bootstrap's interval. Many values are first dealt into blocks, which bounds the work."""
    block = np.arange(len(values)) % _MOST_BLOCKS
    sums, sizes = np.bincount(block, values), np.bincount(block)
    chosen = np.random.default_rng(0).integers(len(sums), size=(_RESAMPLES, len(sums)))
    means = (sums[chosen].sum(1) / sizes[chosen].sum(1)).round(_EXACT_DECIMALS)
    return Draws(round(float(values.mean()), _EXACT_DECIMALS), means).within(risk)


def across_seeds(values: Sequence[float]) -> Estimate:
    """The mean of two or more, with Student's interval."""
    mean, standard_error = float(np.mean(values)), np.std(values, ddof=1) / math.sqrt(len(values))
    margin = float(special.stdtrit(len(values) - 1, 0.975) * standard_error)
    return Estimate(mean, mean - margin, mean + margin)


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
