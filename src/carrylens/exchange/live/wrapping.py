"""Make a model of a user's module, once it is seen to behave as the analyses assume."""

import warnings
from dataclasses import replace

import torch
from torch import Tensor, nn

from carrylens.exchange.live.site_check import checked_hooks, is_close
from carrylens.exchange.live.site_names import Sites, count_layers, named_hooks
from carrylens.exchange.scoring import uniform_questions
from carrylens.exchange.their_layout import given_operation, parse_layout, require_signs_free
from carrylens.model.batch import teacher_forced
from carrylens.model.layout import NAMED_LAYOUTS, Layout, is_shorthand
from carrylens.model.offers import Offer
from carrylens.model.token_ids import TokenIds
from carrylens.model.wrapped.calling import call_module, embedding_of
from carrylens.model.wrapped.config import WrappedConfig
from carrylens.model.wrapped.models import WrappedModule
from carrylens.support.errors import InputError, InputWarning, require_count

QUESTIONS = 37  # an unusual number, so that their axis is known by its length
MAX_HEADS = 1024


@torch.no_grad()
def wrap_module(
    module: nn.Module,
    layout: str | None,
    digits: int | None,
    operation: str | None,
    sites: Sites | None,
    heads: int | None,
    ids: TokenIds,
) -> WrappedModule:
    module = getattr(module, "_orig_mod", module)  # code from torch.compile would skip our hooks
    theirs = _their_layout(layout or "standard", digits, given_operation(operation), ids)
    ours = ids.ours(theirs)
    require_signs_free(ours, ids, "sign_tokens=(plus, minus)")
    tokens = torch.tensor(ids.order(theirs.vocabulary))[_our_tokens(ours)]
    logits = call_module(module, tokens)
    outputs = logits.shape[-1]
    if outputs < ids.zero + 10:
        raise InputError(f"the module has {outputs} outputs, so no ten digits from {ids.zero} on")
    if outputs <= ids.last:
        raise InputError(f"the module has {outputs} outputs, so no sign token {ids.last}")
    if logits.isnan().any():
        raise InputError("the module's logits hold NaN")
    _require_steady(module, tokens, logits)
    _warn_of_probabilities(logits)

    embedding = embedding_of(module)
    vocabulary = max(outputs, theirs.vocabulary, 0 if embedding is None else len(embedding))
    config = WrappedConfig(ours, vocabulary, outputs, Offer.ANSWERS | Offer.LOGITS, "a module")
    hooks = named_hooks(module, {} if sites is None else sites)
    if heads is not None:
        require_count("heads", heads, MAX_HEADS)
    model = WrappedModule(config, module, ids, last_only=logits.shape[1] == 1)
    require_causal(model)
    if not hooks:
        return model
    changed = _with_other_digits(tokens, -1, ids.zero)
    hooks, sizes = checked_hooks(module, hooks, tokens, changed, heads)
    sizes["layers"] = count_layers(module, hooks)
    shown = tuple((hook.layer, hook.kind) for hook in hooks)
    config = replace(config, offers=config.offers | Offer.ACTIVATIONS, sites=shown, sizes=sizes)
    return replace(model, config=config, hooks=tuple(hooks))


@torch.no_grad()
def require_causal(model: WrappedModule) -> None:
    """Teacher forcing puts the answer among the tokens, where a model with no mask can copy it."""
    if model.last_only:  # it is never shown a later token
        return
    layout = model.config.layout
    first = min(layout.positions)
    tokens = model.their_tokens(_our_tokens(layout))
    changed = _with_other_digits(tokens, first + 1, model.ids.zero)
    if not is_close(*(call_module(model.module, each)[:, first] for each in (tokens, changed))):
        raise InputError(
            "the module's logits depend on later tokens, so it could read the answer that it is "
            "to predict. Give it a causal mask, or else wrap a function that calls it"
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


def _their_layout(text: str, digits: int | None, operation: str, ids: TokenIds) -> Layout:
    if not isinstance(text, str):
        raise InputError(f"layout is text, such as 'a 10 b 11 c', not a {type(text).__name__}")
    if not ids.are_ours and text.strip().lower().replace("_", "-") in NAMED_LAYOUTS:
        keyword = "zero_token" if ids.zero else "sign_tokens"
        raise InputError(f"with {keyword}, give layout as slots, with the model's token ids")
    if digits is None and is_shorthand(text):
        raise InputError("say how many digits each number has, as in digits=5")
    return parse_layout(text, digits, operation)


def _our_tokens(layout: Layout) -> Tensor:
    return teacher_forced(layout, uniform_questions(layout, QUESTIONS))[0]


def _with_other_digits(tokens: Tensor, start: int, zero_token: int) -> Tensor:
    """Every token from the position `start` on becomes a digit that it was not."""
    changed = tokens.clone()
    changed[:, start:] = (tokens[:, start:] - zero_token + 1) % 10 + zero_token
    return changed
