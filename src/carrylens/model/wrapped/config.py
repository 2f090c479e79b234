"""What is known of a wrapped model's shape: its layout, and what its sites revealed."""

from collections.abc import Mapping
from dataclasses import dataclass, field, fields
from typing import cast

from carrylens.arithmetic.operations.operation import Operation
from carrylens.model.config import ModelConfig
from carrylens.model.layout import Layout
from carrylens.support.errors import InputError, UnmeasurableError

NO_WEIGHTS = "this needs weights in carrylens's own form, and a wrapped model has none"
NO_INSIDE = "a wrapped function gives answers alone, and this looks inside a model"

_REVEALED_BY = {
    "layers": "a site",
    "heads": "the site z",
    "d_head": "the site z",
    "d_mlp": "the site mlp.post",
    "d_model": "a site in the residual stream",
}


@dataclass(frozen=True)
class WrappedConfig:
    """It answers for a `ModelConfig`. No shortcut supports it, as none lists its fields."""

    layout: Layout
    vocabulary: int
    outputs: int
    is_function: bool = False
    sites: tuple[tuple[int, str], ...] = ()  # layer and kind, in the order they are computed
    sizes: Mapping[str, int] = field(default_factory=dict, hash=False)  # such as d_mlp

    def __post_init__(self) -> None:
        if self.vocabulary < self.layout.vocabulary:
            raise InputError(f"the layout '{self.layout}' has tokens that the model lacks")
        if self.outputs < self.layout.outputs:
            raise InputError(
                f"the model has {self.outputs} outputs, too few to write ten digits and two signs"
            )

    def __getattr__(self, name: str) -> int:
        """A size that is unknown has no value at all, so that nothing is worked out from one."""
        if name not in {setting.name for setting in fields(ModelConfig)}:
            raise AttributeError(name)
        if name in self.sizes:
            return self.sizes[name]
        if name in _REVEALED_BY:
            raise self._lacking(_REVEALED_BY[name])
        raise UnmeasurableError(NO_WEIGHTS)

    @property
    def digits(self) -> int:
        return self.layout.digits

    @property
    def places(self) -> tuple[int, ...]:
        return self.layout.places

    @property
    def operation(self) -> Operation:
        return self.layout.only_operation

    def require_mapped(self, layer: int, kind: str) -> None:
        if (layer, kind) not in self.sites:
            elsewhere = any(kind == mapped for _, mapped in self.sites)
            raise self._lacking(f"the site {kind}" + (f" of layer {layer}" if elsewhere else ""))

    def as_config(self) -> ModelConfig:
        return cast(ModelConfig, self)

    def _lacking(self, site: str) -> UnmeasurableError:
        if self.is_function:
            return UnmeasurableError(NO_INSIDE)
        if not self.sites:
            return UnmeasurableError("this looks inside a model, and wrap was given no sites")
        return UnmeasurableError(f"this needs {site}, which wrap was not given")


def require_weights(config: ModelConfig) -> None:
    if isinstance(config, WrappedConfig):
        raise UnmeasurableError(NO_WEIGHTS)
