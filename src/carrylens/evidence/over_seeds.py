"""What the seeds of a recipe show about one part of a claim, before it is judged.

The seed is the unit, and every seed counts. A seed, or a case within one, may be unable to tell:
a task that was never learnt has no time of learning. That is written None.
"""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from enum import Enum, auto
from functools import cached_property

import numpy as np

from carrylens.evidence.parts import MOST, Bar
from carrylens.evidence.results import Group, Results
from carrylens.support.statistics import Estimate, Observation, Reading

Outcome = bool | None  # the claim holds in this case, does not hold, or the case cannot tell

MIN_SEEDS = 3  # the fewest that are worth comparing with one another


class About(Enum):
    """What must clear the bar."""

    TYPICAL_SEED = auto()  # the median of the seeds' values
    SHARE_OF_SEEDS = auto()  # each value is 1 or 0, for a seed in which something holds or not
    WHOLE = auto()  # one value: that of a single model, or one worked out from all the seeds


@dataclass(frozen=True)
class Effect:
    name: str
    bar: Bar
    about: About
    observations: Mapping[str, Observation]  # by run. One that cannot tell has the value NaN
    seeds_each: int = 1  # how many seeds lie behind an observation
    unknown: float = 0.0  # this and the next three are as in `Part`
    decides: bool = True
    control: float | None = None
    control_name: str | None = None

    @cached_property
    def seeds(self) -> dict[str, float]:
        values = {run: float(seen.value) for run, seen in self.observations.items()}
        return {run: value for run, value in values.items() if not math.isnan(value)}

    @cached_property
    def value(self) -> float:
        values = list(self.seeds.values())
        if self.about is About.SHARE_OF_SEEDS:
            return sum(values) / len(self.observations)
        return float(np.median(values)) if values else math.nan

    def aside(self) -> "Effect":
        return replace(self, decides=False)

    def against(self, name: str, control: float) -> "Effect":
        return replace(self, control=float(control), control_name=name)

    def __str__(self) -> str:
        return self.bar.shown(self.value)


def typical_seed(
    name: str, bar: Bar, group: Group, measure: Callable[[Results], Observation | float | None]
) -> Effect:
    """Something that is measured on each seed. A bare number is taken as exact."""
    observations: dict[str, Observation] = {}
    for run in group.runs:
        seen = measure(run)
        if isinstance(seen, int | float | np.number):
            seen = None if math.isnan(seen) else Reading(float(seen))
        observations[run.name] = cannot_tell(bar) if seen is None else seen
    unknown = np.mean([math.isnan(seen.value) for seen in observations.values()])
    about = About.TYPICAL_SEED if len(group.runs) > 1 else About.WHOLE
    return Effect(name, bar, about, observations, unknown=float(unknown))


def share_of_cases(
    name: str, bar: Bar, group: Group, cases: Callable[[Results], Sequence[Outcome]]
) -> Effect:
    """The share of the typical seed's cases, such as its places, in which something holds.

    The cases of one seed rise and fall together, so they make one value, and not many.
    """
    outcomes = {run.name: list(cases(run)) for run in group.runs}
    effect = typical_seed(name, bar, group, lambda run: _share(outcomes[run.name]))
    unknown = np.mean([own.count(None) / len(own) for own in outcomes.values()])
    return replace(effect, unknown=float(unknown))


def share_of_seeds(
    name: str, group: Group, holds: Callable[[Results], Outcome], bar: Bar = MOST
) -> Effect:
    """The share of seeds in which something holds."""
    effect = share_of_cases(name, bar, group, lambda run: [holds(run)])
    return replace(effect, about=About.SHARE_OF_SEEDS) if len(group.runs) > 1 else effect


def share_of_pairs(name: str, group: Group, holds: Callable[[Results, Results], bool]) -> Effect:
    """Whether something holds in most pairs of seeds. No two pairs share a seed, so that they are
    independent: the first goes with the second, the third with the fourth, and so on."""
    pairs = zip(group.runs[::2], group.runs[1::2], strict=False)
    observations = {f"{a.name} and {b.name}": _share([holds(a, b)]) for a, b in pairs}
    return Effect(name, MOST, About.SHARE_OF_SEEDS, observations, seeds_each=2)


def whole(name: str, bar: Bar, observation: Observation, seeds: int = 1) -> Effect:
    """A value that is no property of any one seed."""
    return Effect(name, bar, About.WHOLE, {"": observation}, seeds_each=seeds)


def cannot_tell(bar: Bar) -> Estimate:
    return Estimate(math.nan, *bar.limits)


def tally(effect: Effect) -> str:
    """A share of seeds in words."""
    return f"{sum(effect.seeds.values()):.0f} of {len(effect.observations)}"


def _share(outcomes: Sequence[Outcome]) -> Estimate:
    """The share that is seen to hold, and how far it could rise if the other cases could tell."""
    holding, unknown = outcomes.count(True), outcomes.count(None)
    seen, possible = holding / len(outcomes), (holding + unknown) / len(outcomes)
    return Estimate(math.nan if unknown == len(outcomes) else seen, seen, possible)
