"""From a checkpoint to a model: settle what the weights cannot reveal."""

import warnings
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import torch

from carrylens.addition.questions import MAX_DIGITS
from carrylens.errors import InputError, InputWarning
from carrylens.exchange.checkpoints import Checkpoint, read_checkpoint
from carrylens.exchange.formats import NANDA, completed, find_format, to_model
from carrylens.exchange.layout_check import accuracy_with, with_layout
from carrylens.model.layout import NAMED_LAYOUTS, Layout, is_shorthand
from carrylens.model.transformer import Model

_ACTIVATIONS = {"gelu_new": "gelu_tanh", "gelu_fast": "gelu_tanh", "gelu_pytorch_tanh": "gelu_tanh"}


@dataclass(frozen=True)
class Told:
    """What the user says of a model. It overrides what is stored with the weights."""

    layout: str | None = None
    heads: int | None = None
    activation: str | None = None
    digits: int | None = None
    zero_token: int = 0  # the id of the digit 0, which 1 to 9 follow
    norm: str | None = None  # TransformerLens's name for its kind; only a stored config says this


def read_model(path: Path, told: Told) -> tuple[Model, list[float]]:
    """The model, and any training losses stored with it."""
    checkpoint = read_checkpoint(path)
    try:
        return make_model(checkpoint, told), checkpoint.losses
    except InputError as error:
        raise InputError(f"{path}: {error}") from None


def make_model(checkpoint: Checkpoint, told: Told) -> Model:
    format = find_format(checkpoint.weights)
    told = replace(told, **{k: v for k, v in checkpoint.stated.items() if getattr(told, k) is None})
    activation = (told.activation or format.activation).strip().lower()
    layout = (told.layout or "standard").strip().lower().replace("_", "-")
    if told.zero_token and layout in NAMED_LAYOUTS:
        raise InputError("with --zero-token, give --layout as slots, with the model's token ids")
    model = to_model(
        checkpoint.weights,
        format,
        told.heads,
        _ACTIVATIONS.get(activation, activation),
        partial(_layout, layout, told.digits),
    )
    if told.norm == "LNPre":  # a LayerNorm with no weights
        model = completed(replace(model.config, layer_norm=True), model.weights)
    elif told.norm and not model.config.layer_norm:
        raise InputError(
            f"its config has the normalisation {told.norm}, for which it has no weights"
        )
    if told.activation is None and format is not NANDA:  # whose notebook has no other
        warnings.warn(
            f"weights do not reveal the activation, so {activation} is assumed; if the model has "
            "another, import it into a new folder with --activation",
            InputWarning,
            stacklevel=2,
        )
    if is_shorthand(layout) and told.digits is None:
        model = _with_digits_that_work(model, layout)
    return _digits_first(model, told.zero_token) if told.zero_token else model


def _layout(text: str, digits: int | None, context: int) -> Layout:
    """A name without `digits` stands for the longest sums that fit the context."""
    if is_shorthand(text) and digits is None:
        spare = context - Layout.parse(text, 1).length
        digits = min(max(1 + spare // 3, 1), MAX_DIGITS)
    layout = Layout.parse(text, 1 if digits is None else digits)
    if digits not in (None, layout.digits):
        raise InputError(f"the layout has {layout.digits} digits, not {digits}")
    return layout


def _with_digits_that_work(model: Model, name: str) -> Model:
    """A context may be longer than the question, so shorter sums get their chance."""
    layouts = (Layout.parse(name, digits) for digits in range(model.config.digits, 0, -1))
    working = (layout for layout in layouts if accuracy_with(model, layout, 100) > 0.5)
    return with_layout(model, next(working, model.config.layout))


def _digits_first(model: Model, zero: int) -> Model:
    """Renumber the tokens: the digits become 0 to 9, and the others follow in their order."""
    config, weights = model.config, dict(model.weights)
    if not 0 <= zero <= min(config.vocabulary, config.outputs) - 10:
        raise InputError(f"the model has no ten tokens from {zero} on")
    order = [*range(zero, zero + 10), *range(zero), *range(zero + 10, config.vocabulary)]
    for name, axis in (("embed.W_E", 0), ("unembed.W_U", 1), ("unembed.b_U", 0)):
        if name in weights:
            rows = [*order[: zero + 10], *range(zero + 10, weights[name].shape[axis])]
            weights[name] = weights[name].index_select(axis, torch.tensor(rows))
    slots = (str(order.index(int(s))) if s.isdigit() else s for s in config.layout.slots)
    return with_layout(Model(config, weights), Layout(tuple(slots)))
