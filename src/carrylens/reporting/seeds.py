"""How the page names and draws a recipe's runs, be they one model or many seeds."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from carrylens.evidence.results import Group


def seed_labels(group: Group) -> dict[str, str]:
    """By run: its seed if that tells it from the others, and else its name."""
    seeds = {run.seed for run in group.runs}
    is_telling = None not in seeds and len(seeds) == len(group.runs)
    return {run.name: str(run.seed) if is_telling else run.name for run in group.runs}


def if_several(group: Group, words: str) -> str:
    """The end of a caption, which would be untrue of one model."""
    return f" {words}" if len(group.runs) > 1 else ""


def means(group: Group) -> str:
    return if_several(group, f"Means over {len(group.runs)} seeds.")


def one_each(group: Group, mark: str, most: int) -> str:
    """For a chart that draws a line or a row for at `most` so many seeds."""
    if len(group.runs) > most:
        return f" A {mark} for each of the first {most} of {len(group.runs)} seeds."
    return if_several(group, f"A {mark} for each seed.")


def side_by_side(
    kinds: "pd.Series[str]", order: Sequence[str], runs: "pd.Series[str] | None" = None
) -> NDArray[np.float64]:
    """Offsets from 0 to 1 within a band of a chart, which is shared out among some kinds of mark.

    Within its kind's share, each run has a line of its own, so that equal seeds are not drawn as
    one. Without `runs`, the marks are in the middle.
    """
    within: float | NDArray[np.float64] = 0.5
    if runs is not None:
        within = 0.15 + 0.7 * (runs.factorize()[0] + 0.5) / max(runs.nunique(), 1)
    return (kinds.map(order.index).to_numpy(float) + within) / len(order)


def in_the_median(group: Group) -> str:
    """To follow a figure of the typical seed."""
    return ", in the median seed" if len(group.runs) > 1 else ""
