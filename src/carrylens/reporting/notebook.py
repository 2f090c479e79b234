"""The report's charts as Altair objects, for a notebook."""

from collections.abc import Sequence

import pandas as pd

from carrylens.claims.order_study import is_order_study
from carrylens.measurements.results import Group
from carrylens.reporting.order_study.sections import order_figures
from carrylens.reporting.sections import figures
from carrylens.reporting.style import Chart, standalone


def charts_by_name(group: Group, groups: Sequence[Group]) -> dict[str, Chart]:
    """Those that the page folds away, as for further seeds, are named like `attention/quick-3`.

    A mixed recipe has two of each, as in `attention-add` and `attention-subtract`.
    """
    others = [other for other in groups if other is not group]
    charts = {}
    drawn = order_figures(group) if is_order_study(groups) else figures(group, [group, *others])
    for figure in drawn:
        if not isinstance(figure.content, pd.DataFrame):
            charts[figure.full_name] = figure.content
        charts |= {f"{figure.full_name}/{label}": chart for label, chart in figure.more}
    return {name: standalone(chart) for name, chart in charts.items()}
