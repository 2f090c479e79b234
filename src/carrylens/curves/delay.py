"""The grokking delay: the wait between fitting the training set and generalising.

Both are defined here for the whole package, by accuracy. Losses stand in where a log has none.
"""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, fields
from functools import partial

import numpy as np
import pandas as pd
from scipy import ndimage

from carrylens.curves.detector.noise import Floats
from carrylens.curves.names import LOSS, is_share_right, kind_of, split_of, topic_of
from carrylens.curves.readers.reading import Curve
from carrylens.curves.readers.table import warn

FITTED = 0.99  # of whole training answers
GENERALISED = 0.8  # look-back 1 gets 83 % of 5-digit answers, so this takes real carrying
HOLD = 3  # evaluations in a row, so that one lucky score does not count
# Shares of the loss at which the two curves part, so that neither the loss's scale nor a wild start
# matters. From a guess among ten digits, they come to about 0.05 and 0.5.
FITTED_LOSS = 0.025
GENERALISED_LOSS = 0.25
PARTED = 0.8  # the training loss, as a share of the test loss
# Beside an accuracy, a loss is a cross-entropy. However wildly it starts, more than this is no fit.
MAX_FITTED_LOSS = 0.1
_STEADY = 5  # points in the running median, which keeps one lucky batch from counting


@dataclass(frozen=True)
class Delay:
    """The curve `train` reached `fitted_level`, and later `test` reached `generalised_level`.

    `generalised` and `delay` are NaN if it never did, and the peak if there is no pair of losses.
    """

    train: str
    test: str
    fitted: float
    generalised: float
    delay: float
    test_peak: float
    test_peak_step: float
    fitted_level: float
    generalised_level: float


def fitted_at(accuracy: "pd.Series[float]") -> float:
    """One evaluation is enough for the fit, which is exact and which later spikes often break."""
    return _first_step(accuracy >= FITTED)


def generalised_at(accuracy: "pd.Series[float]") -> float:
    return first_held(accuracy, GENERALISED)


def first_held(values: "pd.Series[float]", level: float) -> float:
    """The first step from which the values stay at the level for a while, or to the end."""
    return _first_step(values[::-1].rolling(HOLD, min_periods=1).min()[::-1] >= level)


def _first_step(reached: "pd.Series[bool]") -> float:
    return float(reached.index[int(reached.argmax())]) if reached.any() else np.nan


def delays(curves: Sequence[Curve], kinds: Mapping[str, str] | None = None) -> pd.DataFrame:
    """A row for each test accuracy, or else test loss, that lags behind its training curve.

    `kinds` overrules what the names say.
    """
    kinds = kinds or {curve.name: kind_of(curve.name) for curve in curves}
    usable = [curve for curve in curves if len(curve.values) > 1]
    losses = [curve for curve in usable if kinds[curve.name] == LOSS and curve.values[0] > 0]
    accuracies = [curve for curve in usable if is_share_right(curve.name, kinds[curve.name])]
    accuracies = [curve for curve in accuracies if curve.values.max() <= 100]
    of_losses = _pairs(losses, losses)
    # The second wins: a training accuracy is preferred to a training loss.
    trains = {
        test.name: (train, test)
        for train, test in (*_pairs(losses, accuracies), *_pairs(accuracies, accuracies))
    }
    found, replaced = [], set()
    for train, test in trains.values():
        beside = [pair for pair in of_losses if _goes_with(pair[1], test)]
        replaced |= {test_loss.name for _, test_loss in beside}
        if _comparable(train, test):
            found.append(_by_accuracy(train, test, kinds[train.name] == LOSS, beside))
    for train, test in of_losses:
        if test.name not in replaced and _comparable(train, test):
            found.append(_by_loss(train, test))
    rows = [asdict(delay) for delay in found if delay is not None]
    return pd.DataFrame(rows, columns=[field.name for field in fields(Delay)])


def _pairs(trains: Sequence[Curve], tests: Sequence[Curve]) -> list[tuple[Curve, Curve]]:
    """A test curve pairs within its own run if it can, as a run's name may hold any word.

    Otherwise the runs may be the splits, as with the folders "train" and "validation".
    """
    partners = _partners(trains, tests, run="")
    for run in {curve.run for curve in tests} - {""}:
        own_trains, own_tests = ([c for c in side if c.run == run] for side in (trains, tests))
        if within := _partners(own_trains, own_tests, run):
            names = {curve.name for curve in own_tests}
            partners = {test: train for test, train in partners.items() if test not in names}
            partners |= within
    return [(partners[test.name], test) for test in tests if test.name in partners]


def _partners(trains: Sequence[Curve], tests: Sequence[Curve], run: str) -> dict[str, Curve]:
    """For the name of each test curve, the training curve whose name is most like it.

    "loss" goes with "val_loss" and with "val_acc".
    """

    def key(curve: Curve) -> str:
        return curve.name.removeprefix(run)

    def likeness(train: Curve, test: Curve) -> tuple[int, bool, bool, str]:
        own, wanted = (topic_of(key(curve), with_metric=True) for curve in (train, test))
        # The name comes last, so that the order of the columns has no say.
        return len(topic_of(key(train))), own == wanted, bool(split_of(key(train))), train.name

    partners = {}
    trains = [curve for curve in trains if split_of(key(curve)) in ("", "train")]
    for test in tests:
        fitting = [train for train in trains if _goes_with(train, test)]
        if fitting and split_of(key(test)) not in ("", "train"):
            partners[test.name] = max(fitting, key=partial(likeness, test=test))
    return partners


def _goes_with(curve: Curve, test: Curve) -> bool:
    """Whether the two are about the same thing. A run's "loss" goes with its "val_acc_hard" too."""
    if kind_of(curve.name) == kind_of(test.name) == LOSS:
        return topic_of(curve.name, with_metric=True) == topic_of(test.name, with_metric=True)
    if curve.run == test.run:
        return set(topic_of(curve.name)) <= set(topic_of(test.name))
    return topic_of(curve.name) == topic_of(test.name)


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


def _by_accuracy(
    train: Curve, test: Curve, train_is_loss: bool, losses: Sequence[tuple[Curve, Curve]]
) -> Delay | None:
    train_whole = 1 if train_is_loss else _whole(train)
    # In percent, a test accuracy may stay at chance, under 1. A share that generalises rises far.
    stays_low = _steady(test).max() - _steady(test).min() < GENERALISED / 2
    test_whole = max(_whole(test), train_whole if stays_low else 1)
    if train_is_loss:
        level = min(FITTED_LOSS * float(train.values[0]), MAX_FITTED_LOSS)
        fitted = _falls_to(train, level)
    else:
        level, fitted = FITTED * train_whole, fitted_at(_shares(train, train_whole))
    generalised = generalised_at(_shares(test, test_whole))
    levels = level, GENERALISED * test_whole
    return _wait(train, test, (fitted, generalised), levels, _test_peak(losses, test))


def _whole(accuracy: Curve) -> int:
    """100 for a percentage, and 1 for a share."""
    return 100 if accuracy.values.max() > 1 + 1e-6 else 1


def _shares(accuracy: Curve, whole: int) -> "pd.Series[float]":
    return pd.Series(accuracy.values / whole, index=accuracy.steps)


def _by_loss(train: Curve, test: Curve) -> Delay | None:
    parted = _parting(train, test)
    if parted is None:
        return None
    at_start, at_parting = np.interp([train.steps[0], parted], test.steps, _steady(test))
    level = float(min(at_start, at_parting))
    levels = FITTED_LOSS * level, GENERALISED_LOSS * level
    fitted, generalised = _falls_to(train, levels[0]), _falls_to(test, levels[1])
    if np.isnan(generalised) and level <= GENERALISED_LOSS * at_start:
        return None  # the two fell most of the way together, so "never generalised" would be false
    return _wait(train, test, (fitted, generalised), levels, _test_peak([(train, test)], test))


def _wait(
    train: Curve,
    test: Curve,
    steps: tuple[float, float],
    levels: tuple[float, float],
    peak: tuple[float, float],
) -> Delay | None:
    """None if the curves show no wait between fitting and generalising."""
    fitted, generalised = steps
    if np.isnan(fitted) or fitted == train.steps[0]:  # never, or at some time before the log began
        return None
    if generalised <= fitted:
        return None
    return Delay(train.name, test.name, *steps, generalised - fitted, *peak, *levels)


def _parting(train: Curve, test: Curve) -> float | None:
    """The step at which the training loss first gets clearly under the test loss."""
    parted = _steady(train) < PARTED * np.interp(train.steps, test.steps, _steady(test))
    return float(train.steps[parted.argmax()]) if parted.any() else None


def _test_peak(losses: Sequence[tuple[Curve, Curve]], judged: Curve) -> tuple[float, float]:
    """The highest test loss after a pair parts, and its step. The pair is of `judged`'s split."""
    for train, test in losses:
        parted = _parting(train, test)
        if parted is not None and split_of(test.name) == split_of(judged.name):
            last_together = max(int(np.searchsorted(test.steps, parted, "right")) - 1, 0)
            peak = last_together + int(test.values[last_together:].argmax())
            return float(test.values[peak]), float(test.steps[peak])
    return np.nan, np.nan


def _steady(curve: Curve) -> Floats:
    """A running median that keeps the first value, however fast the curve falls from it."""
    return ndimage.median_filter(curve.values, _STEADY, mode="nearest")


def _falls_to(curve: Curve, level: float) -> float:
    return _first_step(pd.Series(_steady(curve) <= level, index=curve.steps))
