"""What a finding's card draws and says of each part. `cards.html.jinja` lays it out."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import groupby

from carrylens.evidence.finding import Finding, RecipeFinding
from carrylens.evidence.parts import RANGES, REFUTED, SUPPORTED, Part

PILE_WIDTH = 2.5  # seeds this close on a strip of 100 would overlap, so they are piled up
MAX_PILE = 8  # a higher pile is cut off there, and has its count written above it


@dataclass(frozen=True)
class Strip:
    """Where a part's marks go, on a line from 0 to 100."""

    ends: tuple[str, str]  # the values at 0 and at 100
    bar: float
    zero: float | None  # None if it is not between the ends, or the bar is there
    effect: float | None  # None if it is unknown
    low: float
    high: float
    runs_off: bool  # whether the interval goes on beyond an end
    control: float | None
    piles: list[list[float]]  # every seed


def strip(part: Part, is_close_up: bool = False) -> Strip:
    least, most = _close_up(part) if is_close_up else _whole_range(part)

    def at(value: float) -> float:
        return round(min(max(100 * (value - least) / (most - least), 0), 100), 1)

    piles: list[list[float]] = []
    for x in sorted(at(value) for value in part.seeds.values() if not math.isnan(value)):
        if piles and x - piles[-1][-1] < PILE_WIDTH and _has_room(piles[-1], x):
            piles[-1].append(x)
        else:
            piles.append([x])
    return Strip(
        ends=_ends(least, most, part),
        bar=at(part.threshold),
        zero=at(0) if least < 0 < most and part.threshold else None,
        effect=None if math.isnan(part.effect) else at(part.effect),
        low=at(part.low),
        high=at(part.high),
        runs_off=part.low < least or part.high > most,
        control=None if part.control is None or math.isnan(part.control) else at(part.control),
        piles=piles,
    )


def _marks(part: Part) -> list[float]:
    """What a strip must have room for. An interval's end at the unit's limit says nothing."""
    bounds = [end for end in (part.low, part.high) if end not in part.bar.limits]
    marks = [part.threshold, part.effect, part.control, *bounds, *part.seeds.values()]
    return [mark for mark in marks if mark is not None and math.isfinite(mark)]


def _whole_range(part: Part) -> tuple[float, float]:
    if part.unit in RANGES:
        return RANGES[part.unit]
    marks = [0, *_marks(part)]
    return _round_ends(min(marks), max(marks)) if any(marks) else (-1, 1)


def _close_up(part: Part) -> tuple[float, float]:
    """Round ends just beyond the marks. A user's numbers may differ only in their fourth digit."""
    marks = [*_marks(part), 0] if part.unit == "points" else _marks(part)
    if math.isclose(min(marks), max(marks)):
        return _whole_range(part)
    margin = (max(marks) - min(marks)) / 20
    least, most = _round_ends(min(marks) - margin, max(marks) + margin)
    return max(least, part.bar.limits[0]), min(most, part.bar.limits[1])


def _round_ends(least: float, most: float) -> tuple[float, float]:
    step = 10.0 ** math.floor(math.log10((most - least) / 2))
    return math.floor(least / step) * step, math.ceil(most / step) * step


def _ends(least: float, most: float, part: Part) -> tuple[str, str]:
    """With as many digits as it takes: rounded ends would misplace everything between them."""
    if part.unit == "share":
        return f"{100 * least:.10g}%", f"{100 * most:.10g}%"
    if part.unit == "points":
        first, last = (f"{100 * end:+.10g} points" if end else "0 points" for end in (least, most))
        return first, last
    return f"{least:,.12g}", f"{most:,.12g}"


def _has_room(pile: Sequence[float], x: float) -> bool:
    """A full pile goes on only with seeds that it hides anyway."""
    return len(pile) < MAX_PILE or x - pile[0] < PILE_WIDTH


def counted(part: Part, labels: Mapping[str, str]) -> str:
    """What a part counts. A pair has the names of two runs, so it is not among the `labels`."""
    return "seeds" if all(run in labels for run in part.seeds) else "pairs of seeds"


def sides(part: Part, labels: Mapping[str, str]) -> str:
    """Such as "Of the 8 seeds, 7 count for it and 1 against"."""
    if part.is_share_of_seeds:  # where a few against need not tell against a bar of 90 %
        return f"That is {sum(part.seeds.values()):.0f} of {part.count} {counted(part, labels)}."
    neither = part.count - part.count_for - part.count_against
    in_favour = f"{part.count_for or 'none'} {'count' if part.count_for > 1 else 'counts'} for it"
    against = f"{part.count_against or 'none'} against"
    rest = f", {against} and {neither} for neither side" if neither else f" and {against}"
    return f"Of the {part.count} {counted(part, labels)}, {in_favour}{rest}."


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
