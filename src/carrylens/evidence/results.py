"""A run's measured tables, and the runs of one recipe. Claims and charts use only these."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace

import pandas as pd

from carrylens.arithmetic.operations.adding import ADDITION
from carrylens.arithmetic.operations.operation import Operation
from carrylens.arithmetic.operations.tables import OPERATION, operations_of, own_rows
from carrylens.evidence import tables
from carrylens.evidence.measurement import Measurement
from carrylens.runs.recipe import Recipe

ADDS = 0.5  # a model adds if it gets whole answers right at least as often as wrong


@dataclass(frozen=True)
class Results:
    name: str
    seed: int | None
    status: str
    stored: Mapping[Measurement, pd.DataFrame]
    stale: frozenset[Measurement] = frozenset()  # stored by another version of the measurement
    unmeasured: Mapping[Measurement, str] = field(default_factory=dict)  # why this model has none

    def __getitem__(self, measurement: Measurement) -> pd.DataFrame:
        if measurement not in self.stored:
            raise KeyError(
                f"{self.name} has no table {measurement.name} here. A claim sees only the tables "
                "that its `Needs` lists."
            )
        return self.stored[measurement]

    def has(self, *measurements: Measurement) -> bool:
        return all(measurement in self.stored for measurement in measurements)

    def only(self, measurements: Collection[Measurement]) -> "Results":
        return replace(self, stored={m: self.stored[m] for m in measurements if m in self.stored})

    @property
    def accuracy(self) -> float:
        """The share of whole answers that the finished model gets right, on uniform questions."""
        return float(self[tables.ACCURACY].accuracy.mean())  # a mixed model has two rows

    def for_operation(self, operation: Operation) -> "Results":
        return replace(self, stored={m: own_rows(t, operation) for m, t in self.stored.items()})


@dataclass(frozen=True)
class Group:
    """The seeds of one recipe. Runs that were not trained here are seeds only if declared so."""

    name: str
    digits: int
    recipe: Recipe | None
    runs: tuple[Results, ...]
    unusual_start: str = ""  # for some forks, why the recipe does not describe their history
    operation: Operation = ADDITION  # whose rows the tables have, after `by_operation`
    has_sign: bool = False  # set by `by_operation` too

    @property
    def is_labelled(self) -> bool:
        """Whether its tables name their operations, as those of a model with a sign do."""
        return any(OPERATION in t for m, t in self.runs[0].stored.items() if not m.is_users)

    def by_operation(self) -> list["Group"]:
        """A group for each operation, whose tables are like those of a plain adder."""
        if not self.is_labelled:
            return [self]
        groups = []
        for each in operations_of(self.runs[0][tables.ACCURACY]):
            runs = tuple(run.for_operation(each) for run in self.runs)
            groups.append(replace(self, runs=runs, operation=each, has_sign=True))
        return groups

    def parts_with(self, *measurements: Measurement) -> list["Group"]:
        """As `by_operation`, with these tables alone. Splitting every table would take seconds."""
        return self.only([tables.ACCURACY, *measurements]).by_operation()

    def having(self, *measurements: Measurement) -> "Group":
        """The seeds that have these tables, in an experiment that gives each to only some."""
        return replace(self, runs=tuple(run for run in self.runs if run.has(*measurements)))

    def has(self, *measurements: Measurement) -> bool:
        return all(run.has(*measurements) for run in self.runs)

    def only(self, measurements: Collection[Measurement]) -> "Group":
        return replace(self, runs=tuple(run.only(measurements) for run in self.runs))

    @property
    def stale(self) -> set[Measurement]:
        return {measurement for run in self.runs for measurement in run.stale}

    @property
    def unmeasured(self) -> dict[Measurement, str]:
        return {table: why for run in self.runs for table, why in run.unmeasured.items()}

    @property
    def top_place(self) -> int:
        """One less than `digits` without a leading digit, and one more with a sign."""
        if self.has_sign or self.is_labelled:
            return self.digits + 1
        for table in (tables.PLACES, tables.HELDOUT):
            if self.recipe is None and self.has(table):  # training here needs every digit
                return int(self.runs[0][table].place.max())
        return self.digits

    @property
    def adding(self) -> tuple[Results, ...]:
        """The runs that learnt to add."""
        return tuple(run for run in self.runs if run.accuracy >= ADDS)

    @property
    def steps(self) -> int:
        """How long its history is, or the longest of them."""
        if self.recipe:
            return self.recipe.steps
        return max(int(run[tables.HELDOUT].step.max()) for run in self.runs)


def with_curricula(plain: Group, groups: Sequence[Group]) -> list[Group]:
    """The groups whose recipe is this one's but for a curriculum."""
    return [
        group
        for group in groups
        if group.recipe and group.recipe.curriculum and group.has(tables.MASTERY)
        if replace(group.recipe, curriculum="") == plain.recipe and not group.unusual_start
    ]
