"""Seeded synthetic accuracies, in shapes that public logs have. `calibration.py` scores them.

A third of each shape's curves have no sudden rise. They are flat, or climb in a straight line or
ever more slowly.
"""

from collections.abc import Callable

import numpy as np
from scipy import signal, special

from calibration import Curve, Drop, log_uniform
from carrylens.curves.detector.fitting import LOGISTIC_WIDTH
from carrylens.curves.detector.noise import Floats


def stepped(seed: int) -> Curve:
    """A test set of 20 to 400 fixed questions, so the accuracy can stand still for many rows."""
    rng = np.random.default_rng(seed)
    steps = _steps(rng, 60, 3000)
    middle = rng.uniform(0.25, 0.7) * steps[-1]
    rise = Drop(middle, max(middle * log_uniform(rng, 0.05, 0.6), 1))
    skill, rises = _skill(rng, steps, _share_done(steps, rise), rise)
    memory = rng.uniform(0.5, 0.95)
    wander = signal.lfilter([np.sqrt(1 - memory**2)], [1, -memory], rng.normal(size=len(steps)))
    count = round(log_uniform(rng, 20, 400))
    difficulties = np.sort(rng.random(count))  # a question is right once the skill passes its own
    right = np.searchsorted(difficulties, skill + log_uniform(rng, 0.001, 0.01) * wander)
    return Curve(steps, right / count, rises, higher_is_better=True)


def paused(seed: int) -> Curve:
    """Two rises with a slower climb between them. One change for both will do."""
    rng = np.random.default_rng(seed)
    steps = _steps(rng, 40, 400)
    first = max(rng.uniform(0.08, 0.35) * steps[-1], 6)
    second = first * rng.uniform(1.5, 2.2)
    widths = np.maximum((second - first) * rng.uniform(0.2, 0.6, 2), 1)
    climb = np.interp(steps, [first, second], [0, 1])
    stages = [
        _share_done(steps, Drop(at, w)) for at, w in zip((first, second), widths, strict=True)
    ]
    share, between = rng.uniform(0.3, 0.7), rng.uniform(0, 0.25)
    done = between * climb + (1 - between) * (share * stages[0] + (1 - share) * stages[1])
    start, stop = first - widths[0] / 2, second + widths[1] / 2
    return _sampled(rng, steps, done, Drop((start + stop) / 2, stop - start, stages=2))


def short(seed: int) -> Curve:
    """12 to 19 rows that stop soon after the rise. Half start with a row of the untrained model."""
    rng = np.random.default_rng(seed)
    steps = _steps(rng, 12, 19)
    width = rng.uniform(0.1, 0.4) * steps[-1]
    rise = Drop(rng.uniform(0.65, 0.9) * steps[-1] - width / 2, width)
    curve = _sampled(rng, steps, _share_done(steps, rise), rise)
    if rng.random() < 0.5:
        curve.values[0] = 0
    return curve


def long_tail(seed: int) -> Curve:
    """100 to 3,000 rows, of which the rise is over within the first tenth."""
    rng = np.random.default_rng(seed)
    steps = _steps(rng, 100, 3000)
    width = max(log_uniform(rng, 0.1, 0.5) * steps[-1] / 10, 1)
    rise = Drop(steps[-1] / 10 - width / 2, width)
    return _sampled(rng, steps, _share_done(steps, rise), rise, pace=0.1)


SHAPES: dict[str, Callable[[int], Curve]] = {
    "stepped accuracies": stepped,
    "paused rises": paused,
    "short logs": short,
    "runs 10 times as long as their event": long_tail,
}


def _steps(rng: np.random.Generator, fewest: int, most: int) -> Floats:
    return np.arange(round(log_uniform(rng, fewest, most)), dtype=np.float64)


def _share_done(steps: Floats, rise: Drop) -> Floats:
    return np.asarray(special.expit(LOGISTIC_WIDTH * (steps - rise.step) / rise.width))


def _skill(
    rng: np.random.Generator, steps: Floats, done: Floats, rise: Drop, pace: float = 1
) -> tuple[Floats, tuple[Drop, ...]]:
    """The chance of a right answer, and the rise if it is kept. `pace` hastens a smooth climb."""
    low = rng.uniform(0, 0.3)
    gain = rng.uniform(0.3, 1) * (1 - low)
    if rng.random() < 2 / 3:
        return low + gain * done, (rise,)
    progress = steps / steps[-1] / pace
    scale = log_uniform(rng, 0.05, 0.5)
    smooth = [
        np.full(len(steps), 0.5),
        np.minimum(progress, 1),
        1 - np.exp(-progress / scale),
        1 - (1 + progress / scale) ** -rng.uniform(0.5, 1.5),
    ]
    return low + gain * smooth[rng.integers(len(smooth))], ()


def _sampled(
    rng: np.random.Generator, steps: Floats, done: Floats, rise: Drop, pace: float = 1
) -> Curve:
    """Scored on 500 to 10,000 fresh questions in each row."""
    skill, rises = _skill(rng, steps, done, rise, pace)
    count = round(log_uniform(rng, 500, 10_000))
    return Curve(steps, rng.binomial(count, skill) / count, rises, higher_is_better=True)
