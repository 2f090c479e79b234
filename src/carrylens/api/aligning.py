"""Find a variable of your own in a model: a function from `Questions` to a whole number each."""

import warnings
from collections.abc import Sequence

from numpy.random import Generator, default_rng
from torch import Tensor

from carrylens.api.arguments import RunLike, open_model
from carrylens.arithmetic.addition.own_variables import OwnVariable, VariableFunction, examine
from carrylens.instruments.own_variables.alignment import Alignment, align
from carrylens.model.config import AnyConfig
from carrylens.model.interventions import (
    Intervention,
    positions_of,
    require_site,
    require_within,
    shape_at_a_position,
)
from carrylens.model.transformer import HEAD_KINDS
from carrylens.support.errors import InputError, InputWarning, UnmeasurableError, require_count
from carrylens.support.streams import Stream, require_seed


def interchange(
    run: RunLike,
    variable: VariableFunction,
    *,
    place: int,
    kind: str = "resid_mid",
    layer: int = 0,
    positions: Sequence[int] | str | None = None,
    units: Sequence[int] | None = None,
    directions: Tensor | None = None,
    seed: int = 0,
    step: int | None = None,
    device: str = "cpu",
) -> Alignment:
    """Do these units or directions hold the variable, as it bears on the digit at `place`?

    The site is named as in `Intervention`. By default it is at the position that predicts `place`.
    """
    model = open_model(run, step, device)
    rng, own = examined(model.config, variable, place, seed)
    at = positions_of(model.config, [place], None) if positions is None else positions
    site = Intervention(kind, units, layer, directions=directions, positions=at)
    return _with_warnings(align(rng, model, own, place, site))


def find_directions(
    run: RunLike,
    variable: VariableFunction,
    *,
    place: int,
    count: int = 1,
    kind: str = "resid_mid",
    layer: int = 0,
    positions: Sequence[int] | str | None = None,
    seed: int = 0,
    step: int | None = None,
    device: str = "cpu",
) -> Alignment:
    """Learn `count` directions for the variable, and test them by `interchange` on other pairs."""
    model = open_model(run, step, device)
    require_site(model.config, kind, layer, None)
    if kind in HEAD_KINDS:
        raise InputError("directions apply to neurons and the residual stream, not to heads")
    require_count("count", count, shape_at_a_position(model.config, kind)[0])
    rng, own = examined(model.config, variable, place, seed)
    at = positions_of(model.config, [place], None) if positions is None else positions
    site = Intervention(kind, layer=layer, positions=at)
    return _with_warnings(align(rng, model, own, place, site, count))


def examined(
    config: AnyConfig, variable: VariableFunction, place: int, seed: int
) -> tuple[Generator, OwnVariable]:
    if config.layout.has_sign:
        raise UnmeasurableError("a variable of your own needs a plain adder, which writes no sign")
    require_within("place", [place], len(config.places))
    require_seed(seed)
    rng = default_rng([seed, Stream.OWN_VARIABLES])
    return rng, examine(rng, variable, config.digits)


def _with_warnings(found: Alignment) -> Alignment:
    for caveat in found.caveats:
        warnings.warn(caveat, InputWarning, stacklevel=3)
    return found
