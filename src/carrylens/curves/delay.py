"""The grokking delay, from a training and a test loss curve alone."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, fields

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import ndimage

from carrylens.curves.names import LOSS, TEST, TRAIN, kind_of
from carrylens.curves.reading import Curve
from carrylens.curves.table import warn

# Shares of the loss at which the two curves part, so that neither the loss's scale nor a wild start
# matters. From a guess among ten digits, they come to about 0.05 and 0.5.
FITTED = 0.025
GENERALISED = 0.25
PARTED = 0.8  # the training loss, as a share of the test loss
_STEADY = 5  # points in the running median, which keeps one lucky batch from counting


@dataclass(frozen=True)
class Delay:
    """`generalised` and `delay` are NaN if the test loss never followed."""

    train: str
    test: str
    fitted: float
    generalised: float
    delay: float
    test_peak: float
    test_peak_step: float


def delays(curves: Sequence[Curve]) -> pd.DataFrame:
    """A row for each pair of a training and a test loss in which the training loss fell first."""
    losses = [
        curve
        for curve in curves
        if kind_of(curve.name) == LOSS and len(curve.values) > 1 and curve.values[0] > 0
    ]
    found = [_delay(train, test) for train, test in _pairs(losses) if _comparable(train, test)]
    rows = [asdict(delay) for delay in found if delay is not None]
    return pd.DataFrame(rows, columns=[field.name for field in fields(Delay)])


def _pairs(losses: Sequence[Curve]) -> list[tuple[Curve, Curve]]:
    """A test loss pairs within its own run if it can, as a run's name may hold any word.

    Otherwise the runs may be the splits, as with the folders "train" and "validation".
    """
    trains = _partners({curve.name: curve for curve in losses})
    for run in {curve.run for curve in losses} - {""}:
        members = [curve for curve in losses if curve.run == run]
        within = _partners({curve.name.removeprefix(run): curve for curve in members})
        if within:
            names = {curve.name for curve in members}
            trains = {test: train for test, train in trains.items() if test not in names} | within
    return [(trains[test.name], test) for test in losses if test.name in trains]


def _partners(losses: Mapping[str, Curve]) -> dict[str, Curve]:
    """For the name of each test loss, the curve whose key differs only in train against test.

    "loss" goes with "val_loss".
    """
    tests = [key for key in losses if TEST.search(key.lower())]
    others = [key for key in losses if key not in tests]
    # Where there is both a "loss" and a "train_loss", the second comes last and so wins.
    others.sort(key=lambda key: bool(TRAIN.search(key.lower())))
    trains = {_stem(key, TRAIN): losses[key] for key in others}
    stems = {losses[key].name: _stem(key, TEST) for key in tests}
    return {test: trains[stem] for test, stem in stems.items() if stem in trains}


def _comparable(train: Curve, test: Curve) -> bool:
    if train.axis.fits(test.axis):
        return True
    if train.axis.unit == test.axis.unit:  # different units have had their warning
        warn(
            f"{train.name!r} has {train.axis.rows:,} rows and {test.name!r} has "
            f"{test.axis.rows:,}. Each counts its own, so their steps cannot be compared and no "
            "delay is given. Give each curve its steps"
        )
    return False


def _stem(name: str, split: re.Pattern[str]) -> str:
    """The name without its split, its punctuation and Lightning's "_step" or "_epoch"."""
    return re.sub(r"_(step|epoch)$|[\W_]", "", split.sub("", name.lower()))


def _delay(train: Curve, test: Curve) -> Delay | None:
    """None if the curves show no wait between fitting and generalising."""
    test_loss = np.interp(train.steps, test.steps, _steady(test))
    parted = np.flatnonzero(_steady(train) < PARTED * test_loss)
    if not len(parted):
        return None
    level = float(min(test_loss[parted[0]], test_loss[0]))
    fitted, generalised = _falls_to(train, FITTED * level), _falls_to(test, GENERALISED * level)
    if np.isnan(fitted) or fitted == train.steps[0]:  # never, or at some time before the log began
        return None
    if generalised <= fitted:
        return None
    if np.isnan(generalised) and level <= GENERALISED * test_loss[0]:
        return None  # the two fell most of the way together, so "never generalised" would be false
    last_together = max(int(np.searchsorted(test.steps, train.steps[parted[0]], "right")) - 1, 0)
    peak = last_together + int(test.values[last_together:].argmax())
    return Delay(
        train=train.name,
        test=test.name,
        fitted=fitted,
        generalised=generalised,
        delay=generalised - fitted,
        test_peak=float(test.values[peak]),
        test_peak_step=float(test.steps[peak]),
    )


def _steady(curve: Curve) -> NDArray[np.float64]:
    """A running median that keeps the first value, however fast the curve falls from it."""
    return ndimage.median_filter(curve.values, _STEADY, mode="nearest")


def _falls_to(curve: Curve, level: float) -> float:
    below = curve.steps[_steady(curve) <= level]
    return float(below[0]) if len(below) else np.nan
