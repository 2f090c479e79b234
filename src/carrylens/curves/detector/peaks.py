"""Find where a loss falls fastest: the peaks in its rate of fall, with ever wider smoothing."""

import statistics
from bisect import bisect_left, bisect_right
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np
from scipy import special

from carrylens.curves.detector.maxima import local_maxima, valleys_beside
from carrylens.curves.detector.noise import FEW_POINTS, NOISE_POINTS, Floats, correlation_factors

# Of the curve's range: smaller drops are wiggles, however sure we are of them.
MIN_DROP = 0.04
# A drop is at least this many times faster than the slowest stretch on each side of it.
SPEED_RATIO = 1.8
# The chance that noise breaks the error bound in block number k is this, divided by k.
ERROR_RATE = 0.001
# At this many error bounds, noise no longer shapes a peak, and more smoothing would only blur it.
CLEAR = 2.5
# A peak ends where the rate is down to this share of it; a logistic's 10 % and 90 % are at 0.36.
PEAK_FOOT = 0.3
# A real drop is at least as deep as the fall across its middle. The rest allows for noise.
LASTING_SHARE = 0.7
# A curve has room for 1 / MIN_DROP changes, so one with twice as many peaks swings to and fro.
# No more peaks than this are fitted, or compared with one another, which bounds the cost.
MAX_PEAKS = 50
# Questions come right one by one, at random. So a fall of k stairs from one block to the next is
# uncertain by the root of this share of k: the share at which Anscombe's test of counts is met.
STAIR_VARIANCE = 1 / 3


@dataclass(frozen=True)
class Peak:
    """A stretch of steps in which the loss falls fast."""

    start: float
    stop: float
    earliest: float  # before this step, the loss is still in an earlier fall
    fall: float  # from one block to the next, where it is fastest
    strength: float  # its lead over the slower stretches on both sides, in error bounds


def find_peaks(
    steps: Floats,
    loss: Floats,
    variance: Floats,
    stair: float,
    on_progress: Callable[[float], None],
) -> list[Peak]:
    """Every lasting peak in the rate of fall, each from the finest blocks that show it clearly."""
    found: list[Peak] = []  # in step order, and never overlapping
    for done, rates in enumerate(_rates(steps, loss, variance, stair)):
        on_progress(done / len(_block_sizes(len(steps))))
        for peak in _peaks_in(*rates):
            first = bisect_right(found, peak.start, key=lambda old: old.stop)
            last = bisect_left(found, peak.stop, key=lambda old: old.start)
            rivals = found[first:last]
            # Two rivals are two drops that these blocks blur together. A faint one may be only a
            # fragment of its drop, so a stronger view of the same place replaces it.
            if len(rivals) > 1 or (rivals and rivals[0].strength >= min(peak.strength, CLEAR)):
                continue
            if _lasts(steps, loss, peak):
                found[first:last] = [peak]
    return found


def _block_sizes(count: int) -> list[int]:
    return sorted({round(size) for size in 2 ** np.arange(0, np.log2(count / 4), 0.5)})


def _rates(
    steps: Floats, loss: Floats, variance: Floats, stair: float
) -> Iterator[tuple[Floats, Floats, Floats, Floats]]:
    """For each block size, finest first: steps, the fall there, its duration, its error bound.

    The fall is the mean of the block before a point less the mean of the block after it.
    """
    count = len(steps)
    totals = np.pad(np.cumsum([steps - steps[0], loss, variance], axis=1), ((0, 0), (1, 0)))
    between = (steps[:-1] + steps[1:]) / 2
    landmarks = 2 ** np.arange(int(np.log2(count)) + 2)  # points at which correlation is measured
    factors = np.ones(len(landmarks))
    for size in _block_sizes(count):
        at, mean, spread = np.diff(totals[:, ::size]) / size
        at_this_size = correlation_factors(at, mean, np.sqrt(spread / size), landmarks // size)
        factors = np.maximum(factors, at_this_size)
        # A brief opening fall would lift the first block and hide the plateau, so start after it.
        skipped, stride = size // 4, max(1, size // 4)
        before, middle, after = (
            totals[:, skipped + shift : count + 1 - 2 * size + shift : stride]
            for shift in (0, size, 2 * size)
        )
        duration, rise = (after[:2] - 2 * middle[:2] + before[:2]) / size
        borders = np.arange(skipped + size, count + 1 - size, stride)
        sigmas = _sigmas(borders / size, size)
        factor = np.interp(borders, landmarks, factors)
        noise = factor * np.sqrt(after[2] - before[2]) / size
        bound = sigmas * np.sqrt(noise**2 + STAIR_VARIANCE * stair * np.abs(rise))
        yield between[borders - 1], -rise, duration, bound


def _sigmas(block_numbers: Floats, size: int) -> Floats:
    """How many standard errors a fall must reach. Student's t, as the noise is estimated.

    The bar rises with the number of chances that noise has had so far, and not with those still
    to come, so that training for longer does not take back a change.
    """
    # The quantile is slow, and smooth enough to interpolate.
    grid = np.geomspace(1, block_numbers[-1], 20)
    sigmas = -special.stdtrit(NOISE_POINTS / 3 + size, ERROR_RATE / grid)
    return np.asarray(np.interp(block_numbers, grid, sigmas))


def _peaks_in(at: Floats, fall: Floats, duration: Floats, bound: Floats) -> Iterator[Peak]:
    """Where the loss falls clearly and surely faster than it does on both sides."""
    # A last rate of zero lets a drop count when the curve ends in the middle of it.
    at = np.append(at, at[-1] + duration[-1])
    rate, error = np.append(fall / duration, 0.0), np.append(bound / duration, 0.0)
    tops = local_maxima(rate)
    tops = tops[fall[tops] > np.maximum(bound[tops], MIN_DROP / 2)]
    edges = np.pad(tops, MAX_PEAKS, constant_values=(0, len(rate)))
    for top, start, stop in zip(tops, edges, edges[2 * MAX_PEAKS :], strict=False):
        left, right = (start + side for side in valleys_beside(rate[start:stop], top - start))
        slow = max(rate[left], rate[right], 0.0)
        near = np.arange(left, right + 1)
        lead = (rate[top] - np.maximum(rate[near], 0)) / np.hypot(error[top], error[near])
        strength = min(lead[near < top].max(), lead[near > top].max())
        if rate[top] < SPEED_RATIO * slow or strength < 1:
            continue
        foot = slow + PEAK_FOOT * (rate[top] - slow)
        below = near[rate[near] < foot]
        first, last = below[below < top][-1], below[below > top][0]
        # An opening fall is no peak, so it is no neighbour, yet the fit must stay clear of it.
        fast = start + np.flatnonzero(rate[start:first] - error[start:first] / 2 > foot)
        # A brief one can hide inside the first block, so the first half of that is never fitted.
        earliest = (at[fast[-1]] + at[first]) / 2 if fast.size else at[0] - duration[0] / 2
        yield Peak(at[first], at[last], earliest, fall[top], strength)


def _lasts(steps: Floats, loss: Floats, peak: Peak) -> bool:
    """Whether most of the fall is still there a few points out. That of an outlier is not."""
    first, last = np.searchsorted(steps, [peak.start, min(peak.stop, steps[-1])])
    before, after = loss[max(0, first - FEW_POINTS) : first + 1], loss[last : last + FEW_POINTS]
    fall = statistics.median(before) - statistics.median(after)  # on so few, faster than NumPy's
    return bool(fall > LASTING_SHARE * peak.fall)
