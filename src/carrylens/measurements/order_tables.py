"""The tables of `study --preset order`. Most come from training the run's seed again, otherwise.

No other study measures them. `studies/order_plan.py` says which seeds get which.
"""

from collections.abc import Callable

import pandas as pd

from carrylens.measurements.measurement import Measurement, Requires
from carrylens.measurements.subject import Subject
from carrylens.order import chance, grafts, looks, rivals, sources, steering
from carrylens.order.drops import Drops, drop_steps
from carrylens.order.trials import drop_table
from carrylens.runs.recipe import Recipe

_DROPS = "trial place step last"


def _table(name: str, columns: str, compute: Callable[[Subject], pd.DataFrame]) -> Measurement:
    return Measurement(name, tuple(columns.split()), 1, Requires.FRESH_QUESTIONS, compute)


def _seed(subject: Subject) -> tuple[Recipe, int]:
    stage = subject.run.stages[-1]
    return stage.recipe, stage.seed


def _losses(subject: Subject) -> pd.DataFrame:
    return subject.run.losses().drop(columns="step")


def _drops(subject: Subject) -> Drops:
    return drop_steps(_losses(subject).to_numpy())


DROPS = _table("drops", _DROPS, lambda s: drop_table({steering.ORDINARY: _losses(s).to_numpy()}))
CROSSED = _table("crossed", _DROPS, lambda s: chance.crossed(*_seed(s)))
FORKS = _table("forks", _DROPS, lambda s: chance.forks(*_seed(s)))
INFORMATION = _table(
    "information", "trial place nats", lambda s: sources.information_table(_seed(s)[0])
)
SOURCES = _table("sources", _DROPS, lambda s: sources.without_sources(*_seed(s), _drops(s)))
NO_HINTS = _table("no_hints", _DROPS, lambda s: sources.without_hints(*_seed(s)))
LOOKS = _table(
    "looks",
    "place loss attention lean firing tuned like_low like_top step",
    lambda s: looks.history(*_seed(s)),
)
GRAFTS = _table("grafts", _DROPS, lambda s: grafts.grafts(*_seed(s), _drops(s)))
RIVALS = _table("rivals", _DROPS, lambda s: rivals.without_a_rival(*_seed(s), _drops(s)))
SHARING = _table("sharing", _DROPS, lambda s: rivals.without_sharing(*_seed(s), _drops(s)))
MOVED_CARRY = _table("moved_carry", _DROPS, lambda s: rivals.with_carry_moved(*_seed(s)))
EARLY_LOOKS = _table(
    "early_looks", "place loss attention lean step", lambda s: looks.before_any_move(*_seed(s))
)
HEAD_STARTS = _table("head_starts", _DROPS, lambda s: steering.head_starts(*_seed(s)))
RACES = _table("races", "trial step accuracy", lambda s: steering.races(_seed(s)[1]))
ROTARY = _table("rotary", _DROPS, lambda s: steering.rotary(*_seed(s)))


def order_measurements() -> list[Measurement]:
    return [value for value in globals().values() if isinstance(value, Measurement)]
