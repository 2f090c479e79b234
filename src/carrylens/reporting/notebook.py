"""The report's charts as Altair objects, for a notebook."""

from collections.abc import Sequence

import pandas as pd

from carrylens.evidence.results import Group
from carrylens.reporting.charts.style import Chart, standalone
from carrylens.reporting.outline import Page


def charts_by_name(page: Page, group: Group, groups: Sequence[Group]) -> dict[str, Chart]:
    """Those that the page folds away, as for further seeds, are named like `attention/quick-3`.

    A mixed recipe has two of each, as in `attention-add` and `attention-subtract`.
    """
    others = [other for other in groups if other is not group]
    charts = {}
    for figure in page.figures(group, [group, *others]):
        if not isinstance(figure.content, pd.DataFrame):
            charts[figure.full_name] = figure.content
        charts |= {f"{figure.full_name}/{label}": chart for label, chart in figure.more}
    return {name: standalone(chart) for name, chart in charts.items()}
