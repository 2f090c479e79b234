"""The rule over training: when each column gets a say, and which phase change that falls in."""

import numpy as np
import pandas as pd
import torch

from carrylens.instruments.learning.phases import place_name
from carrylens.instruments.rule.target import Target
from carrylens.instruments.rule.terms import HAS_A_SAY, says
from carrylens.model.by_operation import varying_places
from carrylens.model.fast.narrowing import narrowed
from carrylens.runs.run import Run


def say_history(run: Run, device: torch.device) -> pd.DataFrame:
    """The say of each column at each place and checkpoint, measured on the model itself.

    For a difference, it is over the answers of both signs.
    """
    config, rows = run.config, []
    for step in run.checkpoints:
        model = narrowed(run.model(step).to(device))
        for place in varying_places(config):
            found = says(model, Target(config.operation, config.digits, place))
            rows += [(step, place, *term) for term in found.items()]
    return pd.DataFrame(rows, columns=["step", "place", "column", "say"])


def arrivals(history: pd.DataFrame) -> pd.DataFrame:
    """Each term that has a say in the end, with the two checkpoints between which it got it for
    good. One that has had a say from the first checkpoint on is left out."""
    rows = []
    for (place, column), term in history.sort_values("step").groupby(["place", "column"]):
        without = np.flatnonzero(term.say < HAS_A_SAY)
        if len(without) and without[-1] < len(term) - 1:
            rows.append((place, column, *term.step.iloc[without[-1] : without[-1] + 2]))
    return pd.DataFrame(rows, columns=["place", "column", "after", "by"])


def terms_added(history: pd.DataFrame, changes: pd.DataFrame) -> pd.DataFrame:
    """For each phase change of a place, the `fewest` and the `most` terms that it can have added.

    A term is dated only to between two checkpoints, and counts for the change that overlaps that
    stretch. If several do, it may belong to any of them.
    """
    arrived = arrivals(history)
    rows: list[tuple[int, float, int, int]] = []
    for place in history.place.unique():
        own, terms = changes[changes.curve == place_name(place)], arrived[arrived.place == place]
        onset, end = (own[name].to_numpy(float)[:, None] for name in ("onset", "end"))
        overlaps = (terms["after"].to_numpy() < end) & (onset < terms["by"].to_numpy())
        alone = overlaps & (overlaps.sum(0) == 1)  # both [change, term]
        rows += zip([place] * len(own), own.step, alone.sum(1), overlaps.sum(1), strict=True)
    return pd.DataFrame(rows, columns=["place", "step", "fewest", "most"])
