"""Show a submodule's activation to a `Tap` with our axes, and hand back what the tap returns."""

import copy
import math
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from carrylens.model.any_model import Tap
from carrylens.support.errors import InputError

INPUT = ":input"  # after a submodule's name: what goes into it, and not what comes out

Change = Callable[[Tensor], Tensor]


@dataclass(frozen=True)
class Hook:
    """Where a site is in a user's module, and how its activation is laid out there."""

    layer: int
    kind: str
    point: str  # a submodule's name, perhaps followed by INPUT
    axes: tuple[int, int] = (0, 1)  # those of the questions and of the positions
    heads: int | None = None  # None unless it is a site of heads

    def __str__(self) -> str:
        return f"the site {self.kind} at {self.point!r}"

    def ours(self, theirs: Tensor) -> Tensor:
        """A copy as `[question, position, unit, ...]`, safe from the module's work in place."""
        x = theirs.movedim(self.axes, (0, 1)).flatten(2).float().clone()
        return x if self.heads is None else torch.unflatten(x, 2, (self.heads, -1))

    def theirs(self, ours: Tensor, like: Tensor) -> Tensor:
        shape = like.movedim(self.axes, (0, 1)).shape
        return ours.reshape(shape).movedim((0, 1), self.axes).to(like).contiguous()


def tapping(hook: Hook, tap: Tap, length: int) -> Change:
    """The tap always sees `length` positions, even when the module was given fewer tokens."""

    def change(theirs: Tensor) -> Tensor:
        seen = hook.ours(theirs)
        padded = _padded(seen, hook.kind, length)
        new = tap(hook.layer, hook.kind, padded)
        if new is padded:
            return theirs
        return hook.theirs(new[tuple(slice(size) for size in seen.shape)], theirs)

    return change


def _padded(x: Tensor, kind: str, length: int) -> Tensor:
    missing = length - x.shape[1]
    if missing == 0:
        return x
    x = F.pad(x, (0, 0) * (x.ndim - 2) + (0, missing))
    if kind in ("scores", "pattern"):
        return F.pad(x, (0, missing), value=-math.inf if kind == "scores" else 0)
    return x


@contextmanager
def hooked(module: nn.Module, changes: Mapping[Hook, Change]) -> Iterator[None]:
    handles = []
    try:
        for hook, change in changes.items():
            submodule = module.get_submodule(hook.point.removesuffix(INPUT))
            if hook.point.endswith(INPUT):
                handles.append(submodule.register_forward_pre_hook(_on_input(hook, change)))
            elif is_inside_attention(hook, submodule):
                after = _before_output_matrix(hook, change)
                handles.append(submodule.register_forward_hook(after, with_kwargs=True))
            else:
                handles.append(submodule.register_forward_hook(_on_output(hook, change)))
        yield
    finally:
        for handle in handles:
            handle.remove()


def _on_input(hook: Hook, change: Change) -> Callable[..., Any]:
    def before(submodule: nn.Module, arguments: tuple[Any, ...]) -> tuple[Any, ...]:
        old = _first_tensor(hook, arguments)
        new = change(old)
        if new is not old and hook.kind.startswith("resid"):
            # In `x + mlp(norm(x))`, the stream also goes around the submodule.
            new = old.copy_(new)
        return (new, *arguments[1:])

    return before


def _on_output(hook: Hook, change: Change) -> Callable[..., Any]:
    def after(submodule: nn.Module, arguments: tuple[Any, ...], output: Any) -> Any:
        old = _first_tensor(hook, output)
        new = change(old)
        if new is old:
            return output
        return new if isinstance(output, Tensor) else (new, *output[1:])

    return after


def is_inside_attention(hook: Hook, submodule: nn.Module) -> bool:
    """PyTorch's own attention applies its output matrix in the same step, so no hook can see z."""
    is_output = not hook.point.endswith(INPUT)
    return hook.kind == "z" and is_output and isinstance(submodule, nn.MultiheadAttention)


def _before_output_matrix(hook: Hook, change: Change) -> Callable[..., Any]:
    def after(
        attention: nn.MultiheadAttention,
        arguments: tuple[Any, ...],
        keywords: dict[str, Any],
        output: Any,
    ) -> Any:
        side_by_side = _without_output_matrix(attention).forward(*arguments, **keywords)
        z = torch.unflatten(_first_tensor(hook, side_by_side), -1, (attention.num_heads, -1))
        new = change(z)
        if new is z:
            return output
        new = F.linear(new.flatten(-2), attention.out_proj.weight, attention.out_proj.bias)
        return new if isinstance(output, Tensor) else (new, *output[1:])

    return after


def _without_output_matrix(attention: nn.MultiheadAttention) -> nn.MultiheadAttention:
    """A copy that shares every other weight, and so returns what the heads gathered."""
    width, like = attention.embed_dim, attention.out_proj.weight
    identity = nn.Linear(width, width, device="meta")  # draws no random numbers
    identity.weight = nn.Parameter(torch.eye(width).to(like), requires_grad=False)
    identity.bias = nn.Parameter(torch.zeros(width).to(like), requires_grad=False)
    bare = copy.copy(attention)
    vars(bare)["out_proj"] = identity  # assigning it would also change the original's submodules
    return bare


def _first_tensor(hook: Hook, held: Any) -> Tensor:
    first = held[0] if isinstance(held, tuple | list) and held else held
    if not isinstance(first, Tensor) or not first.is_floating_point():
        raise InputError(f"{hook} holds no tensor of floating-point numbers; name another")
    return first
