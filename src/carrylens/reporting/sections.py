"""Every figure that a recipe gets. Each says in which part of the report it stands."""

from collections.abc import Iterator, Sequence

import pandas as pd

from carrylens.measurements.results import Group
from carrylens.reporting.circuit_sections import circuit_figures
from carrylens.reporting.figure import COMPUTING, Figure
from carrylens.reporting.learning_sections import learning_figures
from carrylens.reporting.mistake_sections import mistake_figures
from carrylens.reporting.rule_sections import rule_figures

MAX_SEEDS_DRAWN = 8  # charts of single seeds, for the first recipe; the others get one


def figures(group: Group, groups: Sequence[Group]) -> Iterator[Figure]:
    seeds = MAX_SEEDS_DRAWN if group is groups[0] else 1
    yield from learning_figures(group, groups, seeds)
    yield from mistake_figures(group)
    yield from circuit_figures(group, seeds)
    yield from rule_figures(group, seeds)
    if group.unmeasured:
        yield _unmeasured(group)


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
