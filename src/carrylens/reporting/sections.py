"""Every figure that a recipe gets. Each says in which part of the report it stands."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import chain

import pandas as pd

from carrylens.measurements.results import Group, with_curricula
from carrylens.reporting.circuit_sections import circuit_figures
from carrylens.reporting.figure import COMPUTING, Figure
from carrylens.reporting.learning_sections import learning_figures
from carrylens.reporting.mistake_sections import mistake_figures
from carrylens.reporting.rule_sections import rule_figures

MAX_SEEDS_DRAWN = 8  # charts of single seeds, for the first recipe; the others get one


def figures(group: Group, groups: Sequence[Group]) -> Iterator[Figure]:
    seeds = MAX_SEEDS_DRAWN if group is groups[0] else 1
    parts = group.by_operation()
    forced = [part for other in with_curricula(group, groups) for part in other.by_operation()]
    if len(parts) == 1:
        yield from _of_one_operation(parts[0], forced, seeds, is_mixed=False)
    else:
        # The two charts of a kind stand together, to be compared.
        by_name: dict[str, list[Figure]] = {}
        for part in parts:
            for figure in _of_one_operation(part, forced, max(seeds // 2, 1), is_mixed=True):
                labelled = replace(figure, operation=part.operation)
                by_name.setdefault(figure.name, []).append(labelled)
        yield from chain.from_iterable(by_name.values())
    if group.unmeasured:
        yield _unmeasured(group)


def _of_one_operation(
    part: Group, forced: Sequence[Group], seeds: int, is_mixed: bool
) -> Iterator[Figure]:
    alike = [other for other in forced if other.operation is part.operation]
    yield from learning_figures(part, alike, seeds, is_mixed)
    yield from mistake_figures(part)
    yield from circuit_figures(part, seeds)
    yield from rule_figures(part, seeds)


def _unmeasured(group: Group) -> Figure:
    names: dict[str, list[str]] = {}
    for table, why in group.unmeasured.items():
        names.setdefault(f"{why[0].upper()}{why[1:]}.", []).append(table.name.replace("_", " "))
    return Figure(
        "unmeasured",
        "What could not be measured",
        "These measurements have no chart, and the claims that rest on them are not tested.",
        pd.DataFrame({"measurements": map(", ".join, names.values()), "why": list(names)}),
        section=COMPUTING,
    )
