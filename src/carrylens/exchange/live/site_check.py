"""Run a user's module to see how each site is laid out, and whether it is fit to be one."""

import math
from collections.abc import Sequence
from dataclasses import replace

import torch
from torch import Tensor, nn

from carrylens.exchange.live.head_check import require_real_heads
from carrylens.model.transformer import HEAD_KINDS
from carrylens.model.wrapped.calling import call_module
from carrylens.model.wrapped.hooks import INPUT, Hook, hooked, is_inside_attention
from carrylens.support.errors import InputError

Sizes = dict[str, int]  # under `ModelConfig`'s names

_BY_POSITION_READ = ("scores", "pattern")


def checked_hooks(
    module: nn.Module, hooks: Sequence[Hook], tokens: Tensor, changed: Tensor, heads: int | None
) -> tuple[list[Hook], Sizes]:
    """The hooks with their axes, and the sizes that they reveal.

    `changed` are the same tokens, but for the last of each question.
    """
    found, shapes = [], []
    for hook in hooks:
        _require_within_reach(module, hook)
        before, after = (_activation(module, hook, each) for each in (tokens, changed))
        hook = replace(hook, axes=_axes(hook, before, after, *tokens.shape))
        _require_an_effect(module, hook, tokens)
        found.append(hook)
        shapes.append(tuple(before.movedim(hook.axes, (0, 1)).shape[2:]))

    sizes: Sizes = {} if heads is None else {"heads": heads}
    # Sites that have an axis of heads go first, as they tell how to split the others.
    for hook, shape in sorted(zip(found, shapes, strict=True), key=lambda pair: -len(pair[1])):
        for name, size in _sizes(hook, shape, tokens.shape[1], sizes.get("heads")).items():
            if sizes.setdefault(name, size) != size:
                raise InputError(
                    f"{hook} makes {name} {size}, where another site or argument makes it "
                    f"{sizes[name]}. Map only sites that agree"
                )
    for hook in found:
        if is_inside_attention(hook, module.get_submodule(hook.point.removesuffix(INPUT))):
            _require_plain_attention(module, hook, tokens)
        elif hook.kind in HEAD_KINDS:
            require_real_heads(module, hook, tokens, sizes)
    return [replace(h, heads=sizes["heads"]) if h.kind in HEAD_KINDS else h for h in found], sizes


def is_close(first: Tensor, second: Tensor) -> bool:
    """Whether they differ by no more than rounding."""
    first, second = (x.nan_to_num(0, 0, 0) for x in (first, second))
    usual = first.abs().where(first.abs() < 1e4, 0).max()  # a mask's huge numbers set no scale
    allowed = max(1e-4, 4 * torch.finfo(first.dtype).eps) * usual
    return bool(((first - second).abs() <= allowed).all())


def _require_within_reach(module: nn.Module, hook: Hook) -> None:
    name = hook.point.removesuffix(INPUT)
    if hook.kind not in HEAD_KINDS or is_inside_attention(hook, module.get_submodule(name)):
        return
    for owner in (name, name.removesuffix(".out_proj")):
        if isinstance(module.get_submodule(owner), nn.MultiheadAttention):
            raise InputError(
                f"{hook} is not inside the heads: an nn.MultiheadAttention goes from its input to "
                f"its output matrix in one step. Only z can be had there, at {owner!r}"
            )


def _require_plain_attention(module: nn.Module, hook: Hook, tokens: Tensor) -> None:
    """A subclass may do more after its output matrix, which an edit of z would then leave out."""
    with hooked(module, {hook: torch.clone}):
        rebuilt = call_module(module, tokens)
    if not is_close(rebuilt, call_module(module, tokens)):
        raise InputError(
            f"{hook} cannot be had, as that attention does more to its heads' output than to "
            "apply out_proj"
        )


def _activation(module: nn.Module, hook: Hook, tokens: Tensor) -> Tensor:
    seen = []

    def keep(activation: Tensor) -> Tensor:
        seen.append(activation.clone())
        return activation

    with hooked(module, {hook: keep}):
        call_module(module, tokens)
    if len(seen) != 1:
        raise InputError(
            f"{hook} runs {len(seen)} times in a forward pass, and a site must run once. Name "
            f"another submodule, or what goes into the next one, as in 'blocks.*.mlp.out{INPUT}'"
        )
    return seen[0]


def _axes(hook: Hook, before: Tensor, after: Tensor, count: int, length: int) -> tuple[int, int]:
    """Along the axis of positions, a change to the last token leaves all the others alone."""
    for axes in ((0, 1), (0, 2), (1, 0)):
        fits = before.ndim > max(*axes, 1) + 1
        if fits and [before.shape[axis] for axis in axes] == [count, length]:
            earlier = [x.narrow(axes[1], 0, length - 1) for x in (before, after)]
            if is_close(*earlier):
                return axes
    raise InputError(
        f"{hook} has shape {list(before.shape)} for {count} questions of {length} tokens. A site "
        "needs an axis for each of those, and one of units, and no position may depend on later "
        "tokens"
    )


def _require_an_effect(module: nn.Module, hook: Hook, tokens: Tensor) -> None:
    """Otherwise every ablation there would seem harmless. NaN passes even through weights of 0."""
    with hooked(module, {hook: lambda activation: torch.full_like(activation, math.nan)}):
        spoilt = call_module(module, tokens)
    if spoilt.equal(call_module(module, tokens)):
        raise InputError(f"changing {hook} does not change the logits; name another submodule")


def _sizes(hook: Hook, shape: tuple[int, ...], length: int, heads: int | None) -> Sizes:
    """`shape` has the axes that follow the questions and the positions."""
    if hook.kind not in HEAD_KINDS and len(shape) == 1:
        return {"d_mlp" if hook.kind.startswith("mlp") else "d_model": shape[0]}
    if hook.kind in _BY_POSITION_READ and shape[-1] == length:
        return {"heads": math.prod(shape[:-1])}
    if hook.kind not in HEAD_KINDS or hook.kind in _BY_POSITION_READ or len(shape) > 2:
        raise InputError(f"{hook} has shape {list(shape)} at a position, which no {hook.kind} has")
    if len(shape) == 2:
        return {"heads": shape[0], "d_head": shape[1]}
    if heads is None:
        raise InputError(f"{hook} has its heads side by side; say how many, as in heads=4")
    if shape[0] % heads:
        raise InputError(f"{heads} heads do not divide the {shape[0]} numbers of {hook}")
    return {"d_head": shape[0] // heads}
