"""Give a trained adder the tokens, position and outputs that subtraction needs.

The new ones start as copies of their nearest relatives, so that it gives a sum's digits much as it
did. It is not quite the same function, as every later position has one more token to look at. It
cannot write a sign yet: there it writes its first digit, so every whole answer starts out wrong.
"""

from dataclasses import replace

import torch

from carrylens.arithmetic.operations.operation import PLUS
from carrylens.model.layout import NAMED_LAYOUTS, SIGN, SIGNED_LAYOUTS, Layout
from carrylens.model.transformer import Model
from carrylens.support.errors import InputError

EQUALS = 11  # in the named layouts without a sign, where the signed ones have 12
_QUANTA_MATHS = "quanta-maths"  # its adders have the signed layout's tokens already


def for_operation(model: Model, operation: str) -> Model:
    """The model in a layout that suits the operation."""
    layout = model.config.layout
    if layout.has_sign:
        layout = replace(layout, operation=operation)
        return Model(replace(model.config, layout=layout), model.weights)
    if model.config.positions == "coupled":
        raise InputError("a sign cannot be added to a model with coupled positions")
    name = _name_of(layout)
    signed = Layout.parse(name, layout.digits, operation)
    signed = replace(signed, hidden_places=layout.hidden_places)
    config = replace(
        model.config,
        layout=signed,
        vocabulary=max(model.config.vocabulary, signed.vocabulary),
        outputs=max(model.config.outputs, signed.outputs),
        context=max(model.config.context, len(signed.slots)),
    )
    weights = dict(model.weights)
    if name != _QUANTA_MATHS:
        weights |= _with_a_sign_slot(model, signed.slots.index(SIGN), config.context)
    for key in ("unembed.W_U", "unembed.b_U"):
        if key in weights:  # the new outputs start at 0
            missing = config.outputs - model.config.outputs
            weights[key] = torch.nn.functional.pad(weights[key], (0, missing))
    return Model(config, weights)


def _name_of(layout: Layout) -> str:
    for name in SIGNED_LAYOUTS:
        if Layout.parse(NAMED_LAYOUTS[name], layout.digits).slots == layout.slots:
            return name
    raise InputError(
        f"a sign cannot be added to the layout '{layout}', only to {', '.join(SIGNED_LAYOUTS)}"
    )


def _with_a_sign_slot(model: Model, sign: int, context: int) -> dict[str, torch.Tensor]:
    """Minus starts as plus. The sign's slot takes over from "=" the writing of the first digit."""
    tokens = model.weights["embed.W_E"]
    rows = [*range(EQUALS), PLUS, EQUALS, *range(EQUALS + 2, len(tokens))]
    weights = {"embed.W_E": tokens[rows]}
    if "pos_embed.W_pos" in model.weights:
        positions = model.weights["pos_embed.W_pos"]
        as_equals = positions[sign - 1] + tokens[EQUALS] - tokens[PLUS]
        parts = [positions[:sign], as_equals[None], positions[sign:]]
        weights["pos_embed.W_pos"] = torch.cat(parts)[:context]
    return weights
