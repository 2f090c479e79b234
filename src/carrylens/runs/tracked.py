"""How a run that a `Tracker` recorded describes itself in `run.json`. It has no weights."""

from pydantic import BaseModel, Field, NonNegativeInt, PositiveInt

from carrylens.arithmetic.operations.choices import ADD
from carrylens.model.config import ModelConfig
from carrylens.model.layout import Layout
from carrylens.model.wrapped.config import WrappedConfig

CURVES_ONLY = (
    "a tracked run stores curves and no model. For this, give the tracker itself in Python, or "
    "wrap the model"
)


class Tracked(BaseModel):
    layout: str
    outputs: PositiveInt
    steps: tuple[NonNegativeInt, ...] = Field(min_length=1)  # those that were scored
    operation: str = ADD

    def config(self) -> ModelConfig:
        layout = Layout(tuple(self.layout.split()), operation=self.operation)
        return WrappedConfig(layout, max(layout.vocabulary, self.outputs), self.outputs).as_config()
