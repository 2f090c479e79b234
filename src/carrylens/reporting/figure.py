"""One chart or table of a page, with the words that go with it."""

from dataclasses import dataclass

import pandas as pd

from carrylens.measurements.measurement import Measurement
from carrylens.measurements.results import Group
from carrylens.reporting.style import Chart


@dataclass(frozen=True)
class Figure:
    name: str  # of its file
    title: str
    caption: str
    content: Chart | pd.DataFrame
    more: tuple[tuple[str, Chart], ...] = ()  # the same for other seeds, folded away


def mean_table(group: Group, table: Measurement, *by: str) -> pd.DataFrame:
    """For display: counts as they are, and shares as percentages."""
    means = pd.concat(run[table] for run in group.runs).groupby(list(by)).mean(numeric_only=True)
    counts = means.columns.isin(["heads", "neurons", "dimensions", "count"])
    text = means.loc[:, counts].map("{:.3g}".format).join(as_percent(means.loc[:, ~counts]))
    return text.reset_index()


def as_percent(shares: pd.DataFrame) -> pd.DataFrame:
    return shares.map("{:.1%}".format).replace("nan%", "")
