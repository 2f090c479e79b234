"""The report's charts as Altair objects, for a notebook."""

from collections.abc import Iterable, Sequence

import pandas as pd

from carrylens.evidence.results import Group
from carrylens.reporting.charts.style import Chart, standalone
from carrylens.reporting.comparison.figures import comparison_figures
from carrylens.reporting.figure import Figure
from carrylens.reporting.outline import MAX_RECIPES_DRAWN, Page


def recipe_charts(page: Page, group: Group, groups: Sequence[Group]) -> dict[str, Chart]:
    """A mixed recipe has two of each, as in `attention-add` and `attention-subtract`."""
    others = [other for other in groups if other is not group]
    return _by_name(page.figures(group, [group, *others]))


def study_charts(page: Page, groups: Sequence[Group]) -> dict[str, Chart]:
    """Those that compare the recipes, and under its name those of each that the page draws."""
    charts = _by_name(comparison_figures(groups)) if page.compares(groups) else {}
    for group in page.main_first(groups)[:MAX_RECIPES_DRAWN]:
        prefix = f"{group.name}/" if len(groups) > 1 else ""
        charts |= {prefix + name: own for name, own in recipe_charts(page, group, groups).items()}
    return charts


def _by_name(figures: Iterable[Figure]) -> dict[str, Chart]:
    """Those that the page folds away, as for further seeds, are named like `attention/quick-3`."""
    charts = {}
    for figure in figures:
        if not isinstance(figure.content, pd.DataFrame):
            charts[figure.full_name] = figure.content
        charts |= {f"{figure.full_name}/{label}": chart for label, chart in figure.more}
    return {name: standalone(chart) for name, chart in charts.items()}
