"""The grokking delay, from a training and a test loss curve alone."""

import re
from collections.abc import Sequence
from dataclasses import asdict, dataclass, fields

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from carrylens.runs.curves import Curve

# Shares of the loss at which the two curves part, so that neither the loss's scale nor a wild start
# matters. From a guess among ten digits, they come to about 0.05 and 0.5.
FITTED = 0.025
GENERALISED = 0.25
PARTED = 0.8  # the training loss, as a share of the test loss
_STEADY = 5  # points in the running median, which keeps one lucky batch from counting


@dataclass(frozen=True)
class Delay:
    """Steps are NaN for what never happened."""

    train: str
    test: str
    fitted: float
    generalised: float
    delay: float
    test_peak: float
    test_peak_step: float


def delays(curves: Sequence[Curve]) -> pd.DataFrame:
    """A row for each two loss curves whose names differ only in train against test or val."""
    losses = [curve for curve in curves if len(curve.values) and curve.values[0] > 0]
    trains = {_stem(curve.name, "train(ing)?"): curve for curve in losses}
    rows = []
    for test in losses:
        stem = _stem(test.name, "test|eval|val(id(ation)?)?")
        if stem is not None and stem in trains:
            rows.append(asdict(_delay(trains[stem], test)))
    table = pd.DataFrame(rows, columns=[field.name for field in fields(Delay)])
    return table.dropna(subset="fitted")  # such as a pair of accuracies, which rise


def _stem(name: str, word: str) -> str | None:
    stem, found = re.subn(rf"(?<![a-z])({word})(?![a-z])", "", name.lower())
    return re.sub(r"[\W_]+|(?<=_)(step|epoch)$", "", stem) if found else None


def _delay(train: Curve, test: Curve) -> Delay:
    tested = np.interp(train.steps, test.steps, _steady(test))
    parted = np.flatnonzero(_steady(train) < PARTED * tested)
    start = int(parted[0]) if len(parted) else 0
    level = float(min(tested[start], tested[0]))
    fitted, generalised = _falls_to(train, FITTED * level), _falls_to(test, GENERALISED * level)
    since = int(np.searchsorted(test.steps, train.steps[start], "right")) - 1
    peak = max(since, 0) + int(test.values[max(since, 0) :].argmax())
    top = float(test.values[peak]), float(test.steps[peak])
    return Delay(train.name, test.name, fitted, generalised, generalised - fitted, *top)


def _steady(curve: Curve) -> NDArray[np.float64]:
    median = pd.Series(curve.values).rolling(_STEADY, center=True, min_periods=1).median()
    return median.to_numpy(float)


def _falls_to(curve: Curve, level: float) -> float:
    below = curve.steps[_steady(curve) <= level]
    return float(below[0]) if len(below) else np.nan
