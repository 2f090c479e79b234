"""What a measurement is: one table that a study stores about each run."""

from collections.abc import Callable
from dataclasses import dataclass, field
from enum import Enum, auto
from types import ModuleType

import pandas as pd

from carrylens.arithmetic.operations.tables import (
    ANSWER_SIGN,
    OPERATION,
    labelled,
    operations_of,
    own_rows,
)
from carrylens.evidence.subject import Subject
from carrylens.model.offers import Offer
from carrylens.runs.recipe import Recipe


class Requires(Enum):
    """What a run must have for a measurement to be made of it."""

    MODEL = auto()  # any run has one
    HISTORY = auto()  # trained here, tracked, or imported with its checkpoints
    TRAINED_HERE = auto()  # so it has a recipe, a seed, and the loss at every step
    FRESH_QUESTIONS = auto()  # trained here, at one length, and not on a fixed set


@dataclass(frozen=True)
class Measurement:
    name: str  # of its CSV file
    columns: tuple[str, ...]  # none if a user's own function chooses them
    # Raise it whenever a change alters the table's numbers. Studies then measure it again.
    version: int
    compute: Callable[[Subject], pd.DataFrame] = field(compare=False, repr=False)
    requires: Requires = Requires.MODEL  # of the run. A study leaves the table out for any other
    needs: Offer = Offer.NOTHING  # of its model. A study stores the reason of one that lacks it
    by_operation: bool = True  # False if it is made once, even of a mixed run

    @property
    def is_users(self) -> bool:
        return not self.columns

    def applies_to(self, recipe: Recipe | None, imported_history: bool) -> bool:
        if self.requires is Requires.HISTORY:
            return recipe is not None or imported_history
        if self.requires is Requires.TRAINED_HERE:
            return recipe is not None
        if self.requires is Requires.FRESH_QUESTIONS:
            return recipe is not None and not recipe.train_size and not recipe.min_digits
        return True

    def lacking(self, table: pd.DataFrame) -> list[str]:
        """The columns that a stored table should have, and has not."""
        if self.is_users or (OPERATION in table and table.empty):
            return []
        parts = [own_rows(table, each) for each in operations_of(table)] or [table]
        return [name for name in self.columns if any(name not in part for part in parts)]

    def measure(self, subject: Subject) -> pd.DataFrame:
        """Raises `UnmeasurableError` if the model lacks something that the table needs."""
        if not (self.by_operation and subject.run.config.layout.has_sign):
            return self._of_one_operation(subject)
        return labelled({each: self._of_one_operation(own) for each, own in subject.parts.items()})

    def _of_one_operation(self, subject: Subject) -> pd.DataFrame:
        if self.needs:
            subject.model.config.require(self.needs)
        table = self.compute(subject)
        # A table of the rule has one more column if each sign of the answer has a rule.
        made = tuple(name for name in table.columns if name != ANSWER_SIGN)
        if self.columns and made != self.columns:
            raise RuntimeError(
                f"the measurement {self.name} declares the columns {list(self.columns)}, "
                f"but made {list(table.columns)}"
            )
        return table


def declared_in(module: ModuleType) -> tuple[Measurement, ...]:
    """So that declaring a table in a `tables.py` is all that it takes."""
    return tuple(value for value in vars(module).values() if isinstance(value, Measurement))


def columns(names: str) -> tuple[str, ...]:
    """From names with spaces between them, which are easier to read than a long tuple."""
    return tuple(names.split())
