"""What a user's measurement returned for one model, as a value with its sampling error.

Every range here only rises when any one question's score does, so a better model is never judged
more harshly. A mean with its standard error would not do: one very good score widens that.
"""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from pandas.api.types import is_numeric_dtype

from carrylens.evidence.own import Value
from carrylens.evidence.parts import RANGES
from carrylens.support.errors import InputError
from carrylens.support.statistics import (
    Difference,
    Estimate,
    Reading,
    mean_of_shares,
    resampled_mean,
)

Scores = NDArray[Any] | None  # one number or truth, or `[question]`; None if the model cannot tell

_MOST_NUMBERED_PARTS = 32  # one for each place of the longest answer
_ROUNDING = 1e-6  # of shares that were added up in float32


def parts_of(result: Any, only_part: str, unit: str) -> dict[str, Scores]:
    """By name. `only_part` names a result that came without one."""
    if result is None:
        return {}
    if isinstance(result, pd.Series) and not _has_a_value_for_each_question(result):
        if not result.index.is_unique:
            raise InputError("the Series that the measurement returned names a part twice")
        result = result.to_dict()
    named = result if isinstance(result, Mapping) else {only_part: result}
    return {str(name): _checked(f"“{name}”", given, unit) for name, given in named.items()}


def _has_a_value_for_each_question(result: "pd.Series[Any]") -> bool:
    return len(result) > _MOST_NUMBERED_PARTS and is_numeric_dtype(result.index)


def _checked(name: str, given: Any, unit: str) -> Scores:
    if given is None or given is pd.NA:
        return None
    scores = np.asarray(given)
    if scores.dtype.kind not in "biuf" or scores.ndim > 1:
        raise InputError(
            f"{name} must be a number, True or False, or a flat array with one for each question"
        )
    if scores.size == 0 or np.isnan(scores).all():
        return None
    if not np.isfinite(scores).all():
        raise InputError(f"{name} holds numbers that are not finite")
    require_in_range(name, float(scores.mean(dtype=np.float64)), unit)
    scores = scores.squeeze()
    if is_truth(scores) and unit != "share":
        raise InputError(f'{name} is True or False, so its unit is "share": that of the seeds')
    return scores


def require_in_range(name: str, value: float, unit: str) -> None:
    least, most = RANGES.get(unit, (-math.inf, math.inf))
    if not least - _ROUNDING <= value <= most + _ROUNDING:
        raise InputError(
            f"{name} is {value:g}, and must lie from {least} to {most}. For other values, give "
            'unit="number".'
        )


def is_truth(scores: Scores) -> bool:
    return scores is not None and scores.ndim == 0 and scores.dtype == bool


def value_of(scores: Scores, unit: str, risk: float) -> Value:
    if scores is None:
        return None
    return bool(scores) if is_truth(scores) else _observed(scores.astype(float), unit, risk)


def difference(own: Scores, twin: Scores, unit: str, risk: float) -> Value:
    """Scores of equal length are paired question by question, so that shared luck cancels."""
    if own is None or twin is None:
        return None
    own, twin = own.astype(float), twin.astype(float)
    if own.ndim and own.shape == twin.shape:
        if not (_are_shares(own, unit) and _are_shares(twin, unit)):
            return resampled_mean(own - twin, risk)
        own, twin = (own - twin).clip(0), (twin - own).clip(0)  # the gains, and the losses
    return Difference(_observed(own, unit, risk), _observed(twin, unit, risk)).within(risk)


def _observed(scores: NDArray[np.float64], unit: str, risk: float) -> Reading | Estimate:
    if scores.ndim == 0:
        return Reading(float(scores))
    if _are_shares(scores, unit):  # none vary more than those that are all 0 or 1
        return mean_of_shares([float(scores.clip(0, 1).mean())], [scores.size])
    return resampled_mean(scores, risk)


def _are_shares(scores: NDArray[np.float64], unit: str) -> bool:
    return unit == "share" and bool((abs(scores - 0.5) <= 0.5 + _ROUNDING).all())
