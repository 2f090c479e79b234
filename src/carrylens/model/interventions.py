"""An intervention is data: a site, and what to put there."""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from carrylens.addition.questions import Questions
from carrylens.errors import InputError
from carrylens.model.config import ModelConfig
from carrylens.model.transformer import KINDS

REPLACEMENTS = ("zero", "mean", "donor")


@dataclass(frozen=True, eq=False)
class Intervention:
    """Replace an activation during one forward pass.

    kind: `z` or `pattern` (heads), `mlp.pre` or `mlp.post` (neurons), or a `resid_*` stream.
    units: which heads, neurons or dimensions. None means all.
    layer: counted from 0.
    places: the answer digits whose prediction is touched. None means every token position.
    replacement: `zero`; `mean`, per position, over `source`; or `donor`, which gives each
        question the activation of the question in the same row of `source`.
    directions: orthonormal rows. If given, only the part along them is replaced.
    """

    kind: str
    units: Sequence[int] | None = None
    layer: int = 0
    places: Sequence[int] | None = None
    replacement: str = "zero"
    source: Questions | None = None
    directions: Tensor | None = None

    def __post_init__(self) -> None:
        if self.replacement not in REPLACEMENTS:
            raise InputError(
                f"unknown replacement {self.replacement!r}; choose from {', '.join(REPLACEMENTS)}"
            )
        if (self.source is None) != (self.replacement == "zero"):
            raise InputError("mean and donor replacements need source questions; zero takes none")
        if not isinstance(self.source, Questions | None):
            raise InputError("source must be Questions, as from sample or Questions.parse")
        if self.directions is not None and self.kind in ("z", "pattern"):
            raise InputError("directions apply to neurons and the residual stream, not to heads")


def require_within(name: str, values: Sequence[int] | None, count: int) -> None:
    for value in () if values is None else values:
        if not 0 <= value < count:
            raise InputError(f"there is no {name} {value}: this model has 0 to {count - 1}")


def require_site(config: ModelConfig, kind: str, layer: int, units: Sequence[int] | None) -> None:
    if kind not in KINDS:
        raise InputError(f"unknown activation {kind!r}; choose from {', '.join(KINDS)}")
    require_within("layer", [layer], config.layers)
    if kind in ("z", "pattern"):
        require_within("head", units, config.heads)
    elif kind.startswith("mlp"):
        require_within("neuron", units, config.d_mlp)
    else:
        require_within("dimension", units, config.d_model)


def replaced(change: Intervention, activation: Tensor, new: Tensor, where: list[bool]) -> Tensor:
    """`activation` with `new` in the chosen units, at the positions marked in `where`."""
    if change.directions is not None:
        directions = change.directions.to(activation)
        new = activation + (new - activation) @ directions.T @ directions
    chosen = torch.zeros(activation.shape[2], dtype=torch.bool)
    chosen[slice(None) if change.units is None else list(change.units)] = True
    mask = torch.tensor(where)[:, None] & chosen
    mask = mask[..., None] if activation.ndim == 4 else mask
    return torch.where(mask.to(activation.device), new, activation)
