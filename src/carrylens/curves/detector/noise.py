"""Tell a loss curve's noise and spikes from its trend."""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from pandas.api.indexers import BaseIndexer
from scipy import ndimage, special

Floats = NDArray[np.float64]
Indices = NDArray[np.int64]

# Of the curve's range: keeps a noise-free curve from making every ripple significant.
MIN_NOISE = 1e-3
# The fewest points whose slope or median is steady enough to overrule a drop.
FEW_POINTS = 8
# Enough points for a steady variance, few enough to follow noise that shrinks with the loss.
NOISE_POINTS = 41
# The median size of a standard normal variable: turns a median into a standard deviation.
MEDIAN_SIZE = float(special.ndtri(0.75))
# A point rougher than this many standard deviations is the corner of a drop, not noise.
CORNER_SIGMAS = 4.0
# Fewer blocks than this cannot tell correlated noise from the shape of the curve.
MIN_BLOCKS = 36
# Block means that are smoother than this many standard errors differ by rounding alone.
ROUNDING = 1e-4
# Fewer corners than this are a curve's shape, and not the points that it was filled in from.
MIN_CORNERS = 12
# A spike is over within this share of the steps that came before it. Anything longer is a rise.
# Neither the length of the run nor how often it logs has a say in that.
SPIKE_DURATION = 0.5
# A peak that is over within this many points is a spike however early it comes.
SPIKE_POINTS = 5
# The usual height above the floor is sampled this many times in the longest life of a spike.
SAMPLES_PER_SPIKE = 30
# Noise sits about this many standard deviations above its own lower edge.
NOISE_EDGE = 2.5
# A spike is this many times higher above that edge: 7.5 standard deviations above the mean.
SPIKE_NOISE_RATIO = 4.0
# Of the curve's range. Near zero loss, one hard question in a batch makes a smaller blip.
SPIKE_MIN_SHARE = 0.1
# A score that is this many of its smallest moves is a count, as of questions answered right.
MIN_STAIRS = 10


@dataclass(frozen=True)
class Spike:
    """The loss jumped from `level` to `peak`, reached at `step`, and came back."""

    step: float
    peak: float
    level: float


def roughness(steps: Floats, values: Floats) -> Floats:
    """How far each point is from the line through its neighbours.

    Scaled so that independent noise keeps its standard deviation, however the steps are spaced.
    """
    share = (steps[1:-1] - steps[:-2]) / (steps[2:] - steps[:-2])
    miss = values[1:-1] - (1 - share) * values[:-2] - share * values[2:]
    return np.pad(np.abs(miss) / np.sqrt(1 + share**2 + (1 - share) ** 2), 1, mode="edge")


def typical_noise(rough: Floats) -> Floats:
    """A local standard deviation that a few corners or spikes cannot move."""
    return ndimage.median_filter(rough, NOISE_POINTS, mode="mirror") / MEDIAN_SIZE


def local_variance(steps: Floats, values: Floats) -> Floats:
    """The variance of the point-to-point noise around each point."""
    rough = roughness(steps, values)
    typical = typical_noise(rough)
    capped = np.minimum(rough, CORNER_SIGMAS * typical)
    # An opening fall that is over in a point or two says nothing about the noise after it.
    opening = np.logical_and.accumulate(capped < rough)
    capped[opening] = typical[opening]
    # The running sum behind the filter can round to just under zero.
    return np.maximum(ndimage.uniform_filter1d(capped**2, NOISE_POINTS), 0.0)


def stair_height(values: Floats) -> float:
    """The least by which the values can move, such as one question of a small test set.

    Such a curve can stand still for many rows, which must not pass for a lack of noise. It is 0
    for a curve that only goes down a few large stairs, as each of those is a drop.
    """
    levels = np.unique(values)
    if len(levels) < 2:
        return 0.0
    height = float(np.diff(levels).min())
    flickers = np.count_nonzero(np.diff(values)) > len(levels)
    return height if flickers or MIN_STAIRS * height <= np.abs(levels).max() else 0.0


def correlation_factors(steps: Floats, means: Floats, errors: Floats, blocks: Indices) -> Floats:
    """How many times rougher these block means are than their standard errors predict.

    Correlated noise averages away slowly. The median ignores the few blocks that hold a drop.
    There is a factor for each of `blocks`, from the curve up to there, so that a long
    quiet tail does not make the noise before it look tame.
    """
    ratios = roughness(steps, means) / errors
    ends, which = np.unique(np.clip(blocks, 2 * MIN_BLOCKS, len(ratios)), return_inverse=True)
    factors = np.ones(len(ends))
    for index, end in enumerate(ends):
        so_far = ratios[:end]
        so_far = so_far[so_far > ROUNDING]  # a constant stretch says nothing about noise
        if len(so_far) >= MIN_BLOCKS:
            factors[index] = np.median(so_far) / MEDIAN_SIZE
    return factors[which]


def measured_points(steps: Floats, values: Floats) -> Indices:
    """The points to go by, if a curve was filled in between its measurements. Else all of them.

    Logs often repeat the last test loss in every row, and charts export interpolated values.
    Such a curve looks free of noise, and each of its stairs would pass for a drop.
    """
    jumps = np.flatnonzero(np.diff(values)) + 1
    bends = np.flatnonzero(roughness(steps, values) > 1e-9 * np.ptp(values))  # more than rounding
    for corners in (jumps, bends):
        if len(corners) < MIN_CORNERS:
            break
        spacing = int(np.median(np.diff(corners)))
        if spacing > 1:
            # A stretch with no corner for several spacings was measured, and came out the same.
            edges = np.unique([0, *corners, len(values)])
            pieces = [
                np.arange(start, max(stop - spacing // 2, start + 1), spacing)
                for start, stop in pairwise(edges)
            ]
            return np.concatenate(pieces)
    return np.arange(len(values))


def find_spikes(
    steps: Floats, values: Floats, span: float | None = None
) -> tuple[tuple[Spike, ...], NDArray[np.bool_]]:
    """The spikes, and a mask of the points that belong to none. `span` stands in for the range."""
    # A spike that starts at point i is over before point deadlines[i].
    deadlines = np.searchsorted(steps, steps + SPIKE_DURATION * (steps - steps[0]))
    deadlines = np.maximum(deadlines, np.arange(len(steps)) + SPIKE_POINTS)
    floor = _floor(values, deadlines)
    excess = values - floor
    usual = _usual_excess(excess, deadlines)
    # On a steep stretch the floor hugs the curve, and `usual` is zero however noisy it is.
    jitter = np.maximum(typical_noise(roughness(steps, values)), stair_height(values) / 3)
    noise_band = np.maximum(usual, NOISE_EDGE * jitter)
    smallest = SPIKE_MIN_SHARE * (span or np.ptp(floor))
    tall = excess > np.maximum(SPIKE_NOISE_RATIO * noise_band, smallest)

    # Number the stretches that stand above the noise, and keep those that hold a tall point.
    stretches, _ = ndimage.label(excess > noise_band)
    stretches[~np.isin(stretches, stretches[tall])] = 0
    spikes = []
    keep = np.ones(len(values), dtype=bool)
    for (stretch,) in filter(None, ndimage.find_objects(stretches)):
        if stretch.start <= 1:  # it rises from the first point, so it has no level to come back to
            continue
        top = stretch.start + int(np.argmax(values[stretch]))
        spikes.append(Spike(float(steps[top]), float(values[top]), float(floor[top] + usual[top])))
        # The last of the recovery hides in the noise, so leave out half as much again.
        keep[stretch.start : stretch.stop + (stretch.stop - top) // 2] = False
    return tuple(spikes), keep


class _Windows(BaseIndexer):
    """Tells pandas' `rolling` where each point's window starts and stops."""

    def __init__(self, starts: Indices, stops: Indices) -> None:
        super().__init__()
        self.bounds = starts, stops

    def get_window_bounds(
        self,
        num_values: int = 0,
        min_periods: int | None = None,
        center: bool | None = None,
        closed: str | None = None,
        step: int | None = None,
    ) -> tuple[Indices, Indices]:
        return self.bounds


def _floor(values: Floats, deadlines: Indices) -> Floats:
    """The curve with its brief peaks shaved off, and its drops and lasting rises left alone.

    This is a morphological opening: the lowest value in each window, and then at each point the
    highest of those among the windows that hold the point.
    """
    points = np.arange(len(values), dtype=np.int64)
    ahead = _Windows(points, np.minimum(deadlines, len(values)))
    behind = _Windows(np.searchsorted(deadlines, points, side="right"), points + 1)
    # Windows grow, so one set that starts at each point would skip some ends, and the reverse.
    openings = [
        pd.Series(values).rolling(windows).min().rolling(holding).max().to_numpy(float)
        for windows, holding in ((ahead, behind), (behind, ahead))
    ]
    return np.asarray(np.maximum(*openings))


def _usual_excess(excess: Floats, deadlines: Indices) -> Floats:
    """How far noise alone lifts the curve above its floor: a median over more than any spike."""
    samples = []
    point = 0
    while point < len(excess):
        samples.append(point)
        point += max(1, int(deadlines[point] - point) // SAMPLES_PER_SPIKE)
    medians = ndimage.median_filter(excess[samples], 2 * SAMPLES_PER_SPIKE + 1)
    return np.asarray(np.interp(np.arange(len(excess)), samples, medians))
