"""Is a site that is named for heads really inside them?

An attention's input and output have the same shape as its z, and would split into slices that only
look like heads. So one pass is watched, operation by operation. The heads lie between two weight
matrices: q, k, v and scores reach an attention with no matrix in between, and pattern and z come
from one with none in between.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

from carrylens.model.wrapped.calling import call_module
from carrylens.model.wrapped.hooks import INPUT, Hook, hooked
from carrylens.support.errors import InputError

# PyTorch's products, and which of their tensors are multiplied. The others are biases.
_PRODUCTS = {
    **dict.fromkeys(["matmul", "rmatmul", "mm", "bmm", "tensordot", "inner"], slice(2)),
    **dict.fromkeys(["linear", "conv1d"], slice(2)),
    **dict.fromkeys(["addmm", "baddbmm"], slice(1, 3)),
    "einsum": slice(None),
}
_SUMS = ("add", "radd", "iadd")
# These take no values from their second tensor.
_CASTS = ("to", "type_as", "view_as", "expand_as", "reshape_as")
_SITE = "site"  # the mark of what follows from the site


@dataclass(frozen=True, eq=False)
class _Attention:
    """The mark of what follows from one step of an attention."""

    rows: int | None = None  # of its pattern, if it forms one: one per question, position and head


Marks = frozenset[_Attention | str]


def require_real_heads(
    module: nn.Module, hook: Hook, tokens: Tensor, sizes: Mapping[str, int]
) -> None:
    watcher, heads = _Watcher(), sizes["heads"]
    with hooked(module, {hook: watcher.at_site}), watcher:
        call_module(module, watcher.marked(tokens, frozenset()))
    if hook.kind in ("pattern", "z"):
        if not watcher.before_site:
            raise InputError(
                f"{hook} does not come straight from an attention. It lies after the output matrix "
                "or outside the attention, so its slices are not heads. z is what goes into that "
                f"matrix, as in 'h.*.attn.c_proj{INPUT}', or else name an nn.MultiheadAttention"
            )
        patterns = [step.rows for step in watcher.before_site if step.rows]
        own, rest = divmod(sum(patterns), tokens.numel())
        is_countable = len(patterns) not in (0, 2) and rest == 0  # some heads subtract two patterns
        if is_countable and own != heads:
            raise InputError(f"the attention before {hook} has {own} heads, not {heads}")
    elif not watcher.is_site_used:
        raise InputError(
            f"{hook} does not go straight into an attention. It lies before the heads' matrices or "
            "after the output matrix, so its slices are not heads"
        )
    elif watcher.is_site_split:
        raise InputError(f"{hook} holds more than one of q, k and v, so its slices are not heads")
    elif hook.kind != "scores" and watcher.widths and sizes["d_head"] not in watcher.widths:
        raise InputError(
            f"{hook} does not go into its attention as {heads} heads of {sizes['d_head']} numbers. "
            "Check heads. Keys and values that several heads share cannot be a site"
        )


class _Watcher(TorchFunctionMode):
    """Passes marks on from tensor to tensor. A product with a weight matrix wipes them off."""

    def __init__(self) -> None:
        super().__init__()
        # By id, every tensor that is no weight. Holding it keeps its id from being used again.
        self._activations: dict[int, tuple[Tensor, Marks]] = {}
        self.before_site: list[_Attention] = []
        self._site_size = 0
        self.is_site_used = False  # by an attention
        self.is_site_split = False  # into several of that attention's inputs
        self.widths: set[int] = set()  # the last two axes of each such input; one is a head's

    def marked(self, tensor: Tensor, marks: Marks) -> Tensor:
        self._activations[id(tensor)] = (tensor, marks)
        return tensor

    def at_site(self, activation: Tensor) -> Tensor:
        marks, self._site_size = self._marks([activation]), activation.numel()
        self.before_site = [m for each in marks for m in each if isinstance(m, _Attention)]
        return self.marked(activation.clone(), frozenset([_SITE]))

    def __torch_function__(
        self,
        func: Callable[..., Any],
        types: Any,
        args: Sequence[Any] = (),
        kwargs: Mapping[str, Any] | None = None,
    ) -> Any:
        result = func(*args, **(kwargs or {}))
        name = getattr(func, "__name__", "").strip("_")
        inputs = list(_tensors([args, list((kwargs or {}).values())]))
        outputs = inputs[:1] if name == "setitem" else list(_tensors(result))
        marks = self._marks_after(name, inputs, outputs[0]) if outputs else None
        if marks is not None:
            for output in outputs:
                self.marked(output, marks)
        return result

    def _marks(self, tensors: Sequence[Tensor]) -> list[Marks]:
        """Of those that are activations."""
        return [self._activations[id(x)][1] for x in tensors if id(x) in self._activations]

    def _marks_after(self, name: str, inputs: list[Tensor], output: Tensor) -> Marks | None:
        """None if the output, like its inputs, is a weight or a constant."""
        if name in ("softmax", "scaled_dot_product_attention"):
            self._note_uses(name, inputs)
            return frozenset([_Attention(rows=output.shape[:-1].numel())])
        marks = self._marks(inputs[:1] if name in _CASTS else inputs)
        if not marks:
            return None
        together = frozenset().union(*marks)
        factors = inputs[_PRODUCTS[name]] if name in _PRODUCTS else []
        if name == "multi_head_attention_forward" or len(self._marks(factors)) < len(factors):
            return frozenset()
        if len(factors) > 1:  # queries by keys, or a pattern by values
            self._note_uses(name, factors)
            return together | {_Attention()}
        if name in _SUMS and not all(marks):  # added to the residual stream
            return together & {_SITE}
        return together

    def _note_uses(self, name: str, inputs: list[Tensor]) -> None:
        used = [x for x in inputs if any(_SITE in marks for marks in self._marks([x]))]
        self.is_site_used |= bool(used)
        self.is_site_split |= len(used) > 1 and used[0].numel() < self._site_size
        if name != "softmax":
            self.widths.update(size for x in used for size in x.shape[-2:])


def _tensors(held: Any) -> Iterator[Tensor]:
    if isinstance(held, Tensor):
        yield held
    elif isinstance(held, tuple | list):
        for each in held:
            yield from _tensors(each)
