"""How a run that a `Tracker` recorded describes itself in `run.json`. It has no weights."""

from pydantic import BaseModel, Field, NonNegativeInt, PositiveInt

from carrylens.arithmetic.operations.choices import ADD
from carrylens.model.config import OutsideConfig
from carrylens.model.layout import Layout
from carrylens.model.offers import Offer

CURVES_ONLY = (
    "a tracked run stores curves and no model. For this, give the tracker itself in Python, or "
    "wrap the model"
)


class Tracked(BaseModel):
    layout: str
    outputs: PositiveInt
    steps: tuple[NonNegativeInt, ...] = Field(min_length=1)  # those that were scored
    operation: str = ADD

    def config(self) -> OutsideConfig:
        layout = Layout(tuple(self.layout.split()), operation=self.operation)
        return OutsideConfig(
            layout, max(layout.vocabulary, self.outputs), self.outputs, Offer.NOTHING
        )
