"""Seeded synthetic loss curves whose drops are known, and the detector's score on them."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass

import numpy as np
from scipy import signal, special

from carrylens.curves.detector.changes import detect
from carrylens.curves.detector.fitting import LOGISTIC_WIDTH, Change
from carrylens.curves.detector.noise import Floats

# Shapes with a great many rises and falls, which cost the most. Each is made from its steps.
SWINGING: dict[str, Callable[[Floats, np.random.Generator], Floats]] = {
    "sawtooth, period 30": lambda steps, _: steps / 30 % 1,
    "sawtooth, period 50": lambda steps, _: steps / 50 % 1,
    "falling teeth, period 200": lambda steps, _: -steps / 200 % 1,
    "sine": lambda steps, _: np.sin(steps / 10),
    "fading sine": lambda steps, _: np.sin(steps / 10) * (1 - steps / steps[-1]),
    "square wave": lambda steps, _: steps // 50 % 2,
    "staircase": lambda steps, _: -(steps // 100),
    "many spikes": lambda steps, rng: 1.0 * (rng.random(len(steps)) < 0.02),
    "random walk": lambda steps, rng: rng.normal(size=len(steps)).cumsum(),
}


@dataclass(frozen=True)
class Regime:
    """The ranges that curves are drawn from. Losses are in units of the first level, 1."""

    points: tuple[int, int] = (150, 5000)
    drops: tuple[int, int] = (0, 3)
    # Of the loss that is left. Three of the smallest still leave the last above 10 % of the range.
    height: tuple[float, float] = (0.3, 0.6)
    # From 10 % to 90 %, as a share of the steps since the last drop's midpoint or before the next.
    width: tuple[float, float] = (0.02, 0.4)
    noise: tuple[float, float] = (0.003, 0.04)
    # Between neighbouring points, in the third of the curves whose noise is correlated.
    correlation: tuple[float, float] = (0.3, 0.8)
    spikes: tuple[int, int] = (0, 2)
    # Points in which a spike's recovery falls by a factor of e, per 1,000 points of the curve.
    spike_length: tuple[float, float] = (0.5, 5.0)
    backgrounds: tuple[str, ...] = ("flat", "linear", "exponential", "power")


@dataclass(frozen=True)
class Drop:
    """A true drop: its midpoint, and the steps it takes from 10 % to 90 %."""

    step: float
    width: float
    stages: int = 1  # it may be reported as up to this many changes


@dataclass(frozen=True)
class Curve:
    """A synthetic curve and the drops that were put in it."""

    steps: Floats
    values: Floats
    drops: tuple[Drop, ...]
    higher_is_better: bool = False  # then its drops are rises


@dataclass(frozen=True)
class Score:
    """Counts over a set of curves."""

    drops: int
    found: int
    curves_without_drops: int
    false_alarms: int  # curves without drops on which a change is reported
    curves_with_drops: int
    extra_changes: int  # changes on those curves that match no drop
    covered: tuple[int, int, int]  # found drops whose step, onset and end intervals hold the truth
    false_setbacks: int  # curves on which one is reported; none of them has one


def make_curve(seed: int, regime: Regime) -> Curve:
    """Logistic drops on a smooth background, with noise and spikes."""
    rng = np.random.default_rng(seed)
    steps = _draw_steps(rng, round(log_uniform(rng, *regime.points)))
    drops = _draw_drops(rng, steps, regime)
    trend = np.ones(len(steps))
    level = 1.0
    for drop in drops:
        height = level * rng.uniform(*regime.height)
        trend -= height * special.expit(LOGISTIC_WIDTH * (steps - drop.step) / drop.width)
        level -= height
    # Without drops the background is the whole curve, so it may be as large as a drop would be.
    size = rng.uniform(0.05, 0.3) if drops else rng.uniform(0.1, 3.0)
    trend += size * _draw_background(rng, steps / steps[-1], regime)
    values = trend + _draw_noise(rng, trend, regime) + _draw_spikes(rng, len(steps), regime)
    return Curve(steps, values * log_uniform(rng, 1e-3, 1e3), drops)


def swinging_curve(shape: str, points: int) -> tuple[Floats, Floats]:
    """Steps and values. Without a little noise, the corners would pass for noise and be ignored."""
    steps, rng = np.arange(points, dtype=np.float64), np.random.default_rng(0)
    return steps, SWINGING[shape](steps, rng) + rng.normal(0, 0.01, points)


def score(curves: Iterable[Curve]) -> Score:
    """Run the detector on each curve and compare its changes with the true drops."""
    drops = found = without = false_alarms = with_drops = extra = false_setbacks = 0
    covered = np.zeros(3, dtype=int)
    for curve in curves:
        detection = detect(curve.steps, curve.values, higher_is_better=curve.higher_is_better)
        changes = list(detection.changes)
        if detection.setbacks:
            false_setbacks += 1
        for drop in curve.drops:
            nearest = min(changes, key=lambda change: abs(change.step - drop.step), default=None)
            if nearest and abs(nearest.step - drop.step) <= drop.width:
                changes.remove(nearest)  # one change cannot stand for two drops
                found += 1
                covered += _covers(nearest, drop)
                inside = [c for c in changes if abs(c.step - drop.step) <= drop.width / 2]
                changes = [c for c in changes if c not in inside[: drop.stages - 1]]
        drops += len(curve.drops)
        if curve.drops:
            with_drops += 1
            extra += len(changes)
        else:
            without += 1
            if changes:
                false_alarms += 1
    step, onset, end = covered.tolist()
    return Score(
        drops, found, without, false_alarms, with_drops, extra, (step, onset, end), false_setbacks
    )


def _covers(change: Change, drop: Drop) -> list[bool]:
    return [
        change.step_low <= drop.step <= change.step_high,
        change.onset_low <= drop.step - drop.width / 2 <= change.onset_high,
        change.end_low <= drop.step + drop.width / 2 <= change.end_high,
    ]


def log_uniform(rng: np.random.Generator, low: float, high: float) -> float:
    return float(np.exp(rng.uniform(np.log(low), np.log(high))))


def _draw_steps(rng: np.random.Generator, points: int) -> Floats:
    """Evenly spaced, randomly spaced, or dense early and sparse late."""
    gaps = [np.ones(points), rng.integers(1, 20, points), np.round(np.geomspace(1, 30, points))]
    steps = np.cumsum(gaps[rng.integers(len(gaps))], dtype=np.float64)
    return steps - float(steps[0])


def _draw_drops(rng: np.random.Generator, steps: Floats, regime: Regime) -> tuple[Drop, ...]:
    count = rng.integers(*regime.drops, endpoint=True)
    # Half of the curves do all their dropping early, as real runs do, and then have a long tail.
    stretch = len(steps) if rng.random() < 0.5 else max(len(steps) // 6, min(len(steps), 150))
    shares = np.cumsum(rng.uniform(1, 3, count + 1))
    marks = np.interp(shares / shares[-1] * stretch, np.arange(len(steps)), steps)
    room = np.diff(marks, prepend=0)
    drops = []
    for index, step in enumerate(marks[:-1]):
        width = min(room[index : index + 2]) * log_uniform(rng, *regime.width)
        # No method could place a drop more finely than the gap between the points around it.
        gap = np.diff(steps)[np.searchsorted(steps, step) - 1]
        drops.append(Drop(float(step), float(max(width, gap))))
    return tuple(drops)


def _draw_background(rng: np.random.Generator, progress: Floats, regime: Regime) -> Floats:
    scale = log_uniform(rng, 0.005, 0.5)
    shapes: dict[str, Floats] = {
        "flat": np.zeros_like(progress),
        "linear": 1 - progress,
        "exponential": np.exp(-progress / scale),
        "power": (1 + progress / scale) ** -rng.uniform(0.2, 1.5),
    }
    return shapes[rng.choice(regime.backgrounds)]


def _draw_noise(rng: np.random.Generator, trend: Floats, regime: Regime) -> Floats:
    """Gaussian or heavy-tailed, independent or correlated, additive or multiplicative."""
    if rng.random() < 0.25:
        noise = rng.standard_t(5, len(trend)) * np.sqrt(3 / 5)  # scaled to variance 1
    else:
        noise = rng.standard_normal(len(trend))
    if rng.random() < 1 / 3:
        memory = rng.uniform(*regime.correlation)
        noise = signal.lfilter([np.sqrt(1 - memory**2)], [1, -memory], noise)
    size = log_uniform(rng, *regime.noise) * (trend if rng.random() < 0.5 else 1.0)
    return np.asarray(noise * size, dtype=np.float64)


def _draw_spikes(rng: np.random.Generator, points: int, regime: Regime) -> Floats:
    """Sudden jumps that recover exponentially. They may land anywhere, also on a drop."""
    jumps = np.zeros(points)
    count = rng.integers(*regime.spikes, endpoint=True)
    jumps[rng.integers(points, size=count)] = rng.uniform(0.3, 2.0, count)
    length = rng.uniform(*regime.spike_length) * points / 1000
    return np.asarray(signal.lfilter([1.0], [1, -np.exp(-1 / length)], jumps), dtype=np.float64)
