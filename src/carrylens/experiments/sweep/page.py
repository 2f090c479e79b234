"""The few sentences that stand before a sweep's figures."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from carrylens.evidence import tables
from carrylens.evidence.comparison import settings_table
from carrylens.evidence.finding import Finding
from carrylens.evidence.results import Group
from carrylens.reporting.comparison.axes import in_order, written
from carrylens.reporting.headings import Statement
from carrylens.reporting.outline import Page
from carrylens.runs.run import DIVERGED

_VALUES_LISTED = 10


def _headlines(groups: Sequence[Group], _: Sequence[Finding]) -> Iterator[Statement]:
    runs = [run for group in groups for run in group.runs]
    drops = [run[tables.DROPS].step for run in runs if run.has(tables.DROPS)]
    if never := sum(int(steps.isna().sum()) for steps in drops):
        yield Statement(
            f"{never:,} of {sum(map(len, drops)):,} digits had not dropped when training ended.",
            "They are censored: they count, but are given no step.",
        )
    if diverged := sum(run.status == DIVERGED for run in runs):
        yield Statement(
            f"{diverged:,} of the {len(runs):,} runs diverged.",
            "They count. Their accuracy is that of earlier weights, perhaps the untrained ones.",
        )


def _template_values(groups: Sequence[Group], _: Sequence[Finding]) -> dict[str, Any]:
    settings = settings_table(groups)
    varied = {}
    for name in settings:
        values = [written(value) for value in in_order(settings[name])]
        is_few = len(values) <= _VALUES_LISTED
        varied[name] = "; ".join(values) if is_few else f"{len(values)} values"
    return {"varied": varied, "run_count": sum(len(group.runs) for group in groups)}


PAGE = Page(
    "A sweep",
    headlines=_headlines,
    compares_always=True,
    template=Path(__file__).with_name("page.html.jinja"),
    template_values=_template_values,
)
