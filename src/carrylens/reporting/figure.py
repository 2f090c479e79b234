"""One chart or table of a page, with the words that go with it."""

from dataclasses import dataclass

import pandas as pd

from carrylens.claims.finding import Claim
from carrylens.measurements.measurement import Measurement
from carrylens.measurements.results import Group
from carrylens.operations.operation import Operation
from carrylens.reporting.naming import for_reading
from carrylens.reporting.style import Chart

# The parts of the report in which a figure can stand. `outline.py` has their order and words.
OPENING, LEARNING, COMPUTING, DETAILS = "opening", "learning", "computing", "details"


@dataclass(frozen=True)
class Figure:
    name: str  # of its file
    title: str
    caption: str
    content: Chart | pd.DataFrame
    more: tuple[tuple[str, Chart], ...] = ()  # the same for other seeds, folded away
    section: str = DETAILS
    claims: tuple[Claim, ...] = ()  # those whose cards link to it
    operation: Operation | None = None  # whose questions it is of, if the recipe has several

    @property
    def full_name(self) -> str:
        return f"{self.name}-{self.operation.name}" if self.operation else self.name


@dataclass(frozen=True)
class Placed:
    """A recipe's figure, and the part of the page that it ended up in."""

    figure: Figure
    recipe: str
    file: str  # the name of its chart in figures/
    anchor: str
    section: str

    @property
    def claims(self) -> set[str]:
        return {claim.id for claim in self.figure.claims}


def mean_table(group: Group, table: Measurement, *by: str, **headings: str) -> pd.DataFrame:
    """For display: the columns that are given a heading, with shares as percentages."""
    means = pd.concat(run[table] for run in group.runs).groupby(list(by))[list(headings)].mean()
    text = as_percent(means)
    for count in means.columns.intersection(["heads", "neurons", "dimensions", "set_size"]):
        text[count] = means[count].map("{:,.1f}".format).str.removesuffix(".0").replace("nan", "")
    rows = text.rename(columns=headings).reset_index()
    return for_reading(rows, group) if "place" in by else rows


def as_percent(shares: pd.DataFrame) -> pd.DataFrame:
    return shares.map("{:.1%}".format).replace("nan%", "")
