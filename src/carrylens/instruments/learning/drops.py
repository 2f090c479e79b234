"""The step at which each digit of a run drops, and its losses in brief, from the training batches.

The rule is that of `training/drops.py`. Its levels lie under the loss of a guess at uniform sums.
Other questions can be easier to guess, and here the levels are lowered to match.
"""

from itertools import pairwise

import numpy as np
import pandas as pd
from numpy.random import default_rng
from numpy.typing import NDArray
from scipy.special import entr

from carrylens.arithmetic.operations.choices import answer
from carrylens.arithmetic.questions import Questions, join
from carrylens.model.layout import Layout
from carrylens.runs.run import Run
from carrylens.support.errors import UnmeasurableError
from carrylens.support.streams import Stream
from carrylens.training import data, drops as rule

QUESTIONS = 8192  # from which the loss of a guess is estimated
POINTS = 48  # of a loss curve in brief
_TOKENS = 12  # that a place can hold: ten digits and two signs


def drops(run: Run, losses: NDArray[np.float64]) -> pd.DataFrame:
    """For each `place` that varies, the `step` of its drop, blank if none came by step `last`."""
    places = _varying(run.config.layout)
    steps = rule.drop_steps(losses, _levels(run))[places]
    if run.stages[0].recipe.start_step is not None and (steps == rule.WINDOW // 2).any():
        raise UnmeasurableError("it went on from given weights, which knew some digit already")
    steps = np.where(np.isfinite(steps), run.first_step + steps, np.nan)
    return pd.DataFrame({"trial": rule.ORDINARY, "place": places, "step": steps, "last": run.step})


def brief_losses(run: Run, losses: NDArray[np.float64]) -> pd.DataFrame:
    """Each place's mean `loss` over stretches that grow with the `step`, as most happens early."""
    borders = np.unique((np.linspace(0, 1, POINTS + 1) ** 2 * len(losses)).round().astype(int))
    stretch = np.repeat((borders[:-1] + borders[1:] - 1) // 2, np.diff(borders))
    by_place = pd.DataFrame(losses)[_varying(run.config.layout)].groupby(stretch).mean().round(3)
    rows = [
        (run.first_step + step, place, loss)
        for step, row in zip(by_place.index, by_place.to_numpy(), strict=True)
        for place, loss in zip(by_place.columns, row, strict=True)
        if not np.isnan(loss)
    ]
    return pd.DataFrame(rows, columns=["step", "place", "loss"])


def _varying(layout: Layout) -> list[int]:
    """All but a sum's sign and a difference's leading 0, unless the model is mixed."""
    tops = {operation.top_place(layout.digits) for operation in layout.operations}
    return [place for place in layout.places if place < layout.digits or place in tops]


def _levels(run: Run) -> NDArray[np.float64]:
    """`[step, place]`. A mixed model's leading digit and sign vary in half of its questions."""
    layout = run.config.layout
    of_two_values = rule.LEADING_LEVEL / len(layout.operations)
    usual = [rule.LEVEL if place < layout.digits else of_two_values for place in layout.places]
    levels = np.tile(usual, (run.step, 1))
    for start, stop in pairwise(data.changes_of_questions(run)):
        recipe = run.stage_from(start).recipe
        if recipe.curriculum or recipe.sum9_spread or recipe.sum9_batches:
            seen = data.last_seen_by(run, stop, min(QUESTIONS, (stop - start) * recipe.batch_size))
            rng, share = default_rng(Stream.GUESSES), len(seen) // len(layout.operations) + 1
            uniform = join([each.uniform(rng, share, layout.digits) for each in layout.operations])
            easier = _guess_losses(layout, seen) / _guess_losses(layout, uniform).clip(1e-9)
            levels[start:stop] *= easier.clip(max=1)
    return levels[run.first_step :]


def _guess_losses(layout: Layout, questions: Questions) -> NDArray[np.float64]:
    """Each place's entropy, given only the operation and the answer digit written before it."""
    digits, losses = answer(questions).astype(np.int64), np.zeros(len(layout.places))
    for place in _varying(layout):
        if place >= digits.shape[1]:  # these questions happen to hold no difference
            continue
        visible = [other for other in layout.visible_places(place) if other < digits.shape[1]]
        before = max(visible, key=lambda other: layout.positions[other], default=None)
        counts = np.zeros((2, _TOKENS, _TOKENS))
        known = np.zeros(len(digits), np.int64) if before is None else digits[:, before]
        np.add.at(counts, (questions.is_difference.astype(np.int64), known, digits[:, place]), 1)
        joint = counts / counts.sum()
        losses[place] = entr(joint).sum() - entr(joint.sum(2)).sum()
    return losses
