"""Date a move of any shape, such as a smooth decay, by when it passes each level.

Throughout, the loss is a share of the curve's range.
"""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from scipy import optimize

from carrylens.curves.detector.noise import MEDIAN_SIZE, Floats, Indices

# Of the curve's range: a smaller move is not worth a mention. In a run, that must leave room for a
# quarter of the leading digit's blind guess.
FAR = 0.07
# A level is in doubt by this many standard deviations of the noise, which may wander...
WANDER_SIGMAS = 0.5
# ...and on top of that, by this many of its standard errors.
LEVEL_SIGMAS = 3.0
# No level is a mean over more than this share of the points.
LONGEST_LEVEL = 0.25


@dataclass(frozen=True)
class Move:
    """A move from `before` to `after`: 10 % done at `onset`, half at `step`, 90 % at `end`."""

    step: float
    onset: float
    end: float
    before: float
    after: float


@dataclass(frozen=True)
class Course:
    """A curve, with what is known of its noise."""

    steps: Floats
    loss: Floats
    variance: Floats  # at each point
    memory: float  # this many points in a row are worth one independent point

    def part(self, points: slice) -> "Course":
        return Course(self.steps[points], self.loss[points], self.variance[points], self.memory)


def course_of(steps: Floats, loss: Floats, variance: Floats) -> Course:
    """Noise that wanders is smooth from point to point, but strays from a long running median."""
    reach = int(LONGEST_LEVEL * len(loss) / 2)
    padded = pd.Series(np.pad(loss, reach, mode="edge"))
    strays = loss - padded.rolling(2 * reach + 1).median().to_numpy()[2 * reach :]
    wander = float(np.median(np.abs(strays)) / MEDIAN_SIZE) ** 2
    correlation = max(1 - float(np.median(variance)) / wander, 0.0) if wander else 0.0
    memory = min((1 + correlation) / (1 - correlation), 2 * reach)
    return Course(steps, loss, np.maximum(variance, wander), memory)


def falling_trend(loss: Floats) -> Floats:
    """The closest curve that never rises."""
    return np.asarray(optimize.isotonic_regression(loss, increasing=False).x)


def dated(steps: Floats, loss: Floats, before: float, after: float) -> Move:
    """When the falling trend passes each share of the way from one level to another."""
    levels = before + (after - before) * np.array([0.5, 0.1, 0.9])
    return Move(*map(float, [*np.interp(-levels, -falling_trend(loss), steps), before, after]))


def clear_fall(course: Course) -> Move | None:
    """The fall from the start to the lowest stretch, if it is large and beyond the noise."""
    return _fall_across(course.part(slice(_lowest_stretch(course.loss).stop)))


def clear_rise(course: Course) -> Move | None:
    """The rise from the lowest stretch to the end, likewise."""
    rest = course.part(slice(_lowest_stretch(course.loss).start, None))
    fall = _fall_across(replace(rest, loss=-rest.loss))
    return replace(fall, before=-fall.before, after=-fall.after) if fall else None


def _sizes(count: int) -> Indices:
    """A level is a mean over 1, 2, 4... points: few where it is steep, and many where noisy."""
    return 2 ** np.arange(int(np.log2(max(LONGEST_LEVEL * count, 1))) + 1)


def _lowest_stretch(loss: Floats) -> slice:
    size = int(_sizes(len(loss))[-1])
    totals = np.pad(np.cumsum(loss), (1, 0))
    start = int(np.argmin(totals[size:] - totals[:-size]))
    return slice(start, start + size)


def _fall_across(course: Course) -> Move | None:
    before, doubt_before = _first_level(course.loss, course.variance, course.memory)
    flipped, doubt_after = _first_level(-course.loss[::-1], course.variance[::-1], course.memory)
    after = -flipped
    if before - after < max(FAR, doubt_before + doubt_after):
        return None
    return dated(course.steps, course.loss, before, after)


def _first_level(loss: Floats, variance: Floats, memory: float) -> tuple[float, float]:
    """The mean of as many first points as make it most surely high, and its doubt."""
    sizes = _sizes(len(loss))
    means = np.cumsum(loss)[sizes - 1] / sizes
    noise = np.sqrt(np.cumsum(variance)[sizes - 1] / sizes)
    doubts = noise * (WANDER_SIGMAS + LEVEL_SIGMAS / np.sqrt(np.maximum(sizes / memory, 1)))
    best = np.argmax(means - doubts)
    return float(means[best]), float(doubts[best])
