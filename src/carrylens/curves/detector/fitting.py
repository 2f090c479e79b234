"""Date a drop by fitting a logistic curve to it."""

import math
from dataclasses import dataclass

import numpy as np
from scipy import optimize, special

from carrylens.curves.detector.noise import FEW_POINTS, MIN_NOISE, Floats
from carrylens.curves.detector.peaks import Peak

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


def fit_drop(
    steps: Floats, loss: Floats, variance: Floats, peak: Peak, limits: tuple[float, float]
) -> Change:
    """Fit a logistic to the drop at `peak`, using only the points within `limits`."""
    middle, width = (peak.start + peak.stop) / 2, peak.stop - peak.start
    # The extra points stay clear of an opening fall, if that leaves a level to go by.
    clear, begun = np.searchsorted(steps, [peak.earliest, peak.start])
    foremost = max(0, min(int(clear), int(begun) - EXTRA_POINTS))
    for _ in range(FIT_ROUNDS):
        start = max(limits[0], peak.earliest, min(peak.start, middle - FIT_REACH * width))
        stop = min(limits[1], max(peak.stop, middle + FIT_REACH * width))
        first = max(foremost, int(np.searchsorted(steps, start)) - EXTRA_POINTS)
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
    low, high = loss.min(), max(loss.max(), loss.min() + MIN_NOISE)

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
