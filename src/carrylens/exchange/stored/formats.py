"""Each tool's names and axes for the weights, and the way from there to ours.

A format is a table: for each of our weights, its name there and its axes as einops writes them.
Axes: t token, p position, d d_model, h head, e d_head, m neuron, o output. `#` is a layer's number.
"""

import math
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any

import torch
from einops import rearrange
from torch import Tensor

from carrylens.model.config import ModelConfig, weight_shapes
from carrylens.model.layout import Layout
from carrylens.model.transformer import Model
from carrylens.support.errors import InputError


class UnsupportedError(InputError):
    """The model may well be sound, but `import` cannot read it. `wrap` can run it."""


@dataclass(frozen=True, eq=False)
class Format:
    name: str
    activation: str  # the usual one; weights cannot reveal it
    weights: Mapping[str, tuple[str, str]]  # by our name: their name and their axes
    # Patterns over our names. The weights that match one are all there, or all absent.
    optional: tuple[str, ...] = ()

    @property
    def reveals_heads(self) -> bool:
        _, axes = self.weights["blocks.#.attn.W_Q"]
        return "h" in _split_axes(axes)


_OUR_AXES = {
    "embed.W_E": "t d",
    "pos_embed.W_pos": "p d",
    **{f"blocks.#.attn.W_{x}": "h d e" for x in "QKV"},
    **{f"blocks.#.attn.b_{x}": "h e" for x in "QKV"},
    "blocks.#.attn.W_O": "h e d",
    "blocks.#.attn.b_O": "d",
    "blocks.#.mlp.W_in": "d m",
    "blocks.#.mlp.b_in": "m",
    "blocks.#.mlp.W_out": "m d",
    "blocks.#.mlp.b_out": "d",
    **{f"{norm}.w": "d" for norm in ("blocks.#.ln1", "blocks.#.ln2", "ln_final")},
    **{f"{norm}.b": "d" for norm in ("blocks.#.ln1", "blocks.#.ln2", "ln_final")},
    "unembed.W_U": "d o",
    "unembed.b_U": "o",
}
_NORMS = r"ln\w+\.[wb]$"
_MLP = r"\.(mlp|ln2)\."  # an attention-only model has neither
POSITIONS = "pos_embed.W_pos"

HOOKED = Format(
    "TransformerLens 1 to 3",
    "relu",
    {name: (name, axes) for name, axes in _OUR_AXES.items()},
    optional=(_NORMS, r"b_[QKVOU]$"),
)
NANDA = Format(
    "Nanda's format",
    "relu",
    {
        "embed.W_E": ("embed.W_E", "d t"),
        "pos_embed.W_pos": ("pos_embed.W_pos", "p d"),
        **{f"blocks.#.attn.W_{x}": (f"blocks.#.attn.W_{x}", "h e d") for x in "QKV"},
        "blocks.#.attn.W_O": ("blocks.#.attn.W_O", "d (h e)"),
        "blocks.#.mlp.W_in": ("blocks.#.mlp.W_in", "m d"),
        "blocks.#.mlp.b_in": ("blocks.#.mlp.b_in", "m"),
        "blocks.#.mlp.W_out": ("blocks.#.mlp.W_out", "d m"),
        "blocks.#.mlp.b_out": ("blocks.#.mlp.b_out", "d"),
        "unembed.W_U": ("unembed.W_U", "d o"),
    },
)
BRIDGE = Format(
    "TransformerLens 4",
    "relu",
    {
        "embed.W_E": ("embed.weight", "t d"),
        "pos_embed.W_pos": ("pos_embed.weight", "p d"),
        **{f"blocks.#.attn.W_{x}": (f"blocks.#.attn.{x.lower()}.weight", "(h e) d") for x in "QKV"},
        **{f"blocks.#.attn.b_{x}": (f"blocks.#.attn.{x.lower()}.bias", "(h e)") for x in "QKV"},
        "blocks.#.attn.W_O": ("blocks.#.attn.o.weight", "d (h e)"),
        "blocks.#.attn.b_O": ("blocks.#.attn.o.bias", "d"),
        "blocks.#.mlp.W_in": ("blocks.#.mlp.in.weight", "m d"),
        "blocks.#.mlp.b_in": ("blocks.#.mlp.in.bias", "m"),
        "blocks.#.mlp.W_out": ("blocks.#.mlp.out.weight", "d m"),
        "blocks.#.mlp.b_out": ("blocks.#.mlp.out.bias", "d"),
        **{f"blocks.#.ln{n}.w": (f"blocks.#.ln{n}.weight", "d") for n in "12"},
        **{f"blocks.#.ln{n}.b": (f"blocks.#.ln{n}.bias", "d") for n in "12"},
        "ln_final.w": ("ln_final.weight", "d"),
        "ln_final.b": ("ln_final.bias", "d"),
        "unembed.W_U": ("unembed.weight", "o d"),
        "unembed.b_U": ("unembed.bias", "o"),
    },
    optional=(_NORMS,),
)
_BLOCK = "transformer.h.#"
NANOGPT = Format(
    "nanoGPT",
    "gelu",
    {
        "embed.W_E": ("transformer.wte.weight", "t d"),
        "pos_embed.W_pos": ("transformer.wpe.weight", "p d"),
        # One matrix holds queries, keys and values; the axis `qkv` tells them apart.
        **{f"blocks.#.attn.W_{x}": (f"{_BLOCK}.attn.c_attn.weight", "(qkv h e) d") for x in "QKV"},
        **{f"blocks.#.attn.b_{x}": (f"{_BLOCK}.attn.c_attn.bias", "(qkv h e)") for x in "QKV"},
        "blocks.#.attn.W_O": (f"{_BLOCK}.attn.c_proj.weight", "d (h e)"),
        "blocks.#.attn.b_O": (f"{_BLOCK}.attn.c_proj.bias", "d"),
        "blocks.#.mlp.W_in": (f"{_BLOCK}.mlp.c_fc.weight", "m d"),
        "blocks.#.mlp.b_in": (f"{_BLOCK}.mlp.c_fc.bias", "m"),
        "blocks.#.mlp.W_out": (f"{_BLOCK}.mlp.c_proj.weight", "d m"),
        "blocks.#.mlp.b_out": (f"{_BLOCK}.mlp.c_proj.bias", "d"),
        **{f"blocks.#.ln{n}.w": (f"{_BLOCK}.ln_{n}.weight", "d") for n in "12"},
        **{f"blocks.#.ln{n}.b": (f"{_BLOCK}.ln_{n}.bias", "d") for n in "12"},
        "ln_final.w": ("transformer.ln_f.weight", "d"),
        "ln_final.b": ("transformer.ln_f.bias", "d"),
        "unembed.W_U": ("lm_head.weight", "o d"),
        "unembed.b_U": ("lm_head.bias", "o"),
    },
    optional=(r"ln\w+\.w$", r"ln\w+\.b$", r"b_([QKVO]|in|out)$", r"b_U$"),
)
GPT2 = Format(
    "Hugging Face's GPT-2",
    "gelu_tanh",
    {
        **NANOGPT.weights,
        # Its blocks hold nanoGPT's matrices the other way round.
        **{f"blocks.#.attn.W_{x}": (f"{_BLOCK}.attn.c_attn.weight", "d (qkv h e)") for x in "QKV"},
        "blocks.#.attn.W_O": (f"{_BLOCK}.attn.c_proj.weight", "(h e) d"),
        "blocks.#.mlp.W_in": (f"{_BLOCK}.mlp.c_fc.weight", "d m"),
        "blocks.#.mlp.W_out": (f"{_BLOCK}.mlp.c_proj.weight", "m d"),
    },
    optional=(r"b_U$",),
)
_PARTS = {"Q": "query", "K": "key", "V": "value"}
EARLY_MINGPT = Format(  # since 2022, minGPT has nanoGPT's names
    "minGPT of 2020",
    "gelu",
    {
        "embed.W_E": ("tok_emb.weight", "t d"),
        "pos_embed.W_pos": ("pos_emb", "1 p d"),
        **{f"blocks.#.attn.W_{x}": (f"blocks.#.attn.{_PARTS[x]}.weight", "(h e) d") for x in "QKV"},
        **{f"blocks.#.attn.b_{x}": (f"blocks.#.attn.{_PARTS[x]}.bias", "(h e)") for x in "QKV"},
        "blocks.#.attn.W_O": ("blocks.#.attn.proj.weight", "d (h e)"),
        "blocks.#.attn.b_O": ("blocks.#.attn.proj.bias", "d"),
        "blocks.#.mlp.W_in": ("blocks.#.mlp.0.weight", "m d"),
        "blocks.#.mlp.b_in": ("blocks.#.mlp.0.bias", "m"),
        "blocks.#.mlp.W_out": ("blocks.#.mlp.2.weight", "d m"),
        "blocks.#.mlp.b_out": ("blocks.#.mlp.2.bias", "d"),
        **{f"blocks.#.ln{n}.w": (f"blocks.#.ln{n}.weight", "d") for n in "12"},
        **{f"blocks.#.ln{n}.b": (f"blocks.#.ln{n}.bias", "d") for n in "12"},
        "ln_final.w": ("ln_f.weight", "d"),
        "ln_final.b": ("ln_f.bias", "d"),
        "unembed.W_U": ("head.weight", "o d"),
    },
)
FORMATS = (HOOKED, BRIDGE, NANOGPT, GPT2, EARLY_MINGPT, NANDA)
_LAYER = re.compile(r"\.([0-9]{1,4})\.")  # the first number in a name


@dataclass(frozen=True)
class _Source:
    """Where one of our weights is in their state dict."""

    name: str
    axes: str
    our_axes: str


def find_format(theirs: Mapping[str, Any]) -> Format:
    """The format that most of the names belong to. A few shared names are a coincidence."""
    names = [_LAYER.sub(".#.", name, count=1) for name in theirs]

    def count_known(format: Format) -> int:
        known = {name for name, _ in format.weights.values()}
        return sum(name in known for name in names)

    best = max((HOOKED, BRIDGE, NANOGPT, EARLY_MINGPT), key=count_known)
    if count_known(best) <= len(names) / 2:
        raise UnsupportedError(
            f"its weights ({', '.join(list(theirs)[:3])}, ...) are named as in none of the formats "
            f"that carrylens reads: {', '.join(format.name for format in FORMATS)}"
        )
    if best is NANOGPT:
        # The matrix of queries, keys and values is three times as long on one axis.
        shape = list(getattr(theirs.get("transformer.h.0.attn.c_attn.weight"), "shape", ()))
        return GPT2 if len(shape) == 2 and shape[1] == 3 * shape[0] else NANOGPT
    if best is not HOOKED:
        return best
    # Nanda's names are among TransformerLens's, but his W_O has two axes and theirs three.
    if "blocks.0.attn.W_O" in theirs:
        is_nandas = getattr(theirs["blocks.0.attn.W_O"], "ndim", None) == 2
    else:
        is_nandas = count_known(NANDA) == count_known(HOOKED)
    return NANDA if is_nandas else HOOKED


def require_names(theirs: Mapping[str, Any], format: Format, is_rotary: bool) -> None:
    expected = [source.name for source in _sources(theirs, format).values()]
    positions = format.weights[POSITIONS][0]
    if is_rotary and positions in theirs:
        raise UnsupportedError(f"its config says that it is rotary, and yet it has '{positions}'")
    if not is_rotary and positions not in theirs:
        raise UnsupportedError(
            f"it lacks the weight '{positions}' of {format.name}. If its positions are rotary, put "
            '{"positional_embedding_type": "rotary"} in a config.json beside it'
        )
    missing = [name for name in expected if name not in theirs]
    if missing:
        raise UnsupportedError(f"it lacks the weight '{missing[0]}' of {format.name}")
    extra = sorted(theirs.keys() - expected)
    if extra:
        raise UnsupportedError(f"{format.name} has no weight called {', '.join(extra[:3])}")


def attention_width(theirs: Mapping[str, Tensor], format: Format) -> int:
    """The number of heads times d_head, which even a format that hides both reveals."""
    sizes = _stored_sizes(theirs, _sources(theirs, format))
    return sizes["(h e)"] if "(h e)" in sizes else sizes["h"] * sizes["e"]


def to_model(
    theirs: Mapping[str, Tensor],
    format: Format,
    heads: int | None,
    activation: str,
    layout_for: Callable[[int | None], Layout],
) -> Model:
    """`layout_for` is given the length of the model's context, if the weights reveal it."""
    sources = _sources(theirs, format)
    sizes = _with_heads(_stored_sizes(theirs, sources), heads)
    weights = {}
    for our_name, source in sources.items():
        weight = theirs[source.name]
        _require_shape(weight, source, sizes)
        lengths = {axis: sizes[axis] for axis in re.findall(r"[a-z]+", source.axes)}
        if "qkv" in lengths:
            all_three = rearrange(weight, f"{source.axes} -> qkv {source.our_axes}", **lengths)
            weight = all_three["QKV".index(our_name[-1])]
        else:
            weight = rearrange(weight, f"{source.axes} -> {source.our_axes}", **lengths)
        weights[our_name] = weight.contiguous()

    def any_nonzero(pattern: str) -> bool:
        return any(weight.any() for name, weight in weights.items() if re.search(pattern, name))

    layout = layout_for(sizes.get("p"))
    config = ModelConfig(
        layout,
        _count_layers(theirs),
        heads=sizes["h"],
        d_model=sizes["d"],
        d_head=sizes["e"],
        d_mlp=sizes.get("m", 0),
        vocabulary=sizes["t"],
        outputs=sizes["o"],
        context=sizes.get("p", len(layout.slots)),
        activation=activation,
        layer_norm="ln_final.w" in weights or "ln_final.b" in weights,
        attention_bias=any_nonzero("b_[QKVO]$"),
        output_bias=any_nonzero("b_U$"),
    )
    return completed(config, weights)


def completed(config: ModelConfig, weights: Mapping[str, Tensor]) -> Model:
    """With the weights that the config calls for. One that is absent changes nothing."""
    filled = {}
    for name, shape in weight_shapes(config).items():
        if name in weights:
            filled[name] = weights[name]
        elif name.endswith(".w"):  # a LayerNorm's scale
            filled[name] = torch.ones(shape)
        else:
            filled[name] = torch.zeros(shape)
    return Model(config, filled)


def with_all_biases(model: Model) -> Model:
    """TransformerLens always has them."""
    return completed(replace(model.config, attention_bias=True, output_bias=True), model.weights)


def _count_layers(theirs: Mapping[str, Any]) -> int:
    numbers = {int(number) for name in theirs for number in _LAYER.findall(name)[:1]}
    return max(len(numbers), 1)


def _sources(theirs: Mapping[str, Any], format: Format) -> dict[str, _Source]:
    """The format's table for every layer, less the optional groups that this model lacks."""
    sources = {}
    for layer in map(str, range(_count_layers(theirs))):
        for our_name, (name, axes) in format.weights.items():
            source = _Source(name.replace("#", layer), axes, _OUR_AXES[our_name])
            sources[our_name.replace("#", layer)] = source
    for pattern in (POSITIONS, _MLP, *format.optional):
        group = [our_name for our_name in sources if re.search(pattern, our_name)]
        if not any(sources[our_name].name in theirs for our_name in group):
            for our_name in group:
                del sources[our_name]
    return sources


def _split_axes(axes: str) -> list[str]:
    """One item for each axis of the tensor: "d (h e)" gives "d" and "(h e)"."""
    return re.findall(r"\(.*?\)|\w+", axes)


def _stored_sizes(theirs: Mapping[str, Tensor], sources: Mapping[str, _Source]) -> dict[str, int]:
    """The length of each axis, in the first weight that has it."""
    sizes = {"1": 1}
    # Vectors first: they cannot have been stored the wrong way round.
    for source in sorted(sources.values(), key=lambda source: theirs[source.name].ndim > 1):
        weight, axes = theirs[source.name], _split_axes(source.axes)
        if weight.ndim != len(axes) or weight.numel() == 0:
            raise InputError(f"{source.name} has the impossible shape {list(weight.shape)}")
        for axis, length in zip(axes, weight.shape, strict=True):
            sizes.setdefault(axis, length)
    return sizes


def _with_heads(sizes: Mapping[str, int], heads: int | None) -> dict[str, int]:
    """Add the lengths of the axes that a format stores joined to others."""
    if "h" in sizes:
        if heads not in (None, sizes["h"]):
            raise InputError(f"it has {sizes['h']} heads, not {heads}")
        return dict(sizes)
    width = sizes["(h e)"]
    if heads is None:
        raise InputError("its weights do not reveal how many heads it has; give --heads")
    if heads < 1 or width % heads != 0:
        raise InputError(f"{heads} heads do not divide its attention's width of {width}")
    return {**sizes, "qkv": 3, "h": heads, "e": width // heads}


def _require_shape(weight: Tensor, source: _Source, sizes: Mapping[str, int]) -> None:
    expected = [
        math.prod(sizes[part] for part in axis.strip("()").split())
        for axis in _split_axes(source.axes)
    ]
    if list(weight.shape) != expected:
        raise InputError(
            f"{source.name} has shape {list(weight.shape)}, where the other weights call for "
            f"{expected}"
        )
