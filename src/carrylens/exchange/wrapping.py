"""Make a model of a user's module or function, once it is seen to behave as the analyses assume."""

import warnings
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from numpy.random import default_rng
from torch import Tensor, nn

from carrylens.addition import samplers
from carrylens.errors import InputError, InputWarning, require_count
from carrylens.exchange.site_check import checked_hooks, is_close
from carrylens.exchange.site_names import Sites, count_layers, named_hooks
from carrylens.model.batch import teacher_forced
from carrylens.model.layout import (
    NAMED_LAYOUTS,
    Layout,
    is_shorthand,
    renumbered,
    require_signs_apart,
)
from carrylens.model.wrapped.calling import call_module, embedding_of
from carrylens.model.wrapped.config import WrappedConfig
from carrylens.model.wrapped.models import NO_DIGIT, WrappedFunction, WrappedModule
from carrylens.questions import Questions
from carrylens.streams import Stream

QUESTIONS = 37  # an unusual number, so that their axis is known by its length
MAX_HEADS = 1024


def wrap_function(add: Callable[[int, int], Any], digits: int | None) -> WrappedFunction:
    if digits is None:
        raise InputError("say how many digits each number has, as in digits=5")
    layout = Layout.parse("standard", digits)
    config = WrappedConfig(layout, layout.vocabulary, NO_DIGIT + 1, is_function=True)
    model, questions = WrappedFunction(config.as_config(), add), _questions(digits)
    if not np.array_equal(model.said(questions), model.said(questions)):
        raise InputError(
            "the function gives different answers to the same sum. Turn off dropout with "
            "model.eval(), and take the likeliest token instead of sampling"
        )
    return model


@torch.no_grad()
def wrap_module(
    module: nn.Module,
    layout: str | None,
    digits: int | None,
    sites: Sites | None = None,
    heads: int | None = None,
    zero_token: int = 0,
) -> WrappedModule:
    module = getattr(module, "_orig_mod", module)  # code from torch.compile would skip our hooks
    theirs = _their_layout(layout or "standard", digits, zero_token)
    ours = renumbered(theirs, zero_token)
    require_signs_apart(ours)
    tokens = _their_tokens(theirs, zero_token)
    logits = call_module(module, tokens)
    outputs = logits.shape[-1]
    if outputs < zero_token + 10:
        raise InputError(f"the module has {outputs} outputs, so no ten digits from {zero_token} on")
    if logits.isnan().any():
        raise InputError("the module's logits hold NaN")
    _require_steady(module, tokens, logits)
    _warn_of_probabilities(logits)

    embedding = embedding_of(module)
    vocabulary = max(outputs, theirs.vocabulary, 0 if embedding is None else len(embedding))
    config = WrappedConfig(ours, vocabulary, outputs)
    hooks = named_hooks(module, {} if sites is None else sites)
    if heads is not None:
        require_count("heads", heads, MAX_HEADS)
    model = WrappedModule(config.as_config(), module, zero_token, last_only=logits.shape[1] == 1)
    require_causal(model)
    if not hooks:
        return model
    changed = _with_other_digits(tokens, -1, zero_token)
    hooks, sizes = checked_hooks(module, hooks, tokens, changed, heads)
    sizes["layers"] = count_layers(module, hooks)
    config = replace(config, sites=tuple((hook.layer, hook.kind) for hook in hooks), sizes=sizes)
    return replace(model, config=config.as_config(), hooks=tuple(hooks))


@torch.no_grad()
def require_causal(model: WrappedModule) -> None:
    """Teacher forcing puts the answer among the tokens, where a model with no mask can copy it."""
    if model.last_only:  # it is never shown a later token
        return
    layout = model.config.layout
    first = min(layout.positions)
    tokens = model.their_tokens(teacher_forced(layout, _questions(layout.digits))[0])
    changed = _with_other_digits(tokens, first + 1, model.zero_token)
    if not is_close(*(call_module(model.module, each)[:, first] for each in (tokens, changed))):
        raise InputError(
            "the module's logits depend on later tokens, so it could read the answer that it is "
            "to predict. Give it a causal mask, or else wrap a function add(a, b) that calls it"
        )


def _require_steady(module: nn.Module, tokens: Tensor, logits: Tensor) -> None:
    if not is_close(logits, call_module(module, tokens.flip(0)).flip(0)):
        raise InputError(
            "the module gives different logits for the same question. Its dropout may ignore "
            "eval mode, or it may expect [position, question], where carrylens gives token ids "
            "as [question, position]"
        )


def _warn_of_probabilities(logits: Tensor) -> None:
    """No refusal, as its answers are still read rightly."""
    if logits.min() >= 0 and (logits.float().sum(-1) - 1).abs().max() < 0.02:  # bfloat16 rounds
        warnings.warn(
            "the module returns probabilities, which are taken for logits, so its losses and "
            "confidences will be wrong. Return what goes into its last softmax",
            InputWarning,
            stacklevel=4,
        )


def _their_layout(text: str, digits: int | None, zero_token: int) -> Layout:
    if not isinstance(text, str):
        raise InputError(f"layout is text, such as 'a 10 b 11 c', not a {type(text).__name__}")
    if not isinstance(zero_token, int) or zero_token < 0:
        raise InputError(f"zero_token is the token id of the digit 0, not {zero_token!r}")
    if zero_token and text.strip().lower().replace("_", "-") in NAMED_LAYOUTS:
        raise InputError("with zero_token, give layout as slots, with the model's token ids")
    if digits is None and is_shorthand(text):
        raise InputError("say how many digits each number has, as in digits=5")
    layout = Layout.parse(text, 1 if digits is None else digits)
    if digits not in (None, layout.digits):
        raise InputError(f"the layout has {layout.digits} digits, not {digits}")
    return layout


def _their_tokens(layout: Layout, zero_token: int) -> Tensor:
    tokens = teacher_forced(layout, _questions(layout.digits))[0]
    is_digit = torch.tensor([not slot.isdigit() for slot in layout.slots[: layout.length]])
    return tokens + zero_token * is_digit


def _with_other_digits(tokens: Tensor, start: int, zero_token: int) -> Tensor:
    """Every token from the position `start` on becomes a digit that it was not."""
    changed = tokens.clone()
    changed[:, start:] = (tokens[:, start:] - zero_token + 1) % 10 + zero_token
    return changed


def _questions(digits: int) -> Questions:
    return samplers.uniform(default_rng(Stream.LAYOUT_CHECK), QUESTIONS, digits)
