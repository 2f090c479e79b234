"""One measurable part of a claim: an effect, its interval, and the bar it must clear.

A part is supported when its whole 95% interval clears the bar, refuted when none of it does, and
inconclusive otherwise.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace

import numpy as np

from carrylens.analysis.results import Group, Results
from carrylens.analysis.statistics import Estimate, Reading, across_seeds, proportion

SUPPORTED, REFUTED, INCONCLUSIVE, NOT_TESTED = VERDICTS = (
    "supported",
    "refuted",
    "inconclusive",
    "not_tested",
)


RANGES = {"share": (0, 1), "index": (-1, 1)}  # by unit; a "number" has none


@dataclass(frozen=True)
class Bar:
    threshold: float
    at_least: bool = True
    unit: str = "share"


# The bars follow the wording of the claims, and are shared so that none is fitted to a result.
MOST = Bar(0.5)  # "tends to", "is likely"
NEARLY_ALL = Bar(0.9)  # a flat statement, allowed one exception in ten
HARDLY_ANY = Bar(0.1, at_least=False)

# A few seeds can tie by luck, which says nothing of their spread. This many that agree are the
# fewest for which Wilson's interval excludes a half.
MIN_TIED = 4


@dataclass(frozen=True)
class Part:
    name: str
    verdict: str
    effect: float
    low: float
    high: float
    threshold: float
    at_least: bool
    unit: str
    seeds: dict[str, float]  # each run's own value
    decides: bool = True  # False: shown beside the verdict, without a say in it
    control: float | None = None
    control_name: str | None = None

    def aside(self) -> "Part":
        return replace(self, decides=False)

    def against(self, name: str, control: float) -> "Part":
        return replace(self, control=control, control_name=name)

    def __str__(self) -> str:
        return shown(self.effect, self.unit)


def shown(value: float, unit: str) -> str:
    return f"{100 * value:.1f}".removesuffix(".0") + "%" if unit == "share" else f"{value:.2f}"


def judged(name: str, bar: Bar, estimate: Estimate, seeds: Mapping[str, float]) -> Part:
    least, most = RANGES.get(bar.unit, (-np.inf, np.inf))
    low, high = max(estimate.low, least), min(estimate.high, most)
    if 1 < len(seeds) < MIN_TIED and low == high and bar.unit != "number":
        low, high = least, most
    clears = [end >= bar.threshold if bar.at_least else end <= bar.threshold for end in (low, high)]
    verdict = SUPPORTED if all(clears) else INCONCLUSIVE if any(clears) else REFUTED
    values = {run: float(value) for run, value in seeds.items()}
    return Part(
        name, verdict, estimate.value, low, high, bar.threshold, bar.at_least, bar.unit, values
    )


def mean_part(
    name: str, bar: Bar, group: Group, measure: Callable[[Results], Reading | float]
) -> Part:
    """The mean over seeds of something measured on each."""
    measured = {run.name: measure(run) for run in group.runs}
    readings = {k: r if isinstance(r, Reading) else Reading(float(r)) for k, r in measured.items()}
    seeds = {run: reading.value for run, reading in readings.items()}
    return judged(name, bar, across_seeds(list(readings.values())), seeds)


def count_part(name: str, group: Group, holds: Callable[[Results], object]) -> Part:
    """Whether something holds in most seeds. A single run speaks for itself alone."""
    seeds = {run.name: float(bool(holds(run))) for run in group.runs}
    count = int(sum(seeds.values()))
    estimate = proportion(count, len(seeds)) if len(seeds) > 1 else Estimate(count, count, count)
    return judged(name, MOST, estimate, seeds)


def tally(part: Part) -> str:
    """A `count_part` in words."""
    return f"{sum(part.seeds.values()):.0f} of {len(part.seeds)}"
