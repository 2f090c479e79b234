"""The tables of the order study. Most come from training the run's seed again, otherwise.

`plan.py` says which seeds get which.
"""

from collections.abc import Callable

import pandas as pd

from carrylens.evidence.measurement import Measurement, Requires, columns
from carrylens.evidence.subject import Subject
from carrylens.experiments.order.trials import chance, grafts, looks, rivals, sources, steering
from carrylens.training.drops import Drops, drop_steps

_DROPS = "trial place step last"


def _table(name: str, names: str, compute: Callable[[Subject], pd.DataFrame]) -> Measurement:
    return Measurement(name, columns(names), 1, compute, Requires.FRESH_QUESTIONS)


def _drops(subject: Subject) -> Drops:
    return drop_steps(subject.losses)


CROSSED = _table("crossed", _DROPS, lambda s: chance.crossed(*s.origin))
FORKS = _table("forks", _DROPS, lambda s: chance.forks(*s.origin))
INFORMATION = _table(
    "information", "trial place nats", lambda s: sources.information_table(s.origin[0])
)
SOURCES = _table("sources", _DROPS, lambda s: sources.without_sources(*s.origin, _drops(s)))
NO_HINTS = _table("no_hints", _DROPS, lambda s: sources.without_hints(*s.origin))
LOOKS = _table(
    "looks",
    "place loss attention lean firing tuned like_low like_top step",
    lambda s: looks.history(*s.origin),
)
GRAFTS = _table("grafts", _DROPS, lambda s: grafts.grafts(*s.origin, _drops(s)))
RIVALS = _table("rivals", _DROPS, lambda s: rivals.without_a_rival(*s.origin, _drops(s)))
SHARING = _table("sharing", _DROPS, lambda s: rivals.without_sharing(*s.origin, _drops(s)))
MOVED_CARRY = _table("moved_carry", _DROPS, lambda s: rivals.with_carry_moved(*s.origin))
EARLY_LOOKS = _table(
    "early_looks", "place loss attention lean step", lambda s: looks.before_any_move(*s.origin)
)
HEAD_STARTS = _table("head_starts", _DROPS, lambda s: steering.head_starts(*s.origin))
RACES = _table("races", "trial step accuracy", lambda s: steering.races(s.origin[1]))
ROTARY = _table("rotary", _DROPS, lambda s: steering.rotary(*s.origin))
