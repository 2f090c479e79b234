"""The median of values that are not all seen, such as waits that outlasted training."""

import warnings
from typing import Any

import numpy as np
from numpy.typing import NDArray

from carrylens.support.statistics import Estimate

# With fewer, even the least and the greatest value hold the median less than 95 % of the time.
FEWEST_FOR_INTERVAL = 6


def median(values: NDArray[np.float64], is_seen: NDArray[np.bool_]) -> Estimate:
    """Kaplan and Meier's median, with Brookmeyer and Crowley's 95 % interval.

    A value that is not seen is *censored*: the truth lies somewhere beyond it. The median and the
    ends of its interval are infinite if they lie beyond all that was seen.
    """
    from scipy import stats  # here, as it takes half a second to import

    data = stats.CensoredData.right_censored(values, ~is_seen)
    waiting = stats.ecdf(data).sf  # the share that is still to come, after each value
    with warnings.catch_warnings():  # the band is undefined where that share is 0 or 1
        warnings.simplefilter("ignore", RuntimeWarning)
        band: Any = waiting.confidence_interval(0.95, method="log-log")

    def first_under(limit: float, shares: NDArray[np.float64]) -> float:
        is_under = np.where(np.isnan(shares), waiting.probabilities, shares) < limit
        return float(waiting.quantiles[is_under.argmax()]) if is_under.any() else np.inf

    # If exactly half is left over a stretch, the median is its middle, as with any even count.
    start, end = (first_under(0.5 + tie, waiting.probabilities) for tie in (1e-9, -1e-9))
    middle = (start + end) / 2
    if len(values) < FEWEST_FOR_INTERVAL:
        return Estimate(middle, np.nan, np.nan)
    low, high = (first_under(0.5, edge.probabilities) for edge in (band.low, band.high))
    return Estimate(middle, min(low, values.max()), high)
