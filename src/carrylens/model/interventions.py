"""An intervention is data: a site, and what to put there."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import torch
from torch import Tensor

from carrylens.addition.questions import Questions
from carrylens.errors import InputError
from carrylens.model.config import ModelConfig
from carrylens.model.transformer import KINDS

REPLACEMENTS = ("zero", "mean", "donor")
_ROUNDING = 1e-5  # what float32 arithmetic can leave of a zero, with room to spare


@dataclass(frozen=True, eq=False)
class Intervention:
    """Replace an activation during one forward pass.

    kind: `z` or `pattern` (heads), `mlp.pre` or `mlp.post` (neurons), or a `resid_*` stream.
    units: which heads, neurons or dimensions, by number or as a mask. None means all.
    layer: counted from 0.
    places: the answer digits whose prediction is touched. None means every token position.
    replacement: `zero`; `mean`, per position, over `source`; or `donor`, which gives each
        question the activation of the question in the same row of `source`.
    directions: rows of any length and at any angle. If given, only the part of the activation
        in the space that they span is replaced.

    Lists, NumPy arrays and tensors will all do for `units`, `places` and `directions`.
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
        if self.units is not None:
            object.__setattr__(self, "units", _indices("units", self.units))
        if self.places is not None:
            object.__setattr__(self, "places", _indices("places", self.places))
        if self.directions is not None:
            object.__setattr__(self, "directions", _as_tensor(self.directions))

    @cached_property
    def _basis(self) -> Tensor | None:
        return None if self.directions is None else _orthonormal(self.directions)


Interventions = Intervention | Iterable[Intervention]


def as_list(interventions: Interventions) -> list[Intervention]:
    changes = list(interventions) if isinstance(interventions, Iterable) else [interventions]
    for change in changes:
        if not isinstance(change, Intervention):
            raise InputError(f"interventions must be made by Intervention(...), not {change!r}")
    return changes


def _indices(name: str, given: Any) -> list[int]:
    """Plain Python numbers, from one number or from any collection of them."""
    values = _plain(given)
    if not isinstance(values, Iterable):
        values = [values]
    indices = [_plain(value) for value in values]
    if not all(isinstance(index, int) for index in indices):
        raise InputError(f"{name} must be a flat list of whole numbers, not {given!r}")
    return indices


def _plain(value: Any) -> Any:
    return value.tolist() if isinstance(value, Tensor | np.ndarray | np.generic) else value


def _as_tensor(directions: Any) -> Tensor:
    if not isinstance(directions, Tensor):
        try:
            directions = torch.tensor([_plain(row) for row in directions], dtype=torch.float64)
        except (TypeError, ValueError) as error:
            raise InputError(f"directions must be rows of numbers: {error}") from None
    rows: Tensor = directions.detach()
    if not rows.isfinite().all():
        raise InputError("directions must hold finite numbers")
    if rows.numel() and not rows.any():
        raise InputError("the directions are all zero, and so point nowhere")
    return rows


def _orthonormal(directions: Tensor) -> Tensor:
    """Rows of unit length, at right angles to each other, that span the same space."""
    rows = directions.cpu().double()
    if torch.allclose(rows @ rows.T, torch.eye(len(rows)).double(), atol=_ROUNDING):
        return directions
    # Scaled first, so that a short row counts for as much as a long one.
    rows = rows[rows.any(1)]
    rows = rows / rows.abs().amax(1, keepdim=True)
    _, strengths, axes = torch.linalg.svd(rows, full_matrices=False)
    # A row that is a mix of the others leaves an axis of rounding error, which is no direction.
    basis: Tensor = axes[strengths > _ROUNDING * strengths[0]]
    return basis


def require_within(name: str, values: Sequence[int] | None, count: int) -> None:
    for value in () if values is None else values:
        if isinstance(value, bool | float | str):
            raise InputError(f"a {name} is given by its whole number, not as {value!r}")
        if not 0 <= value < count:
            raise InputError(f"there is no {name} {value}: this model has 0 to {count - 1}")


def require_site(config: ModelConfig, kind: str, layer: int, units: Sequence[int] | None) -> None:
    if kind not in KINDS:
        raise InputError(f"unknown activation {kind!r}; choose from {', '.join(KINDS)}")
    require_within("layer", [layer], config.layers)
    if kind in ("z", "pattern"):
        unit, count = "head", config.heads
    elif kind.startswith("mlp"):
        unit, count = "neuron", config.d_mlp
    else:
        unit, count = "dimension", config.d_model
    if units is None or len(units) == 0:
        return
    if not all(isinstance(chosen, bool) for chosen in units):
        require_within(unit, units, count)
    elif len(units) != count:
        raise InputError(f"a mask of {unit}s needs {count} entries, and this one has {len(units)}")


def replaced(change: Intervention, activation: Tensor, new: Tensor, where: list[bool]) -> Tensor:
    """`activation` with `new` in the chosen units, at the positions marked in `where`."""
    if change._basis is not None:
        basis = change._basis.to(activation)
        new = activation + (new - activation) @ basis.T @ basis
    chosen = torch.zeros(activation.shape[2], dtype=torch.bool)
    chosen[slice(None) if change.units is None else list(change.units)] = True
    mask = torch.tensor(where)[:, None] & chosen
    mask = mask[..., None] if activation.ndim == 4 else mask
    return torch.where(mask.to(activation.device), new, activation)
