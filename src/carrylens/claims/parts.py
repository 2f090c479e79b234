"""One measurable part of a claim: an effect, its interval, and the bar it must clear.

A part is supported when its whole 95% interval clears the bar, refuted when none of it does, and
inconclusive otherwise. `over_seeds.py` makes parts from the seeds of a recipe.
"""

from dataclasses import dataclass, field, replace

import numpy as np

from carrylens.statistics import Estimate

SUPPORTED = "supported"
REFUTED = "refuted"
INCONCLUSIVE = "inconclusive"
NOT_TESTED = "not_tested"
VERDICTS = (SUPPORTED, REFUTED, INCONCLUSIVE, NOT_TESTED)

RANGES = {"share": (0, 1), "index": (-1, 1)}  # by unit; a "number" has none


@dataclass(frozen=True)
class Bar:
    threshold: float
    at_least: bool = True
    unit: str = "share"

    @property
    def limits(self) -> tuple[float, float]:
        """The least and the most that an effect in this unit can be."""
        return RANGES.get(self.unit, (-np.inf, np.inf))

    def is_cleared_by(self, value: float) -> bool:
        return value >= self.threshold if self.at_least else value <= self.threshold


# The bars follow the wording of the claims, and are shared so that none is fitted to a result.
MOST = Bar(0.5)  # "tends to", "is likely"
NEARLY_ALL = Bar(0.9)  # a flat statement, allowed one exception in ten
HARDLY_ANY = Bar(0.1, at_least=False)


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
    seeds: dict[str, float] = field(default_factory=dict)  # each run's own value
    decides: bool = True  # False: shown beside the verdict, without a say in it
    control: float | None = None
    control_name: str | None = None
    unknown: float = 0.0  # the share of cases that cannot tell either way
    # For each run whose absence would change the verdict, the verdict that the others give.
    verdict_without: dict[str, str] = field(default_factory=dict)

    def aside(self) -> "Part":
        return replace(self, decides=False)

    def against(self, name: str, control: float) -> "Part":
        return replace(self, control=control, control_name=name)

    def __str__(self) -> str:
        return shown(self.effect, self.unit)


def shown(value: float, unit: str) -> str:
    if unit == "share":
        return f"{100 * value:.1f}".removesuffix(".0") + "%"
    return f"{value:.2g}" if 0 < abs(value) < 0.005 and unit == "number" else f"{value:.2f}"


def judged(name: str, bar: Bar, estimate: Estimate) -> Part:
    least, most = bar.limits
    low, high = max(estimate.low, least), min(estimate.high, most)
    if bar.is_cleared_by(low) and bar.is_cleared_by(high):
        verdict = SUPPORTED
    elif bar.is_cleared_by(low) or bar.is_cleared_by(high):
        verdict = INCONCLUSIVE
    else:
        verdict = REFUTED
    return Part(name, verdict, estimate.value, low, high, bar.threshold, bar.at_least, bar.unit)
