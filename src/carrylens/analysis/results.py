"""A run's measured tables, and the runs of one recipe. Claims and charts use only these."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import pandas as pd

from carrylens.runs.recipe import Recipe

ADDS = 0.5  # a model adds if it gets whole answers right at least as often as wrong


@dataclass(frozen=True)
class Results:
    name: str
    seed: int | None
    status: str
    tables: Mapping[str, pd.DataFrame]

    def __getitem__(self, table: str) -> pd.DataFrame:
        return self.tables[table]

    @property
    def accuracy(self) -> float:
        """The share of whole answers that the finished model gets right, on uniform questions."""
        return float(self["accuracy"].accuracy.iloc[0])


@dataclass(frozen=True)
class Group:
    """The seeds of one recipe, or a single model that was not trained here."""

    name: str
    digits: int
    recipe: Recipe | None
    runs: tuple[Results, ...]

    def has(self, *tables: str) -> bool:
        return all(table in run.tables for run in self.runs for table in tables)

    @property
    def adding(self) -> tuple[Results, ...]:
        """The runs that learnt to add."""
        return tuple(run for run in self.runs if run.accuracy >= ADDS)

    @property
    def steps(self) -> int:
        """How long its history is."""
        return self.recipe.steps if self.recipe else int(self.runs[0]["heldout"].step.max())


def with_curricula(plain: Group, groups: Sequence[Group]) -> list[Group]:
    """The groups whose recipe is this one's but for a curriculum."""
    return [
        group
        for group in groups
        if group.recipe and group.recipe.curriculum and group.has("mastery")
        if replace(group.recipe, curriculum="") == plain.recipe
    ]
