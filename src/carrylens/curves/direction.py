"""Whether a curve whose name says nothing gets better by falling or by rising."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from carrylens.curves.detector.changes import MIN_POINTS
from carrylens.curves.detector.gradual import clear_fall, course_of
from carrylens.curves.detector.noise import MIN_NOISE, local_variance
from carrylens.curves.names import ACCURACY, LOSS, split_of, topic_of
from carrylens.curves.readers.reading import Curve

KINDS = {"lower": LOSS, "higher": ACCURACY}  # by which is better
HOW_TO_STATE = "--better higher or --better lower (in Python, better=)"
# A curve that stays within 100 is taken for a percentage if it passes this, as few losses do.
HIGH_PERCENTAGE = 50
# Of the range. An accuracy may dip before it rises, but not by this much.
DEEP_DIP = 1 / 3


def kinds_from_values(curves: Sequence[Curve]) -> dict[str, str | None]:
    """`LOSS`, `ACCURACY`, or None for a curve that could be either.

    A test curve may only ever get worse, so it has the kind of its training curve, if there is one.
    """
    kinds = {curve.name: _kind(curve) for curve in curves}
    trains = {topic_of(name): kinds[name] for name in kinds if split_of(name) == "train"}
    tests = [name for name in kinds if split_of(name) not in ("", "train")]
    return kinds | {name: trains[topic_of(name)] for name in tests if topic_of(name) in trains}


def _kind(curve: Curve) -> str | None:
    """A curve is a loss unless it clearly rises above its start, and has no real fall."""
    values = curve.values
    if len(values) < MIN_POINTS or np.ptp(values) == 0:
        return LOSS
    shares = (values - values.min()) / np.ptp(values)
    course = course_of(curve.steps, shares, local_variance(curve.steps, shares) + MIN_NOISE**2)
    if not clear_fall(replace(course, loss=-shares)) or values[-1] < values[0] / 2:
        return LOSS
    fall, top = clear_fall(course), values.max()
    if values.min() >= 0 and (top <= 1 or HIGH_PERCENTAGE < top <= 100):
        return LOSS if fall and fall.before - fall.after >= DEEP_DIP else ACCURACY
    # Beside a blow-up, even a fall to half is a small part of the range.
    return LOSS if fall or 0 <= values.min() < values[0] / 2 else None
