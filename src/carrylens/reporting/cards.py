"""What a finding's card draws and says of each part. `cards.html.jinja` lays it out."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import groupby

from carrylens.claims.finding import Finding, RecipeFinding
from carrylens.claims.parts import RANGES, REFUTED, SUPPORTED, Part, shown

PILE_WIDTH = 2.5  # seeds this close on a strip of 100 would overlap, so they are piled up
MAX_PILE = 8  # a higher pile is cut off there, and has its count written above it


@dataclass(frozen=True)
class Strip:
    """Where a part's marks go, on a line from 0 to 100."""

    ends: tuple[str, str]  # the values at 0 and at 100
    bar: float
    effect: float
    low: float
    high: float
    control: float | None
    piles: list[list[float]]  # every seed


def strip(part: Part) -> Strip:
    marks = [0, part.low, part.high, part.threshold, part.control or 0, *part.seeds.values()]
    finite = [mark for mark in marks if math.isfinite(mark)]
    least, most = RANGES.get(part.unit, (min(finite), max(finite)))

    def at(value: float) -> float:
        return round(min(max(100 * (value - least) / (most - least or 1), 0), 100), 1)

    piles: list[list[float]] = []
    for x in sorted(at(value) for value in part.seeds.values() if not math.isnan(value)):
        if piles and x - piles[-1][-1] < PILE_WIDTH and _has_room(piles[-1], x):
            piles[-1].append(x)
        else:
            piles.append([x])
    control = None if part.control is None or math.isnan(part.control) else at(part.control)
    ends = (shown(least, part.unit), shown(most, part.unit))
    return Strip(
        ends, at(part.threshold), at(part.effect), at(part.low), at(part.high), control, piles
    )


def _has_room(pile: Sequence[float], x: float) -> bool:
    """A full pile goes on only with seeds that it hides anyway."""
    return len(pile) < MAX_PILE or x - pile[0] < PILE_WIDTH


def seed_values(part: Part, labels: Mapping[str, str]) -> list[tuple[str, str]]:
    """Each value as it is shown, lowest first, with the seeds that have it."""
    seeds: dict[str, list[str]] = {}
    for run, value in sorted(part.seeds.items(), key=lambda seed: seed[1]):
        seeds.setdefault(part.bar.shown(value), []).append(labels.get(run, run))
    return [(value, _listed(own)) for value, own in seeds.items()]


def _listed(seeds: Sequence[str]) -> str:
    """Such as "seeds 0-3, 5"."""
    if not all(seed.isdecimal() for seed in seeds):
        return ", ".join(seeds)
    stretches = []
    for _, pairs in groupby(enumerate(sorted(map(int, seeds))), lambda pair: pair[1] - pair[0]):
        run = [str(seed) for _, seed in pairs]
        stretches += [f"{run[0]}\N{EN DASH}{run[-1]}"] if len(run) > 2 else run
    return f"{'seed' if len(seeds) == 1 else 'seeds'} {', '.join(stretches)}"


def leading_recipes(finding: Finding) -> list[RecipeFinding]:
    """Those that the finding's sentence speaks of: the first, and any that contradicts it."""
    if not finding.recipes or finding.verdict == finding.recipes[0].verdict:
        return list(finding.recipes[:1])
    opposite = REFUTED if finding.recipes[0].verdict == SUPPORTED else SUPPORTED
    return [finding.recipes[0], next(own for own in finding.recipes if own.verdict == opposite)]
