"""Tell a loss curve's noise and spikes from its trend."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage, stats

Floats = NDArray[np.float64]

# Enough points for a steady variance, few enough to follow noise that shrinks with the loss.
NOISE_POINTS = 41
# The median size of a standard normal variable: turns a median into a standard deviation.
MEDIAN_SIZE = float(stats.norm.ppf(0.75))
# A point rougher than this many standard deviations is the corner of a drop, not noise.
CORNER_SIGMAS = 4.0
# A spike is over within a tenth of the curve and this many points. Anything longer is a rise.
SPIKE_POINTS = 201
# Noise sits about this many standard deviations above its own lower edge.
NOISE_EDGE = 2.5
# A spike is this many times higher above that edge: 7.5 standard deviations above the mean.
SPIKE_NOISE_RATIO = 4.0
# Of the curve's range. Near zero loss, one hard question in a batch makes a smaller blip.
SPIKE_MIN_SHARE = 0.1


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


def _typical(rough: Floats) -> Floats:
    """A local standard deviation that a few corners or spikes cannot move."""
    return ndimage.median_filter(rough, NOISE_POINTS, mode="mirror") / MEDIAN_SIZE


def local_variance(steps: Floats, values: Floats) -> Floats:
    """The variance of the point-to-point noise around each point."""
    rough = roughness(steps, values)
    capped = np.minimum(rough, CORNER_SIGMAS * _typical(rough))
    # The running sum behind the filter can round to just under zero.
    return np.maximum(ndimage.uniform_filter1d(capped**2, NOISE_POINTS), 0.0)


def correlation_factor(steps: Floats, means: Floats, errors: Floats) -> float:
    """How many times rougher these block means are than their standard errors predict.

    Correlated noise averages away slowly. The median ignores the few blocks that hold a drop.
    """
    return float(np.median(roughness(steps, means) / errors)) / MEDIAN_SIZE


def find_spikes(steps: Floats, values: Floats) -> tuple[tuple[Spike, ...], NDArray[np.bool_]]:
    """The spikes, and a mask of the points that belong to none."""
    window = int(np.clip(len(values) // 10, 5, SPIKE_POINTS)) | 1
    # An opening shaves off peaks narrower than the window and leaves drops of any width alone.
    # Padding with the end values keeps a fall at the start, or a last rise, from being a peak.
    floor = ndimage.grey_opening(np.pad(values, window, mode="edge"), (window,))[window:-window]
    excess = values - floor
    stride = max(1, window // 15)
    usual = ndimage.median_filter(excess[::stride], NOISE_POINTS).repeat(stride)[: len(values)]
    # On a steep stretch the floor hugs the curve, and `usual` is zero however noisy it is.
    jitter = _typical(roughness(steps, values))
    noise_band = np.maximum(usual, NOISE_EDGE * jitter)
    tall = excess > np.maximum(SPIKE_NOISE_RATIO * noise_band, SPIKE_MIN_SHARE * np.ptp(floor))

    runs, _ = ndimage.label(excess > noise_band)
    extents = ndimage.find_objects(runs * np.isin(runs, runs[tall]))
    spikes = []
    keep = np.ones(len(values), dtype=bool)
    for (run,) in filter(None, extents):
        top = run.start + int(np.argmax(values[run]))
        spikes.append(Spike(float(steps[top]), float(values[top]), float(floor[top] + usual[top])))
        # The last of the recovery hides in the noise, so leave out half as much again.
        keep[run.start : run.stop + (run.stop - top) // 2] = False
    return tuple(spikes), keep
