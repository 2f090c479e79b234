"""Find the phase changes of a loss curve: drops that follow a plateau or a slower stretch.

Spikes are set aside. A drop is then a peak in the rate at which the loss falls, looked for with
ever wider smoothing. A logistic curve fitted around each peak gives its position and width.
Setbacks are found in the same way, on the curve turned upside down.
"""

import math
import statistics
from bisect import bisect_left, bisect_right
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np
from scipy import ndimage, optimize, special

from carrylens.curves.maxima import local_maxima, valleys_beside
from carrylens.curves.noise import (
    NOISE_POINTS,
    SPIKE_POINTS,
    Floats,
    Spike,
    correlation_factors,
    find_spikes,
    local_variance,
    measured_points,
    roughness,
    typical_noise,
)

__all__ = ["Change", "Detection", "Guess", "Spike", "detect"]

# Fewer points cannot show a plateau, a drop and the noise around them.
MIN_POINTS = 12
# Of the curve's range: smaller drops are wiggles, however sure we are of them.
MIN_DROP = 0.04
# Of the curve's range: keeps a noise-free curve from making every ripple significant.
MIN_NOISE = 1e-3
# A drop is at least this many times faster than the slowest stretch on each side of it.
SPEED_RATIO = 1.8
# The chance that noise breaks the error bound in block number k is this, divided by k.
ERROR_RATE = 0.001
# A fall that starts sooner than this share of its own width follows no plateau.
MIN_PLATEAU = 0.15
# A learning rate's warm-up also gives a slow start. So a plateau of under this many points...
WARM_UP_POINTS = 10
# ...must last this share of the fall's width.
MIN_SPARSE_PLATEAU = 0.6
# An early blow-up is too long for a spike, yet must not dwarf the drops after it. So the range
# counts as at most this many times the fall from the first point to the lowest...
MAX_RANGE = 4.0
# ...if that fall is real: this many standard deviations of the noise.
REAL_FALL_SIGMAS = 10.0
# A setback is never made good: at least this share of it is left at every later level.
SETBACK_LEFT = 0.25
# The fit reaches this many widths each side of the midpoint, where a logistic is 99.6 % done.
FIT_REACH = 1.25
# The peak gives a rough window and each fit a better one. More rounds creep along slow tails.
FIT_ROUNDS = 3
# Longer stretches are averaged down to this many points, which bounds the cost of a fit.
FIT_POINTS = 400
# Points added to each side of a fit, so that a drop between two points has levels to go by.
EXTRA_POINTS = 3
# Residuals of a smooth curve have a correlation near 1, which would give endless intervals.
MAX_CORRELATION = 0.95
# The best level before a drop is the lowest of this many means, as single points are too noisy.
LEVEL_BLOCKS = 10
# No mean is over more points than this, so that a brief low in a long curve still counts.
LEVEL_POINTS = 100
# Rate at the midpoint over rate at the onset: 1 for a straight line, 2.4 for a logistic.
MIN_BEND = 1.3
# Rate at the midpoint over rate just before the onset, from which a fall has clearly begun there.
SHARP_START = 5.0
# The fewest points whose slope or median is steady enough to overrule a drop.
FEW_POINTS = 8
# At this many error bounds, noise no longer shapes a peak, and more smoothing would only blur it.
CLEAR = 2.5
# A peak ends where the rate is down to this share of it; a logistic's 10 % and 90 % are at 0.36.
PEAK_FOOT = 0.3
# A real drop is at least as deep as the fall across its middle. The rest allows for noise.
LASTING_SHARE = 0.7
# A loss that is this share under a blind guess has clearly left that plateau.
BEYOND_GUESSING = 0.25
# A curve has room for 1 / MIN_DROP changes, so one with twice as many peaks swings to and fro.
# No more peaks than this are fitted, or compared with one another, which bounds the cost.
MAX_PEAKS = 50
# A logistic goes from 10 % to 90 % over this much of its argument.
LOGISTIC_WIDTH = 2 * float(special.logit(0.9))


@dataclass(frozen=True)
class Change:
    """A move from `before` to `after`: 10 % done at `onset`, half at `step`, 90 % at `end`.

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
    """A curve's phase changes, spikes and lasting turns for the worse, each in step order."""

    changes: tuple[Change, ...]
    spikes: tuple[Spike, ...]
    setbacks: tuple[Change, ...] = ()


@dataclass(frozen=True)
class Guess:
    """The loss of a blind guess, where that is known: the plateau that all learning starts from.

    So a fall above it is no phase change, and a fall from it is one, however soon it comes.
    """

    loss: float
    span: float  # stands in for the curve's range, which depends on how wildly the run starts


@dataclass(frozen=True)
class _Peak:
    """A stretch of steps in which the loss falls fast."""

    start: float
    stop: float
    earliest: float  # before this step, the loss is still in an earlier fall
    fall: float  # from one block to the next, where it is fastest
    strength: float  # its lead over the slower stretches on both sides, in error bounds


def detect(
    steps: Floats,
    values: Floats,
    *,
    higher_is_better: bool = False,
    guess: Guess | None = None,
    on_progress: Callable[[float], None] = lambda share: None,
) -> Detection:
    """Find the phase changes, spikes and setbacks of a loss, or of an accuracy.

    Steps must strictly increase and values be finite.
    """
    steps, values = np.asarray(steps, dtype=float), np.asarray(values, dtype=float)
    if steps.ndim != 1 or steps.shape != values.shape:
        raise ValueError("steps and values must be one-dimensional and equally long")
    if not (np.isfinite(steps).all() and np.isfinite(values).all() and (np.diff(steps) > 0).all()):
        raise ValueError("steps must strictly increase, and steps and values must be finite")
    if len(values) < MIN_POINTS or np.ptp(values) == 0:
        return Detection((), ())

    if higher_is_better:
        if guess:
            raise ValueError("a guess is a loss, so it cannot go with higher_is_better")
        found = detect(steps, -values, on_progress=on_progress)
        return Detection(
            tuple(_rescaled(change, 0, -1) for change in found.changes),
            tuple(Spike(spike.step, -spike.peak, -spike.level) for spike in found.spikes),
            tuple(_rescaled(setback, 0, -1) for setback in found.setbacks),
        )

    measured = measured_points(steps, values)
    steps, values = steps[measured], values[measured]
    spikes, keep = find_spikes(steps, values, guess.span if guess else None)
    steps, values = steps[keep], values[keep]
    if len(values) < MIN_POINTS or np.ptp(values) == 0:
        return Detection((), spikes)
    # From here on the loss is a share of its range, so that nothing depends on its units.
    lowest, span = float(values.min()), guess.span if guess else _range(steps, values)
    loss = (values - lowest) / span
    variance = local_variance(steps, loss) + MIN_NOISE**2
    capped = np.minimum(loss, (guess.loss - lowest) / span) if guess else loss
    falls = _find_peaks(steps, capped, variance, lambda share: on_progress(share / 2))
    changes = _drops(steps, capped, variance, falls, _lowest_so_far, _is_phase_change)
    if guess:
        clear = ((1 - BEYOND_GUESSING) * guess.loss - lowest) / span
        changes = _leaving_guess(steps, capped, variance, changes, clear) + changes
    rises = _find_peaks(steps, -loss, variance, lambda share: on_progress((1 + share) / 2))
    setbacks = _drops(steps, -loss, variance, rises, _highest_to_come, _is_setback)
    return Detection(
        tuple(_rescaled(change, lowest, span) for change in changes),
        spikes,
        tuple(_rescaled(setback, lowest, -span) for setback in setbacks),
    )


def _rescaled(change: Change, shift: float, scale: float) -> Change:
    return replace(change, before=shift + scale * change.before, after=shift + scale * change.after)


def _range(steps: Floats, values: Floats) -> float:
    """What the sizes of drops are measured against."""
    whole = float(np.ptp(values))
    fall = float(values[0] - values.min())
    noise = max(typical_noise(roughness(steps, values))[0], MIN_NOISE * whole)
    if fall > REAL_FALL_SIGMAS * noise:
        return min(whole, MAX_RANGE * fall)
    return whole


def _drops(
    steps: Floats,
    loss: Floats,
    variance: Floats,
    peaks: list[_Peak],
    record: Callable[[Floats], Floats],
    counts: Callable[[Floats, Floats, Change], bool],
) -> list[Change]:
    """Fit the peaks, and keep the drops that `counts` accepts. Those all lower the `record`."""
    between = [(left.stop + right.start) / 2 for left, right in pairwise(peaks)]
    borders = [steps[0], *between, steps[-1]]
    chosen = list(range(len(peaks)))
    if len(peaks) > MAX_PEAKS:
        level = ndimage.median_filter(loss, 2 * FEW_POINTS + 1)
        gains = -np.diff(np.interp(borders, steps, record(level)))
        chosen = [i for i in sorted(np.argsort(-gains)[:MAX_PEAKS]) if gains[i] > MIN_DROP / 2]
    drops: list[Change] = []
    for i in chosen:
        drop = _fit_drop(steps, loss, variance, peaks[i], (borders[i], borders[i + 1]))
        # The fits of two peaks that are a point or two apart can settle on the same drop.
        if drops and (drop.step <= drops[-1].step or abs(drops[-1].after - drop.after) < MIN_DROP):
            continue
        if counts(steps, loss, drop):
            drops.append(drop)
    return drops


def _leaving_guess(
    steps: Floats, loss: Floats, variance: Floats, changes: list[Change], clear: float
) -> list[Change]:
    """The fall from a blind guess, if the loss gets under `clear` before any of the `changes`."""
    stop = changes[0].onset if changes else steps[-1]
    bottom = changes[0].before if changes else _levels(loss).min()
    if not bottom < clear < loss[0]:
        return []
    level = ndimage.median_filter(loss, 2 * FEW_POINTS + 1, mode="nearest")
    done = (loss[0] - _lowest_so_far(level)) / (loss[0] - bottom)
    first, last = np.searchsorted(done, [PEAK_FOOT, 1 - PEAK_FOOT]).clip(1, len(steps) - 1)
    peak = _Peak(steps[first - 1], float(steps[last]), steps[0], loss[0] - bottom, CLEAR)
    return [_fit_drop(steps, loss, variance, peak, (steps[0], stop))]


def _lowest_so_far(loss: Floats) -> Floats:
    return np.minimum.accumulate(loss)


def _highest_to_come(flipped: Floats) -> Floats:
    return np.maximum.accumulate(flipped[::-1])[::-1]


def _block_sizes(count: int) -> list[int]:
    return sorted({round(size) for size in 2 ** np.arange(0, np.log2(count / 4), 0.5)})


def _rates(
    steps: Floats, loss: Floats, variance: Floats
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
        bound = sigmas * factor * np.sqrt(after[2] - before[2]) / size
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


def _find_peaks(
    steps: Floats, loss: Floats, variance: Floats, on_progress: Callable[[float], None]
) -> list[_Peak]:
    """Every lasting peak in the rate of fall, each from the finest blocks that show it clearly."""
    found: list[_Peak] = []  # in step order, and never overlapping
    for done, rates in enumerate(_rates(steps, loss, variance)):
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


def _peaks_in(at: Floats, fall: Floats, duration: Floats, bound: Floats) -> Iterator[_Peak]:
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
        yield _Peak(at[first], at[last], earliest, fall[top], strength)


def _lasts(steps: Floats, loss: Floats, peak: _Peak) -> bool:
    """Whether most of the fall is still there a few points out. That of an outlier is not."""
    first, last = np.searchsorted(steps, [peak.start, min(peak.stop, steps[-1])])
    before, after = loss[max(0, first - FEW_POINTS) : first + 1], loss[last : last + FEW_POINTS]
    fall = statistics.median(before) - statistics.median(after)  # on so few, faster than NumPy's
    return bool(fall > LASTING_SHARE * peak.fall)


def _fit_drop(
    steps: Floats, loss: Floats, variance: Floats, peak: _Peak, limits: tuple[float, float]
) -> Change:
    """Fit a logistic to the drop at `peak`, using only the points within `limits`."""
    middle, width = (peak.start + peak.stop) / 2, peak.stop - peak.start
    for _ in range(FIT_ROUNDS):
        start = max(limits[0], peak.earliest, min(peak.start, middle - FIT_REACH * width))
        stop = min(limits[1], max(peak.stop, middle + FIT_REACH * width))
        first = max(0, int(np.searchsorted(steps, start)) - EXTRA_POINTS)
        last = min(len(steps), int(np.searchsorted(steps, stop, side="right")) + EXTRA_POINTS)
        window = np.array([steps[first:last], loss[first:last], variance[first:last]])
        size = math.ceil((last - first) / FIT_POINTS)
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
    # Bounds keep a drop whose plateau is out of sight from being extrapolated past the data.
    low, high = loss.min(), loss.max() + MIN_NOISE

    def residuals(guess: Floats) -> Floats:
        middle, width, before, after = guess
        left = special.expit(LOGISTIC_WIDTH * (middle - x) / width)
        return np.asarray((after + (before - after) * left - loss) / noise)

    fit = optimize.least_squares(
        residuals,
        x0=[0.5, 0.3, loss[:2].mean(), loss[-2:].mean()],
        bounds=([0, np.diff(x).min() / 2, low, low], [1, 1, high, high]),
        ftol=1e-6,
    )
    middle, width, before, after = fit.x
    margins = _margins(x, noise, fit.fun, np.asarray(fit.jac, dtype=np.float64))
    return np.array([steps[0] + middle * length, width * length, before, after]), margins * length


def _margins(x: Floats, noise: Floats, residuals: Floats, jacobian: Floats) -> Floats:
    """The 95 % margins of a fitted logistic's midpoint, onset and end.

    The fit takes both levels for flat, but a drop may sit on a slope or in a bend. So the margins
    are those of a fit that also has a term for each.
    """
    if len(x) >= FEW_POINTS:
        jacobian = np.column_stack([jacobian, x / noise, x**2 / noise])
    inverse = np.linalg.pinv(jacobian.T @ jacobian)
    residuals = residuals - jacobian @ (inverse @ (jacobian.T @ residuals))  # that fit's own

    # Correlated residuals, from noise or from a drop of another shape, count as fewer points.
    squares = residuals @ residuals + np.finfo(float).tiny
    correlation = np.clip(residuals[1:] @ residuals[:-1] / squares, 0, MAX_CORRELATION)
    inflation = float((1 + correlation) / (1 - correlation))
    spare_points = max(len(x) - jacobian.shape[1], 1)
    covariance = inverse[:2, :2] * inflation * squares / spare_points

    marks = np.array([[1, 0], [1, -0.5], [1, 0.5]])  # each from the midpoint and the width
    errors = np.sqrt(np.abs(np.diag(marks @ covariance @ marks.T)))
    sigmas = special.stdtrit(max(spare_points / inflation, 2.0), 0.975)
    return np.asarray(sigmas * errors)


def _is_straight(steps: Floats, loss: Floats, change: Change) -> bool:
    """Whether the loss falls about as fast at the onset, and just before it, as at the midpoint.

    A logistic fits a piece of a straight line well, so this asks the data and not the fit. A drop
    that starts sharply is already fast at its fitted onset, but was not before.
    """
    reach = (change.end - change.onset) / 4

    def rate(centre: float) -> float | None:
        first, last = np.searchsorted(steps, [centre - reach, centre + reach])
        if last - first < FEW_POINTS:
            return None
        return float(-np.polyfit(steps[first:last] - centre, loss[first:last], 1)[0])

    before, at_onset = rate(change.onset - 2 * reach), rate(change.onset)
    at_midpoint = rate(change.step)
    if at_onset is None or at_midpoint is None:
        return False
    if before is not None and at_midpoint > SHARP_START * abs(before):
        return False
    return at_midpoint < MIN_BEND * at_onset


def _is_opening(steps: Floats, loss: Floats, drop: Change) -> bool:
    """Whether the loss falls from the start, with neither a plateau nor a rise before it."""
    if loss[steps <= drop.step].max() - loss[0] > (drop.before - drop.after) / 4:
        return False
    plateau, width = drop.onset - steps[0], drop.end - drop.onset
    if (steps <= drop.onset).sum() < WARM_UP_POINTS:
        return bool(plateau < MIN_SPARSE_PLATEAU * width)
    return bool(plateau < MIN_PLATEAU * width)


def _levels(loss: Floats) -> Floats:
    """Means of consecutive points, as single points are too noisy to be a level."""
    size = int(np.clip(len(loss) // LEVEL_BLOCKS, 1, LEVEL_POINTS))
    return np.asarray(loss[len(loss) % size :].reshape(-1, size).mean(axis=1))


def _is_phase_change(steps: Floats, loss: Floats, drop: Change) -> bool:
    """Whether a drop is large, follows a plateau, and does more than undo an earlier rise."""
    if _is_opening(steps, loss, drop) or _is_straight(steps, loss, drop):
        return False
    best_before = min(_levels(loss[steps <= drop.onset]).min(), drop.before)
    return bool(best_before - drop.after >= MIN_DROP)


def _is_setback(steps: Floats, flipped: Floats, drop: Change) -> bool:
    """Whether a drop of the upside-down loss is large and is never made good."""
    # Too near the end, it cannot be told from a spike.
    if _is_opening(steps, flipped, drop) or (steps > drop.step).sum() < SPIKE_POINTS:
        return False
    best_after = max(_levels(flipped[steps >= drop.end]).max(), drop.after)
    left = drop.before - best_after
    return bool(left >= max(MIN_DROP, SETBACK_LEFT * (drop.before - drop.after)))
