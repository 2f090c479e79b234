"""An intervention is data: a site, and what to put there. `editing.py` carries one out."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor

from carrylens.arithmetic.questions import Questions
from carrylens.model.config import AnyConfig
from carrylens.model.transformer import HEAD_KINDS, KINDS
from carrylens.support.errors import InputError, UnmeasurableError

REPLACEMENTS = ("zero", "mean", "donor", "given", "add")
ALL = "all"  # as `positions`


@dataclass(frozen=True, eq=False)
class Intervention:
    """Replace an activation during one forward pass.

    kind: `q`, `k`, `v`, `scores`, `pattern` or `z` (heads), `mlp.pre` or `mlp.post` (neurons), or
        a `resid_*` stream.
    units: which heads, neurons or dimensions, by number or as a mask. None means all.
    layer: counted from 0.
    places: the answer digits whose prediction is touched. None means every token position.
    replacement: `zero`; `mean`, per position, over `source`; `donor`, which gives each question
        the activation of the question in the same row of `source`; `given`, which puts `value`
        there; or `add`, which adds `value` to what is there.
    directions: rows of any length and at any angle. If given, only the part of the activation
        in the space that they span is replaced.
    positions: the token positions that are touched, or "all". They stand instead of `places`.
    value: it broadcasts against what `activations` returns for the same places or positions and
        units. If neither places nor positions are named, a value with an entry for each place
        touches only the positions that predict them.

    Lists, NumPy arrays and tensors will all do wherever there are several numbers.
    """

    kind: str
    units: Sequence[int] | None = None
    layer: int = 0
    places: Sequence[int] | None = None
    replacement: str = "zero"
    source: Questions | None = None
    directions: Tensor | None = None
    positions: Sequence[int] | str | None = None
    value: Tensor | None = None

    def __post_init__(self) -> None:
        if self.replacement not in REPLACEMENTS:
            raise InputError(
                f"unknown replacement {self.replacement!r}; choose from {', '.join(REPLACEMENTS)}"
            )
        if (self.value is not None) != (self.replacement in ("given", "add")):
            raise InputError(
                "the replacements given and add need a value, and no other takes one; this one "
                f"is {self.replacement!r}"
            )
        if (self.source is not None) != (self.replacement in ("mean", "donor")):
            raise InputError("mean and donor replacements need source questions; others take none")
        if not isinstance(self.source, Questions | None):
            raise InputError("source must be Questions, as from sample or Questions.parse")
        if self.directions is not None and self.kind in HEAD_KINDS:
            raise InputError("directions apply to neurons and the residual stream, not to heads")
        require_places_or_positions(self.places, self.positions)
        if self.units is not None:
            object.__setattr__(self, "units", indices("units", self.units))
        if self.places is not None:
            object.__setattr__(self, "places", indices("places", self.places))
        if self.positions is not None and not isinstance(self.positions, str):
            object.__setattr__(self, "positions", indices("positions", self.positions))
        if self.directions is not None:
            object.__setattr__(self, "directions", _as_directions(self.directions))
        if self.value is not None:
            object.__setattr__(self, "value", _as_value(self.value, self.kind))


Interventions = Intervention | Iterable[Intervention]


def as_list(interventions: Interventions) -> list[Intervention]:
    changes = list(interventions) if isinstance(interventions, Iterable) else [interventions]
    for change in changes:
        if not isinstance(change, Intervention):
            raise InputError(f"interventions must be made by Intervention(...), not {change!r}")
    return changes


def indices(name: str, given: Any) -> list[int]:
    """Plain Python numbers, from one number or from any collection of them."""
    values = _plain(given)
    if not isinstance(values, Iterable):
        values = [values]
    numbers = [_plain(value) for value in values]
    if not all(isinstance(number, int) for number in numbers):
        raise InputError(f"{name} must be a flat list of whole numbers, not {given!r}")
    return numbers


def _plain(value: Any) -> Any:
    return value.tolist() if isinstance(value, Tensor | np.ndarray | np.generic) else value


def _as_directions(directions: Any) -> Tensor:
    if not isinstance(directions, Tensor):
        try:
            directions = torch.tensor([_plain(row) for row in directions], dtype=torch.float64)
        except (TypeError, ValueError) as error:
            raise InputError(f"directions must be rows of numbers: {error}") from None
    rows: Tensor = directions
    if not rows.isfinite().all():
        raise InputError("directions must hold finite numbers")
    if rows.numel() and not rows.any():
        raise InputError("the directions are all zero, and so point nowhere")
    return rows


def _as_value(given: Any, kind: str) -> Tensor:
    """A tensor is kept as it is, so that gradients reach it and an optimiser can move it."""
    if isinstance(given, Tensor):
        value = given
    else:
        try:
            value = torch.from_numpy(np.array(given, np.float64))
        except (TypeError, ValueError, RuntimeError) as error:
            raise InputError(f"value must be a tensor, array or list of numbers: {error}") from None
    usable = value.isfinite()
    if kind == "scores":
        usable |= value == -math.inf  # a position that gets no attention
    if not usable.all():
        raise InputError("value must hold finite numbers; only scores may also be -inf")
    return value


def require_places_or_positions(places: object, positions: object) -> None:
    if places is not None and positions is not None:
        raise InputError("give places (answer digits) or positions (token indices), but not both")
    if isinstance(positions, str) and positions != ALL:
        raise InputError(f'positions must be whole numbers or "{ALL}", not {positions!r}')


def positions_of(
    config: AnyConfig, places: Sequence[int] | None, positions: Sequence[int] | str | None
) -> list[int]:
    """The token positions named either way; by default, those that predict the places."""
    require_places_or_positions(places, positions)
    if isinstance(positions, str):
        return list(range(config.layout.length))
    if positions is not None:
        require_within("position", positions, config.layout.length)
        return list(positions)
    require_within("place", places, len(config.places))
    return [config.layout.positions[p] for p in (config.places if places is None else places)]


def require_within(name: str, values: Sequence[int] | None, count: int) -> None:
    for value in () if values is None else values:
        if isinstance(value, bool | float | str | None):
            raise InputError(f"a {name} is given by its whole number, not as {value!r}")
        if not 0 <= value < count:
            raise InputError(f"there is no {name} {value}: this model has 0 to {count - 1}")


def require_site(config: AnyConfig, kind: str, layer: int, units: Sequence[int] | None) -> None:
    if kind not in KINDS:
        raise InputError(f"unknown activation {kind!r}; choose from {', '.join(KINDS)}")
    require_within("layer", [layer], config.layers)
    config.require_activation(layer, kind)
    unit, count = unit_name(kind), shape_at_a_position(config, kind)[0]
    if units is None or len(units) == 0:
        return
    if not all(isinstance(chosen, bool) for chosen in units):
        require_within(unit, units, count)
    elif len(units) != count:
        raise InputError(f"a mask of {unit}s needs {count} entries, and this one has {len(units)}")


def has_site(config: AnyConfig, kind: str, layer: int) -> bool:
    try:
        require_site(config, kind, layer, None)
    except UnmeasurableError:
        return False
    return True


def require_every_layer(config: AnyConfig, kind: str) -> None:
    """For an analysis of all the model's heads or neurons, before it counts them."""
    for layer in range(config.layers):
        require_site(config, kind, layer, None)


def unit_name(kind: str) -> str:
    if kind in HEAD_KINDS:
        return "head"
    return "neuron" if kind.startswith("mlp") else "dimension"


def shape_at_a_position(config: AnyConfig, kind: str) -> tuple[int, ...]:
    """The axes `[unit, ...]` of an activation that follow its question and its position."""
    if kind in ("scores", "pattern"):
        return (config.heads, config.layout.length)
    if kind in HEAD_KINDS:
        return (config.heads, config.d_head)
    return (config.d_mlp if kind.startswith("mlp") else config.d_model,)


def unit_numbers(config: AnyConfig, kind: str, units: Sequence[int] | None) -> list[int]:
    """The chosen units by number, also where they were given as a mask."""
    if units is None:
        return list(range(shape_at_a_position(config, kind)[0]))
    if all(isinstance(chosen, bool) for chosen in units):
        return [unit for unit, chosen in enumerate(units) if chosen]
    return list(units)
