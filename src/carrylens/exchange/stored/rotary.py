"""Rotary positions as another tool's config states them. Weights reveal none of their options."""

from collections.abc import Mapping
from dataclasses import replace

import torch
from torch import Tensor

from carrylens.exchange.stored.formats import BRIDGE, HOOKED, Format, UnsupportedError
from carrylens.exchange.stored.options import Options, StatedConfig, stated_context
from carrylens.model.transformer import Model, rotated
from carrylens.support.errors import InputError


def with_stated_positions(
    model: Model, format: Format, stated: StatedConfig, options: Options
) -> Model:
    """`model` is as its weights gave it, with zeros for a position embedding that it lacks."""
    if not stated.is_rotary:
        return model
    d_head = model.config.d_head
    turned = d_head if stated.rotary_dim is None else stated.rotary_dim
    if not 0 < turned <= d_head:
        raise InputError(f"it has {options['rotary_dim']}, but a head has {d_head} dimensions")
    if stated.rotary_base <= 0:
        raise InputError(f"it has {options['rotary_base']}, which is not a positive number")
    config = replace(
        model.config,
        context=stated_context(options) or model.config.context,
        positions="rotary",
        rotary_dim=None if turned == d_head else turned,
        rotary_base=stated.rotary_base,
    )
    weights = {name: w for name, w in model.weights.items() if name != "pos_embed.W_pos"}
    if not _pairs_neighbours(format, stated):
        # They turn dimension i with i + turned / 2. No score depends on the dimensions' order.
        order = [*torch.arange(turned).view(2, -1).T.flatten().tolist(), *range(turned, d_head)]
        for name, weight in weights.items():
            if name.endswith(("_Q", "_K")):
                weights[name] = weight[..., order].contiguous()
    return Model(config, weights)


def _pairs_neighbours(format: Format, stated: StatedConfig) -> bool:
    if format is BRIDGE:  # it stores the option, and pairs neighbours whatever that says
        return True
    if stated.rotary_adjacent_pairs is None and format is not HOOKED:
        raise UnsupportedError(
            "its config does not say which dimensions turn together. Add rotary_adjacent_pairs: "
            "true for neighbours, or false for the two halves of a head"
        )
    return bool(stated.rotary_adjacent_pairs)


def require_same_angles(model: Model, sines: Mapping[str, Tensor]) -> None:
    """TransformerLens 1 to 3 stores the sines `[position, dimension]`, which test its config."""
    config = model.config
    if sines and config.positions != "rotary":
        raise UnsupportedError(f"it has {next(iter(sines))}, and no config says that it is rotary")
    for name, stored in sines.items():
        length = min(len(stored), config.layout.length)
        along_the_first = torch.tensor([1.0, 0.0]).repeat(length, config.turned_dimensions // 2)
        turned = rotated(config, along_the_first[None, :, None], torch.arange(length))[0, :, 0]
        # Each sine is stored twice, in an order that depends on the pairing.
        ours = turned[:, 1::2].repeat(1, 2).sort().values
        theirs = stored[:length].float().cpu().sort().values
        if ours.shape != theirs.shape or not torch.allclose(ours, theirs, atol=0.01):
            raise UnsupportedError(f"{name} does not fit its rotary_dim and rotary_base")
