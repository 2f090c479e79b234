"""When each digit's loss drops, by a rule quick enough to apply while a model trains.

The detector of `curves/` needs a finished curve. A trial stops as soon as it has its
answer, and all digits start from the same plateau, so a fixed level will do.

The *top* place is the highest that has a column of its own. The places under it are the *low* ones,
and the first of those to drop is the *winner*.
"""

import math

import numpy as np
import pandas as pd
from numpy.typing import NDArray

GUESS = math.log(10)
# A quarter of the way from guessing to the loss of BaseAdd alone, which is ln 2.
LEVEL = GUESS - (GUESS - math.log(2)) / 4
LEADING_LEVEL = math.log(2) / 2  # the leading digit is 0 or 1, so there a guess costs ln 2
WINDOW = 11  # steps, over which the loss is averaged
ORDINARY = "ordinary"  # in a table of drops, the trial in which nothing was changed

Drops = NDArray[np.float64]  # the step for each place, or infinity if it has not dropped


def drop_steps(losses: NDArray[np.floating], levels: NDArray[np.float64] | None = None) -> Drops:
    """From the training losses `[step, place]`. By default, the levels suit uniform sums."""
    places = losses.shape[1]
    if len(losses) < WINDOW:
        return np.full(places, np.inf)
    smooth = np.lib.stride_tricks.sliding_window_view(losses, WINDOW, axis=0).mean(-1)
    if np.isnan(smooth).any():  # with many lengths, not every step has every place
        smooth = pd.DataFrame(losses).rolling(WINDOW, min_periods=1).mean().to_numpy()[WINDOW - 1 :]
    if levels is None:
        levels = np.broadcast_to([*[LEVEL] * (places - 1), LEADING_LEVEL], losses.shape)
    under = smooth < levels[WINDOW // 2 : -(WINDOW // 2)]
    return np.where(under.any(0), under.argmax(0) + WINDOW // 2, np.inf)


def top(drops: Drops) -> float:
    return float(drops[-2])


def low(drops: Drops) -> Drops:
    return drops[:-2]


def nth_low(drops: Drops, n: int) -> float:
    """The step of the first, second, ... drop among the low places."""
    return float(np.sort(low(drops))[n - 1])


def winner(drops: Drops) -> int | None:
    """None if no low place has dropped, or if two tie."""
    return int(low(drops).argmin()) if nth_low(drops, 1) < nth_low(drops, 2) else None


def drop_table(losses: dict[str, NDArray[np.float64]]) -> pd.DataFrame:
    """For each `trial` and `place`, the `step` of its drop, blank if it had not come by `last`."""
    rows = [
        (name, place, step, len(own))
        for name, own in losses.items()
        for place, step in enumerate(drop_steps(own))
    ]
    return pd.DataFrame(rows, columns=["trial", "place", "step", "last"]).replace(np.inf, np.nan)
