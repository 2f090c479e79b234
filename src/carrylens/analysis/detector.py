"""Find the phase changes of a loss curve: drops that follow a plateau or a slower stretch.

Spikes are set aside. A drop is then a peak in the rate at which the loss falls, looked for with
ever wider smoothing. A logistic curve fitted around each peak gives its position and width.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np
from scipy import optimize, signal, special, stats

from carrylens.analysis.noise import Floats, Spike, correlation_factor, find_spikes, local_variance

__all__ = ["Change", "Detection", "Spike", "detect"]

# Fewer points cannot show a plateau, a drop and the noise around them.
MIN_POINTS = 12
# Of the curve's range: smaller drops are wiggles, however sure we are of them.
MIN_DROP = 0.04
# Of the curve's range: keeps a noise-free curve from making every ripple significant.
MIN_NOISE = 1e-3
# A drop is at least this many times faster than the slowest stretch on each side of it.
SPEED_RATIO = 1.8
# Standard errors added to the largest that pure noise is expected to reach.
SAFETY_MARGIN = 0.3
# Fewer blocks than this cannot tell correlated noise from the shape of the curve.
MIN_BLOCKS = 20
# A fall that starts within this many points, and within its own width, follows no plateau.
WARM_UP_POINTS = 10
# The fit reaches this many widths each side of the midpoint, where a logistic is 99.6 % done.
FIT_REACH = 1.25
# Longer stretches are averaged down to this many points, which bounds the cost of a fit.
FIT_POINTS = 400
# Points added to each side of a fit, so that a drop between two points has levels to go by.
EXTRA_POINTS = 3
# Of the range of the fitted points: how far beyond them a fitted level may lie.
LEVEL_SLACK = 0.05
# Residuals of a smooth curve have a correlation near 1, which would give endless intervals.
MAX_CORRELATION = 0.95
# The best level before a drop is the lowest of this many means, as single points are too noisy.
LEVEL_BLOCKS = 10
# A logistic goes from 10 % to 90 % over this much of its argument.
LOGISTIC_WIDTH = 2 * float(special.logit(0.9))


@dataclass(frozen=True)
class Change:
    """A drop from `before` to `after`: 10 % done at `onset`, half at `step`, 90 % at `end`.

    Each `_low` and `_high` pair is a 95 % interval.
    """

    step: float
    onset: float
    end: float
    before: float
    after: float
    step_low: float
    step_high: float
    onset_low: float
    onset_high: float
    end_low: float
    end_high: float


@dataclass(frozen=True)
class Detection:
    """A curve's phase changes and its spikes, each in step order."""

    changes: tuple[Change, ...]
    spikes: tuple[Spike, ...]


@dataclass(frozen=True, order=True)
class _Peak:
    """The steps between which the loss falls at over half of its locally fastest rate."""

    start: float
    stop: float


def detect(steps: Floats, values: Floats) -> Detection:
    """Find the phase changes and spikes. Steps must strictly increase and values be finite."""
    steps, values = np.asarray(steps, dtype=float), np.asarray(values, dtype=float)
    if steps.ndim != 1 or steps.shape != values.shape:
        raise ValueError("steps and values must be one-dimensional and equally long")
    if not (np.isfinite(steps).all() and np.isfinite(values).all() and (np.diff(steps) > 0).all()):
        raise ValueError("steps must strictly increase, and steps and values must be finite")
    if len(values) < MIN_POINTS or np.ptp(values) == 0:
        return Detection((), ())

    spikes, keep = find_spikes(steps, values)
    steps, values = steps[keep], values[keep]
    if len(values) < MIN_POINTS or np.ptp(values) == 0:
        return Detection((), spikes)
    # From here on the loss runs from 0 to 1, so that nothing depends on its units.
    lowest, span = float(values.min()), float(np.ptp(values))
    loss = (values - lowest) / span
    variance = local_variance(steps, loss) + MIN_NOISE**2

    peaks = _find_peaks(steps, loss, variance)
    borders = [(a.stop + b.start) / 2 for a, b in pairwise(peaks)]
    changes = []
    for peak, limits in zip(peaks, pairwise([steps[0], *borders, steps[-1]]), strict=False):
        change = _fit_drop(steps, loss, variance, peak, limits)
        if _is_phase_change(steps, loss, change):
            before, after = lowest + span * change.before, lowest + span * change.after
            changes.append(replace(change, before=before, after=after))
    return Detection(tuple(changes), spikes)


def _rates(
    steps: Floats, loss: Floats, variance: Floats
) -> Iterator[tuple[Floats, Floats, Floats, Floats]]:
    """For each block size, finest first: steps, the fall there, its duration, its error bound.

    The fall is the mean of the block before a point less the mean of the block after it.
    """
    count = len(steps)
    totals = np.pad(np.cumsum([steps - steps[0], loss, variance], axis=1), ((0, 0), (1, 0)))
    factor = 1.0
    sizes = np.unique(np.round(2 ** np.arange(0, np.log2(count / 4), 0.5)).astype(int))
    for size in sizes:
        if count // size >= MIN_BLOCKS:
            at, mean, spread = np.diff(totals[:, ::size]) / size
            factor = max(factor, correlation_factor(at, mean, np.sqrt(spread / size)))
        edges = np.arange(size, count - size + 1, max(1, size // 4))
        left = (totals[:, edges] - totals[:, edges - size]) / size
        right = (totals[:, edges + size] - totals[:, edges]) / size
        # The largest of m standard normal values is near sqrt(2 ln m): the bound holds for all.
        sigmas = np.sqrt(2 * np.log(count / size)) + SAFETY_MARGIN
        bound = sigmas * factor * np.sqrt((left[2] + right[2]) / size)
        yield (steps[edges - 1] + steps[edges]) / 2, left[1] - right[1], right[0] - left[0], bound


def _find_peaks(steps: Floats, loss: Floats, variance: Floats) -> list[_Peak]:
    """Where the loss surely falls faster than on both sides, each at the finest size to show it."""
    found: list[_Peak] = []
    for at, fall, duration, bound in _rates(steps, loss, variance):
        # A last rate of zero lets a drop count when the curve ends in the middle of it.
        at = np.append(at, steps[-1])
        rate, error = np.append(fall / duration, 0.0), np.append(bound / duration, 0.0)
        tops, _ = signal.find_peaks(rate)
        tops = tops[fall[tops] > np.maximum(bound[tops], MIN_DROP / 2)]
        # The slowest point on each side, looking no further than the next faster one.
        _, lefts, rights = signal.peak_prominences(rate, tops)
        for top, left, right in zip(tops, lefts, rights, strict=True):
            slow = max(rate[left], rate[right], 0.0)
            at_most = max((rate + error)[left:top].min(), (rate + error)[top : right + 1].min())
            if rate[top] < SPEED_RATIO * slow or rate[top] - error[top] < at_most:
                continue
            slower = left + np.flatnonzero(rate[left : right + 1] < (rate[top] + slow) / 2)
            peak = _Peak(at[slower[slower < top][-1]], at[slower[slower > top][0]])
            if all(peak.stop <= other.start or other.stop <= peak.start for other in found):
                found.append(peak)
    return sorted(found)


def _logistic(x: Floats, middle: float, width: float, before: float, after: float) -> Floats:
    return after + (before - after) * special.expit(LOGISTIC_WIDTH * (middle - x) / width)


def _fit_drop(
    steps: Floats, loss: Floats, variance: Floats, peak: _Peak, limits: tuple[float, float]
) -> Change:
    """Fit a logistic to the drop at `peak`, using only the points within `limits`."""
    middle, width = (peak.start + peak.stop) / 2, peak.stop - peak.start
    for _ in range(2):  # the peak gives a rough window, and the first fit a better one
        start = max(limits[0], min(peak.start, middle - FIT_REACH * width))
        stop = min(limits[1], max(peak.stop, middle + FIT_REACH * width))
        first = max(0, int(np.searchsorted(steps, start)) - EXTRA_POINTS)
        last = min(len(steps), int(np.searchsorted(steps, stop, side="right")) + EXTRA_POINTS)
        window = np.array([steps[first:last], loss[first:last], variance[first:last]])
        size = -(-(last - first) // FIT_POINTS)
        at, level, spread = window[:, : (last - first) // size * size].reshape(3, -1, size).mean(2)
        (middle, width, before, after), margins = _fit_logistic(at, level, np.sqrt(spread))

    # A drop that falls between two points could be anywhere between them.
    following = int(np.clip(np.searchsorted(steps, middle), 1, len(steps) - 1))
    gap = steps[following] - steps[following - 1]
    if width < gap:
        margins = np.full(3, gap)
    marks = middle + width * np.array([0.0, -0.5, 0.5])
    intervals = np.clip(np.column_stack([marks - margins, marks + margins]), steps[0], steps[-1])
    marks = np.clip(marks, steps[0], steps[-1])
    return Change(*map(float, [*marks, before, after, *intervals.ravel()]))


def _fit_logistic(steps: Floats, loss: Floats, noise: Floats) -> tuple[Floats, Floats]:
    """Midpoint, width and both levels; and the 95 % margins of midpoint, onset and end."""
    length = steps[-1] - steps[0]
    x = (steps - steps[0]) / length
    # Bounds keep a drop whose plateau is out of sight from being extrapolated far past the data.
    slack = LEVEL_SLACK * np.ptp(loss) + MIN_NOISE
    low, high = loss.min() - slack, loss.max() + slack
    fit = optimize.least_squares(
        lambda p: (_logistic(x, *p) - loss) / noise,
        x0=[0.5, 0.3, loss[:2].mean(), loss[-2:].mean()],
        bounds=([0, np.diff(x).min() / 2, low, low], [1, 1, high, high]),
        ftol=1e-6,
    )
    # Correlated residuals, from noise or from a drop of another shape, count as fewer points.
    squares = fit.fun @ fit.fun + np.finfo(float).tiny
    correlation = np.clip(fit.fun[1:] @ fit.fun[:-1] / squares, 0, MAX_CORRELATION)
    inflation = (1 + correlation) / (1 - correlation)
    spare = max(len(x) - len(fit.x), 1)
    covariance = np.linalg.pinv(fit.jac.T @ fit.jac) * inflation * squares / spare
    marks = np.array([[1, 0, 0, 0], [1, -0.5, 0, 0], [1, 0.5, 0, 0]])
    errors = np.sqrt(np.abs(np.diag(marks @ covariance @ marks.T)))
    margins = stats.t.ppf(0.975, max(spare / inflation, 2)) * errors * length
    middle, width, before, after = fit.x
    return np.array([steps[0] + middle * length, width * length, before, after]), margins


def _is_phase_change(steps: Floats, loss: Floats, change: Change) -> bool:
    """Whether a drop is large, follows a plateau, and does more than undo an earlier rise."""
    earlier = loss[: np.searchsorted(steps, change.onset, side="right")]
    if len(earlier) < WARM_UP_POINTS and change.onset - steps[0] < change.end - change.onset:
        return False
    size = max(1, len(earlier) // LEVEL_BLOCKS)
    best = earlier[len(earlier) % size :].reshape(-1, size).mean(axis=1).min()
    return bool(min(best, change.before) - change.after >= MIN_DROP)
