"""From a checkpoint to a model: settle what the weights cannot reveal.

Each such thing comes from the user's flag, or else from a stored config, or else is the usual one.
"""

from dataclasses import dataclass, replace
from functools import partial
from itertools import product

import torch
from torch import Tensor

from carrylens.arithmetic.questions import MAX_DIGITS
from carrylens.exchange.scoring import WORKS, accuracies, with_layout
from carrylens.exchange.stored import teaching_arithmetic
from carrylens.exchange.stored.checkpoints import Checkpoint
from carrylens.exchange.stored.formats import UnsupportedError, attention_width, completed, to_model
from carrylens.exchange.stored.options import (
    UNSET,
    Options,
    StatedConfig,
    require_config_fits,
    standard_name,
    stated_config,
    stated_context,
    with_stated_scale,
)
from carrylens.exchange.stored.rotary import require_same_angles, with_stated_positions
from carrylens.exchange.stored.stated_operation import STATING_OPERATIONS, stated_operation
from carrylens.exchange.their_layout import parse_layout, possible_layouts, require_signs_free
from carrylens.model.config import ACTIVATIONS
from carrylens.model.layout import NAMED_LAYOUTS, Layout, is_shorthand
from carrylens.model.token_ids import OUR_IDS, TokenIds
from carrylens.model.transformer import Model
from carrylens.support.errors import InputError

_ACTIVATIONS = {"gelu_new": "gelu_tanh", "gelu_fast": "gelu_tanh", "gelu_pytorch_tanh": "gelu_tanh"}

FOLDED_NORMS = (
    "TransformerLens has probably folded its LayerNorms into the other weights (`fold_ln`), "
    "after which a model still normalises"
)


@dataclass(frozen=True)
class ImportFlags:
    """What the user says of a model. It overrides what is stored with the weights."""

    layout: str | None = None
    heads: int | None = None
    activation: str | None = None
    digits: int | None = None
    operation: str | None = None
    ids: TokenIds = OUR_IDS
    ignored_options: tuple[str, ...] = ()


def flags_in_force(checkpoint: Checkpoint, flags: ImportFlags) -> ImportFlags:
    """With the layout and the token ids that teaching_arithmetic's options come to."""
    if not teaching_arithmetic.is_its_checkpoint(checkpoint):
        return flags
    options = unwaived_options(checkpoint, flags)
    teaching_arithmetic.require_plain_answers(options)
    if flags.layout or not flags.ids.are_ours:
        return flags
    layout, ids = teaching_arithmetic.stated_layout(checkpoint, options)
    return replace(flags, layout=layout, ids=ids)


def unwaived_options(checkpoint: Checkpoint, flags: ImportFlags) -> Options:
    waived = {standard_name(name.strip()) for name in flags.ignored_options}
    return {name: option for name, option in checkpoint.options.items() if name not in waived}


def options_in_force(checkpoint: Checkpoint, flags: ImportFlags) -> Options:
    """The stated options, less those that a flag overrides or waives."""
    options = unwaived_options(checkpoint, flags)
    if teaching_arithmetic.is_its_checkpoint(checkpoint):
        options = teaching_arithmetic.options_of_the_model(options)
    dropped = set()
    if flags.heads is not None:
        dropped |= {"n_heads", "d_head"}
    if flags.activation:
        dropped.add("act_fn")
    if flags.layout:
        dropped.add("layout")
    if flags.digits is not None:
        dropped.add("n_digits")
    if flags.operation:
        dropped.update(STATING_OPERATIONS)
    return {name: option for name, option in options.items() if name not in dropped}


def make_model(checkpoint: Checkpoint, flags: ImportFlags) -> Model:
    options = options_in_force(checkpoint, flags)
    stated = stated_config(options)
    activation = (flags.activation or stated.act_fn or checkpoint.format.activation).strip().lower()
    digits = stated.n_digits if flags.digits is None else flags.digits
    heads = _stated_heads(checkpoint, stated) if flags.heads is None else flags.heads
    operation = flags.operation or stated_operation(stated, options)
    flags = flags_in_force(checkpoint, flags)
    layout = (flags.layout or stated.layout or "standard").strip().lower().replace("_", "-")
    if not flags.ids.are_ours and layout in NAMED_LAYOUTS:
        flag = "--zero-token" if flags.ids.zero else "--sign-tokens"
        raise InputError(f"with {flag}, give --layout as slots, with the model's token ids")

    activation = _ACTIVATIONS.get(activation, activation)
    if activation not in ACTIVATIONS:
        raise UnsupportedError(
            f"unknown activation {activation!r}; choose from {', '.join(ACTIVATIONS)}"
        )

    model = to_model(
        checkpoint.weights,
        checkpoint.format,
        heads,
        activation,
        partial(_layout, layout, digits, operation, options),
    )
    model = with_stated_positions(model, checkpoint.format, stated, options)
    require_same_angles(model, checkpoint.sines)
    model = _with_stated_norm(model, stated, options)
    model = with_stated_scale(model, checkpoint.format, stated, options)
    if not flags.ids.are_ours:
        model = _with_our_ids(model, flags.ids)
    if flags.layout:
        require_signs_free(model.config.layout, flags.ids, "--sign-tokens PLUS MINUS")
    if is_shorthand(layout) and digits is None:
        model = _with_digits_that_work(model, layout, flags.ids)

    require_config_fits(model.config, stated, options)
    for name, mask in checkpoint.masks.items():
        if not _is_causal(mask, model.config.layout.length):
            raise UnsupportedError(
                f"{name} is not the causal mask, and in carrylens a position sees itself and "
                "every earlier one"
            )
    return model


def _stated_heads(checkpoint: Checkpoint, stated: StatedConfig) -> int | None:
    if stated.n_heads != UNSET:
        return stated.n_heads
    if stated.d_head == UNSET:
        return None
    width = attention_width(checkpoint.weights, checkpoint.format)
    if stated.d_head < 1 or width % stated.d_head != 0:
        raise InputError(f"d_head={stated.d_head} does not divide its attention's width of {width}")
    return width // stated.d_head


def _with_stated_norm(model: Model, stated: StatedConfig, options: Options) -> Model:
    kind = (stated.normalization_type or "").lower()
    if kind == "lnpre":  # a LayerNorm with no weights
        return completed(replace(model.config, layer_norm=True), model.weights)
    if kind == "ln" and not model.config.layer_norm:
        raise InputError(
            f"it has {options['normalization_type']}, but no weights for that. {FOLDED_NORMS}. "
            "If so, change the option to 'LNPre'"
        )
    if kind == "none" and model.config.layer_norm:
        raise InputError(f"it has {options['normalization_type']}, and yet LayerNorm weights")
    return model


def _is_causal(mask: Tensor, length: int) -> bool:
    """Tools write a mask with 1 and 0, or 0 and -inf, or as booleans: any two values will do."""
    square = mask[..., :length, :length].squeeze().cpu()
    like_the_first = square == square[0, 0]
    return like_the_first.equal(torch.ones_like(like_the_first).tril())


def _layout(
    text: str, digits: int | None, operation: str, options: Options, context: int | None
) -> Layout:
    """A name without `digits` stands for the longest sums that fit the context."""
    if is_shorthand(text) and digits is None:
        context = context or stated_context(options)
        if context is None:
            raise InputError("nothing tells how long its sums are; give --digits")
        layouts = possible_layouts(text, operation)
        most = stated_config(options).num_digit or MAX_DIGITS
        fitting = (each for each in layouts if each.length <= context and each.digits <= most)
        return next(fitting, layouts[-1])
    return parse_layout(text, digits, operation)


def _with_digits_that_work(model: Model, name: str, ids: TokenIds) -> Model:
    """A context may be longer than the question, so shorter sums get their chance."""
    layouts = [
        ids.ours(layout)
        for layout in possible_layouts(name, model.config.layout.operation)
        if layout.digits <= model.config.digits
    ]
    # A model that was trained on a narrow range shows its layout only on small numbers.
    for columns, layout in product((MAX_DIGITS, 1), layouts):
        if max(accuracies(model, layout, 100, columns)) > WORKS:
            return with_layout(model, layout)
    return model


def _with_our_ids(model: Model, ids: TokenIds) -> Model:
    config, weights = model.config, dict(model.weights)
    count = min(config.vocabulary, config.outputs)
    if ids.zero + 10 > count:
        raise InputError(f"the model has no ten tokens from {ids.zero} on")
    if ids.last >= count:
        raise InputError(f"the model cannot both read and write the sign token {ids.last}")
    for name, axis in (("embed.W_E", 0), ("unembed.W_U", 1), ("unembed.b_U", 0)):
        if name in weights:
            order = ids.order(weights[name].shape[axis])
            weights[name] = weights[name].index_select(axis, torch.tensor(order))
    return with_layout(Model(config, weights), ids.ours(config.layout))
