"""From the `sites` that a user gives `wrap` to a submodule for each layer and kind."""

import difflib
import re
from collections.abc import Mapping, Sequence
from typing import Any

from torch import nn

from carrylens.model.transformer import KINDS
from carrylens.model.wrapped.hooks import INPUT, Hook
from carrylens.support.errors import InputError

Point = nn.Module | str
Sites = Mapping[str, Point | Sequence[Point]]

_EXAMPLE = '{"mlp.post": "blocks.*.mlp.act"}'


def named_hooks(module: nn.Module, sites: Sites) -> list[Hook]:
    """In the order in which a transformer computes them. Their axes are still to be found."""
    if not isinstance(sites, Mapping):
        raise InputError(f"sites must be a dict, such as {_EXAMPLE}")
    hooks = []
    for kind, given in sites.items():
        if kind not in KINDS:
            raise InputError(
                f"unknown site {kind!r}; choose from {', '.join(KINDS)}, as in {_EXAMPLE}"
            )
        if isinstance(given, list | tuple):  # one for each layer
            points = dict(enumerate(_point(module, each) for each in given))
        elif isinstance(given, str) and "*" in given:
            points = dict(enumerate(_matching(module, given)))
        else:
            point = _point(module, given)
            points = {_place_in_stack(module, point)[0]: point}
        hooks += [_hook(module, layer, kind, point) for layer, point in points.items()]
    return sorted(hooks, key=lambda hook: (hook.layer, KINDS.index(hook.kind)))


def count_layers(module: nn.Module, hooks: Sequence[Hook]) -> int:
    """Those without a site count too, so that no search takes a part of the model for the whole."""
    return max(max(hook.layer + 1, _place_in_stack(module, hook.point)[1]) for hook in hooks)


def _hook(module: nn.Module, layer: int, kind: str, point: str) -> Hook:
    """PyTorch's own attention never calls its `out_proj`, so it stands in for that one's input."""
    owner, _, last = point.rpartition(".")
    is_z_by_its_matrix = kind == "z" and last == f"out_proj{INPUT}"
    if is_z_by_its_matrix and isinstance(module.get_submodule(owner), nn.MultiheadAttention):
        point = owner
    return Hook(layer, kind, point)


def _point(module: nn.Module, given: Any) -> str:
    if isinstance(given, str):
        names = [name for name, _ in module.named_modules(remove_duplicate=False)]
        if given.removesuffix(INPUT) not in names:
            raise _no_such_submodule(given, names)
        return given
    for name, submodule in module.named_modules():
        if submodule is given:
            return str(name)
    raise InputError(
        f"a site is a submodule of the model or its name, and this {type(given).__name__} is not"
    )


def _matching(module: nn.Module, given: str) -> list[str]:
    """A `*` stands for a layer's number."""
    pattern = re.escape(given.removesuffix(INPUT)).replace(r"\*", "[0-9]+")
    names = [name for name, _ in module.named_modules(remove_duplicate=False)]
    found = [name for name in names if re.fullmatch(pattern, name)]
    if not found:
        raise _no_such_submodule(given, names)
    if given.count("*") > 1:
        raise InputError(f"{given!r} may have only one *, which stands for the layer")
    return [name + INPUT for name in found] if given.endswith(INPUT) else found


def _no_such_submodule(given: str, names: Sequence[str]) -> InputError:
    near = difflib.get_close_matches(given, names, n=3)
    hint = f"did you mean {', '.join(near)}?" if near else "print(model) shows those that it has"
    return InputError(f"the model has no submodule {given!r}; {hint}")


def _place_in_stack(module: nn.Module, point: str) -> tuple[int, int]:
    """Which of how many like blocks holds a submodule: (1, 3) for `blocks.1.mlp` of three."""
    parent = module
    for part in filter(None, point.removesuffix(INPUT).split(".")):
        child = parent.get_submodule(part)
        if part.isdigit():
            siblings = list(parent.children())
            alike = [sibling for sibling in siblings if type(sibling) is type(child)]
            # The two Linears in Sequential(Linear, ReLU, Linear) are alike, but are no layers.
            if list(child.children()) or alike == siblings:
                return alike.index(child), len(alike)
        parent = child
    return 0, 1
