"""A result of a study, set against the settings that it varies."""

from dataclasses import dataclass
from functools import cached_property

import pandas as pd

from carrylens.evidence.comparison import Compared
from carrylens.reporting.charts.style import Chart, standalone
from carrylens.reporting.comparison.chart import for_print
from carrylens.reporting.comparison.words import as_latex, readable


@dataclass(frozen=True, eq=False, repr=False)
class Comparison:
    """What `Study.compare` gives. `carrylens.plot(comparison, out=...)` saves its chart."""

    _compared: Compared
    _title: str
    _millimetres: float

    @property
    def table(self) -> pd.DataFrame:
        """For each cell: the `median` over its `seeds`, with a 95 % interval from `low` to `high`.

        Each is infinite if it lies beyond the end of training, as `censored` of the seeds do.
        """
        return self._compared.medians.copy()

    @property
    def latex(self) -> str:
        return as_latex(self._compared, self._title)

    @cached_property
    def chart(self) -> Chart:
        return standalone(for_print(self._compared, self._title, self._millimetres))

    def __repr__(self) -> str:
        return "\n".join([readable(self._compared).to_string(index=False), *self._compared.caveats])
