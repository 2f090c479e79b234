"""Carry an `Intervention` out: fit it to one model, and then edit an activation with it.

`forward.py` finds the new values, as means and donors need passes of their own.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from carrylens.model.config import AnyConfig
from carrylens.model.interventions import (
    ALL,
    Intervention,
    positions_of,
    require_site,
    shape_at_a_position,
    unit_name,
    unit_numbers,
)
from carrylens.support.errors import InputError

_ROUNDING = 1e-5  # what float32 arithmetic can leave of a zero, with room to spare


@dataclass(frozen=True, eq=False)
class Edit:
    """An intervention, with all that depends on the model's shape worked out and checked."""

    change: Intervention
    positions: list[int]  # those that it touches
    units: list[int]
    basis: Tensor | None  # orthonormal rows that span its directions
    value: Tensor | None  # [question, position, unit, ...], where an axis of length 1 broadcasts
    value_units: list[int]  # those along the value's third axis


def make_edit(config: AnyConfig, change: Intervention, questions: int) -> Edit:
    require_site(config, change.kind, change.layer, change.units)
    if change.replacement == "donor" and len(change.source or ()) != questions:
        raise InputError(f"{questions} questions need {questions} donors, one each")
    positions = _touched_positions(config, change)
    units = value_units = unit_numbers(config, change.kind, change.units)
    basis = value = None
    if change.directions is not None:
        (width,) = shape_at_a_position(config, change.kind)
        if change.directions.shape[1:] != (width,):
            raise InputError(f"directions in {change.kind} must be rows of {width} numbers")
        basis = _basis(change.directions)
        value_units = list(range(width))  # the part along a direction depends on every unit
    if change.value is not None:
        if len(set(positions)) < len(positions) or len(set(units)) < len(units):
            raise InputError("with a value, name each place, position and unit only once")
        inner = shape_at_a_position(config, change.kind)[1:]
        value = _fitted(change, (questions, len(positions), len(value_units), *inner))
    return Edit(change, positions, units, basis, value, value_units)


def replaced(edit: Edit, activation: Tensor, new: Tensor, computed: Sequence[int]) -> Tensor:
    """`activation`, whose second axis has the `computed` positions, after the edit.

    `new` is these questions' part of the edit's value, or else broadcasts against the activation.
    """
    if edit.value is not None:
        new = _lined_up(new.to(activation), 1, edit.positions, computed)
        new = _lined_up(new, 2, edit.value_units, range(activation.shape[2]))
    if edit.change.replacement == "add":
        new = activation + new
    if edit.basis is not None:
        basis = edit.basis.to(activation)
        new = activation + (new - activation) @ basis.T @ basis
    chosen = torch.zeros(activation.shape[2], dtype=torch.bool)
    chosen[edit.units] = True
    mask = torch.tensor([position in edit.positions for position in computed])[:, None] & chosen
    mask = mask[..., None] if activation.ndim == 4 else mask
    edited = torch.where(mask.to(activation.device), new, activation)
    if edit.change.kind in ("scores", "pattern"):
        return _blind_to_the_future(edit.change.kind, edited, computed)
    return edited


def is_per_question(change: Intervention) -> bool:
    """Whether it holds a donor or a value for each question. A value must have every axis."""
    return change.replacement == "donor" or (change.value is not None and len(change.value) > 1)


def for_rows(change: Intervention, rows: slice | NDArray[np.intp]) -> Intervention:
    """The intervention on some of its questions."""
    if not is_per_question(change):
        return change
    if change.value is not None:
        return replace(change, value=change.value[rows])
    assert change.source is not None
    return replace(change, source=change.source[rows])


def _touched_positions(config: AnyConfig, change: Intervention) -> list[int]:
    if change.places is not None or change.positions is not None:
        return positions_of(config, change.places, change.positions)
    # Unless told otherwise, `activations` gives the places, and its result must serve as a value.
    axis = -1 - len(shape_at_a_position(config, change.kind))
    value = change.value
    if value is None or value.ndim < -axis or value.shape[axis] in (1, config.layout.length):
        return positions_of(config, None, ALL)
    return positions_of(config, config.places, None)


def _fitted(change: Intervention, shape: tuple[int, ...]) -> Tensor:
    """The value with as many axes as `shape`, against which it must broadcast."""
    value = change.value
    assert value is not None
    axes = ["question", "place or position", unit_name(change.kind)]
    if len(shape) == 4:
        axes.append("position read" if change.kind in ("scores", "pattern") else "d_head")
    expected = f"{list(shape)}, which is [{', '.join(axes)}]"
    padded = (1,) * (len(shape) - value.ndim) + tuple(value.shape)
    if value.ndim > len(shape) or any(n not in (1, m) for n, m in zip(padded, shape, strict=True)):
        raise InputError(
            f"a value of shape {list(value.shape)} does not fit this {change.kind}: it must "
            f"broadcast against {expected}"
        )
    if value.ndim == len(shape) - 1 and len(value) == shape[0] > 1:
        raise InputError(
            f"a value of shape {list(value.shape)} is ambiguous, as its first axis could be the "
            f"questions or the positions. Give it every axis of {expected}, as value[:, None] or "
            "value[None] does"
        )
    return value.reshape(padded)


def _lined_up(value: Tensor, axis: int, held: list[int], wanted: Sequence[int]) -> Tensor:
    """An axis with the `held` positions or units, rearranged to have the `wanted` ones.

    Those that it lacks get a stand-in, which is never used.
    """
    if value.shape[axis] == 1 or held == list(wanted):
        return value
    if not held:
        return value.sum(axis, keepdim=True)
    index = {label: i for i, label in enumerate(held)}
    order = torch.tensor([index.get(label, 0) for label in wanted], device=value.device)
    return value.index_select(axis, order)


def _blind_to_the_future(kind: str, edited: Tensor, computed: Sequence[int]) -> Tensor:
    """Later tokens hold the answer, so an edit that showed them would let the model cheat."""
    position = torch.arange(edited.shape[-1], device=edited.device)
    future = position > position[list(computed), None, None]  # [position, 1, position read]
    if kind == "scores":
        edited = edited.masked_fill(future, -math.inf)
        if (edited == -math.inf).all(-1).any():
            raise InputError(
                "these scores are all -inf for some position, which can then read none"
            )
        return edited
    peeks = ((edited.abs() > 0) & future).nonzero()
    if len(peeks):
        _, reading, _, read = peeks[0].tolist()
        raise InputError(
            f"this pattern lets position {computed[reading]} see the future, at position {read}. "
            "Weights on later positions must be 0"
        )
    return edited.masked_fill(future, 0)  # so that no gradient points there either


def _basis(directions: Tensor) -> Tensor:
    basis = _orthonormal(directions.detach())
    if not (directions.requires_grad and torch.is_grad_enabled()):
        return basis
    if len(basis) < len(directions):
        raise InputError("directions have no gradient while one is zero or a mix of the others")
    # The same span. The gradient of an SVD is undefined for rows that are already orthonormal.
    columns: Tensor = torch.linalg.qr(directions.double().T).Q
    return columns.T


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
