"""Parts made from the seeds of a recipe. The seed is the unit, and every seed counts.

A seed, or a case within one, may be unable to tell: a task that was never learnt has no time of
learning. That is written None. It counts as a failure for the interval's one end and as a success
for the other, so it can neither support a claim nor refute it.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace

import numpy as np

from carrylens.claims.parts import MOST, Bar, Part, judged
from carrylens.measurements.results import Group, Results
from carrylens.statistics import Estimate, Reading, across_seeds, proportion

Outcome = bool | None  # the claim holds in this case, does not hold, or the case cannot tell

MIN_SEEDS = 3  # the fewest that give an interval over pairs of seeds, or with one left out
# A few seeds can tie by luck, which says nothing of their spread. This many that agree are the
# fewest for which Wilson's interval excludes a half.
MIN_TIED = 4


def seed_part(
    name: str,
    bar: Bar,
    group: Group,
    values: Mapping[str, float],
    estimate: Callable[[Sequence[str]], Estimate],
) -> Part:
    """Judge all the seeds, and again with each left out. `estimate` takes the names of runs."""
    runs = [run.name for run in group.runs]
    part = judged(name, bar, estimate(runs))
    verdict_without = {}
    if len(runs) >= MIN_SEEDS:
        for left_out in runs:
            others = [run for run in runs if run != left_out]
            verdict = judged(name, bar, estimate(others)).verdict
            if verdict != part.verdict:
                verdict_without[left_out] = verdict
    seeds = {run: float(value) for run, value in values.items()}
    return replace(part, seeds=seeds, verdict_without=verdict_without)


def mean_part(
    name: str, bar: Bar, group: Group, measure: Callable[[Results], Reading | float | None]
) -> Part:
    """The mean over seeds of something measured on each. At least one seed must give a value."""
    readings = {}
    for run in group.runs:
        measured = measure(run)
        if measured is not None:
            readings[run.name] = measured if isinstance(measured, Reading) else Reading(measured)

    def estimate(runs: Sequence[str]) -> Estimate:
        known = [readings[run] for run in runs if run in readings]
        unknown = len(runs) - len(known)
        least, most = bar.limits
        if not known:
            return Estimate(np.nan, least, most)
        mean = float(np.mean([reading.value for reading in known]))
        low = _interval(known + [Reading(least)] * unknown, bar).low
        high = _interval(known + [Reading(most)] * unknown, bar).high
        return Estimate(mean, min(low, mean), max(high, mean))

    values = {run: reading.value for run, reading in readings.items()}
    part = seed_part(name, bar, group, values, estimate)
    return replace(part, unknown=1 - len(readings) / len(group.runs))


def share_part(
    name: str,
    bar: Bar,
    group: Group,
    cases: Callable[[Results], Sequence[Outcome]],
    trials: int | None = None,
) -> Part:
    """The share of each seed's few cases, such as its places, in which something is seen to hold.

    Seeds often tie on such a share, so the interval is never narrower than Wilson's on all their
    cases together. Where cases overlap, as pairs of places do, `trials` says how many
    independent ones a seed is worth. A single run is a full count of itself, and is exact.
    """
    outcomes = {run.name: list(cases(run)) for run in group.runs}
    seen = {run: own.count(True) / len(own) for run, own in outcomes.items()}
    possible = {run: 1 - own.count(False) / len(own) for run, own in outcomes.items()}
    per_seed = trials or len(outcomes[group.runs[0].name])

    def interval(shares: list[float]) -> Estimate:
        if len(shares) == 1:
            return Estimate(shares[0], shares[0], shares[0])
        pooled = proportion(sum(shares) * per_seed, len(shares) * per_seed)
        if per_seed == 1:  # a plain count of seeds
            return pooled
        spread = across_seeds([Reading(share) for share in shares])
        both = Estimate(spread.value, min(spread.low, pooled.low), max(spread.high, pooled.high))
        return allow_for_ties(shares, both, bar)

    def estimate(runs: Sequence[str]) -> Estimate:
        at_worst = interval([seen[run] for run in runs])
        at_best = interval([possible[run] for run in runs])
        return Estimate(at_worst.value, at_worst.low, at_best.high)

    unknown = np.mean([own.count(None) / len(own) for own in outcomes.values()])
    return replace(seed_part(name, bar, group, seen, estimate), unknown=float(unknown))


def count_part(name: str, group: Group, holds: Callable[[Results], Outcome]) -> Part:
    """Whether something holds in most seeds."""
    return share_part(name, MOST, group, lambda run: [holds(run)])


def tally(part: Part) -> str:
    """A `count_part` in words."""
    return f"{sum(part.seeds.values()):.0f} of {len(part.seeds)}"


def allow_for_ties(values: Sequence[float], estimate: Estimate, bar: Bar) -> Estimate:
    """Widen the interval of seeds that all give one value, which shows nothing of their spread.

    Wilson's interval bounds the share of seeds that would differ. Those could lie anywhere.
    """
    tied = len(values) > 1 and np.allclose(values, values[0])
    rests_on_the_tie = len(values) < MIN_TIED or np.isclose(estimate.low, estimate.high)
    if not (tied and rests_on_the_tie) or bar.unit == "number":
        return estimate
    least, most = bar.limits
    differing = proportion(0, len(values)).high
    low = estimate.value - differing * (estimate.value - least)
    high = estimate.value + differing * (most - estimate.value)
    return Estimate(estimate.value, min(low, estimate.low), max(high, estimate.high))


def _interval(readings: Sequence[Reading], bar: Bar) -> Estimate:
    return allow_for_ties([reading.value for reading in readings], across_seeds(readings), bar)
