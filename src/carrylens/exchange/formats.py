"""Each tool's names and axes for the weights, and the way from there to ours.

A format is a table: for each of our weights, its name there, and how its axes are arranged.
"""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace

import torch
from torch import Tensor

from carrylens.errors import InputError
from carrylens.model.config import ModelConfig, weight_shapes
from carrylens.model.layout import Layout
from carrylens.model.transformer import Model


@dataclass(frozen=True)
class Format:
    name: str
    activation: str  # the usual one; weights cannot reveal it
    # By our name: theirs, and its axes. `#` is a layer's number; `he` is `h` and `e` joined.
    weights: Mapping[str, tuple[str, str]]
    # Patterns over our names. The weights that match one are all there, or all absent.
    optional: tuple[str, ...]


def _table(*rows: str) -> dict[str, tuple[str, str]]:
    """Rows of "our name, their name: axes", where `{a|b}` makes a row for each choice."""
    table = {}
    for row in rows:
        choices = [group.split("|") for group in re.findall(r"\{(.*?)\}", row)] or [[""]]
        for chosen in zip(*choices, strict=True):
            names, axes = re.sub(r"\{.*?\}", "{}", row).format(*chosen).split(": ")
            table[names.split(", ")[0]] = (names.split(", ")[-1], axes)
    return table


# Axes: t token, p position, d d_model, h head, e d_head, m neuron, o output.
_OURS = _table(
    "embed.W_E: t d",
    "pos_embed.W_pos: p d",
    "blocks.#.attn.W_{Q|K|V}: h d e",
    "blocks.#.attn.b_{Q|K|V}: h e",
    "blocks.#.attn.W_O: h e d",
    "blocks.#.attn.b_O: d",
    "blocks.#.mlp.{W_in|b_in|W_out|b_out}: {d m|m|m d|d}",
    "{blocks.#.ln1|blocks.#.ln2|ln_final}.w: d",
    "{blocks.#.ln1|blocks.#.ln2|ln_final}.b: d",
    "unembed.{W_U|b_U}: {d o|o}",
)
_NORMS, _ADDED_BIASES = r"ln\w+\.[wb]$", r"b_[QKVOU]$"

HOOKED = Format("TransformerLens 2 and 3", "relu", _OURS, (_NORMS, _ADDED_BIASES))
NANDA = Format(
    "Nanda's format",
    "relu",
    _table(
        "embed.W_E: d t",
        "pos_embed.W_pos: p d",
        "blocks.#.attn.W_{Q|K|V}: h e d",
        "blocks.#.attn.W_O: d he",
        "blocks.#.mlp.{W_in|b_in|W_out|b_out}: {m d|m|d m|d}",
        "unembed.W_U: d o",
    ),
    (),
)
BRIDGE = Format(
    "TransformerLens 4",
    "relu",
    _table(
        "embed.W_E, embed.weight: t d",
        "pos_embed.W_pos, pos_embed.weight: p d",
        "blocks.#.attn.W_{Q|K|V|O}, blocks.#.attn.{q|k|v|o}.weight: {he d|he d|he d|d he}",
        "blocks.#.attn.b_{Q|K|V|O}, blocks.#.attn.{q|k|v|o}.bias: {he|he|he|d}",
        "blocks.#.mlp.W_{in|out}, blocks.#.mlp.{in|out}.weight: {m d|d m}",
        "blocks.#.mlp.b_{in|out}, blocks.#.mlp.{in|out}.bias: {m|d}",
        "blocks.#.ln{1|2}.w, blocks.#.ln{1|2}.weight: d",
        "blocks.#.ln{1|2}.b, blocks.#.ln{1|2}.bias: d",
        "ln_final.{w|b}, ln_final.{weight|bias}: d",
        "unembed.{W_U|b_U}, unembed.{weight|bias}: {o d|o}",
    ),
    (_NORMS,),
)
NANOGPT = Format(
    "nanoGPT",
    "gelu",
    _table(
        "embed.W_E, transformer.wte.weight: t d",
        "pos_embed.W_pos, transformer.wpe.weight: p d",
        # One matrix holds all three; `3` is the axis that tells them apart.
        "blocks.#.attn.W_{Q|K|V}, transformer.h.#.attn.c_attn.weight: 3he d",
        "blocks.#.attn.b_{Q|K|V}, transformer.h.#.attn.c_attn.bias: 3he",
        "blocks.#.attn.{W|b}_O, transformer.h.#.attn.c_proj.{weight|bias}: {d he|d}",
        "blocks.#.mlp.W_{in|out}, transformer.h.#.mlp.c_{fc|proj}.weight: {m d|d m}",
        "blocks.#.mlp.b_{in|out}, transformer.h.#.mlp.c_{fc|proj}.bias: {m|d}",
        "blocks.#.ln{1|2}.w, transformer.h.#.ln_{1|2}.weight: d",
        "blocks.#.ln{1|2}.b, transformer.h.#.ln_{1|2}.bias: d",
        "ln_final.{w|b}, transformer.ln_f.{weight|bias}: d",
        "unembed.{W_U|b_U}, lm_head.{weight|bias}: {o d|o}",
    ),
    (r"ln\w+\.w$", r"ln\w+\.b$", r"b_([QKVO]|in|out)$", r"b_U$"),
)


def find_format(theirs: Mapping[str, Tensor]) -> Format:
    def score(format: Format) -> tuple[int, bool]:
        names = {name.replace("#", "0"): axes for name, axes in format.weights.values()}
        # Nanda's names are TransformerLens's, but his W_O has two axes and theirs three.
        shared = names.keys() & theirs
        fits = all(theirs[n].ndim == len(names[n].split()) for n in shared if "W_O" in n)
        return len(shared) * fits, format is NANDA

    formats = (HOOKED, BRIDGE, NANOGPT, NANDA)
    best = max(formats, key=score)
    if not score(best)[0]:
        raise InputError(
            f"its weights ({', '.join(list(theirs)[:3])}, ...) are named as in none of "
            f"{', '.join(format.name for format in formats)}"
        )
    return best


def to_model(
    theirs: Mapping[str, Tensor],
    format: Format,
    heads: int | None,
    activation: str,
    layout_for: Callable[[int], Layout],
) -> Model:
    """`layout_for` is given the length of the model's context."""
    numbers = {int(n) for name in theirs for n in re.findall(r"\.([0-9]{1,4})\.", name)}
    layers = range(max(len(numbers), 1))
    table = {
        ours.replace("#", str(layer)): (name.replace("#", str(layer)), axes.split(), _OURS[ours][1])
        for layer in layers
        for ours, (name, axes) in format.weights.items()
    }
    for pattern in format.optional:
        group = [ours for ours in table if re.search(pattern, ours)]
        if not any(table[ours][0] in theirs for ours in group):
            table = {ours: row for ours, row in table.items() if ours not in group}
    axes_of = {name: axes for name, axes, _ in table.values()}
    if missing := [name for name in axes_of if name not in theirs]:
        raise InputError(f"it lacks the weight '{missing[0]}' of {format.name}")
    if extra := sorted(theirs.keys() - axes_of):
        raise InputError(f"{format.name} has no weight called {', '.join(extra[:3])}")

    size = _sizes(theirs, axes_of, heads)
    found = {}
    for ours, (name, axes, our_axes) in table.items():
        letters = "".join(axes)
        weight = theirs[name].reshape([size[letter] for letter in letters])
        if letters[0] == "3":
            weight, letters = weight["QKV".index(ours[-1])], letters[1:]
        found[ours] = weight.permute([letters.index(a) for a in our_axes.split()]).contiguous()

    def nonzero(pattern: str) -> bool:
        return any(weight.any() for name, weight in found.items() if re.search(pattern, name))

    config = ModelConfig(
        layout_for(size["p"]),
        len(layers),
        heads=size["h"],
        d_model=size["d"],
        d_head=size["e"],
        d_mlp=size["m"],
        vocabulary=size["t"],
        outputs=size["o"],
        context=size["p"],
        activation=activation,
        layer_norm="ln_final.w" in found,
        attention_bias=nonzero("b_[QKVO]$"),
        output_bias=nonzero("b_U$"),
    )
    return completed(config, found)


def completed(config: ModelConfig, weights: Mapping[str, Tensor]) -> Model:
    """With the weights that the config calls for. One that is absent changes nothing."""
    return Model(
        config,
        {
            name: weights.get(name, torch.full(shape, float(name.endswith(".w"))))
            for name, shape in weight_shapes(config).items()
        },
    )


def with_all_biases(model: Model) -> Model:
    """TransformerLens always has them."""
    return completed(replace(model.config, attention_bias=True, output_bias=True), model.weights)


def _sizes(
    theirs: Mapping[str, Tensor], axes_of: Mapping[str, list[str]], heads: int | None
) -> dict[str, int]:
    """The length of each axis, which every weight must agree on."""
    size = {"3": 3}
    # Vectors first: they cannot have been stored the wrong way round.
    for name, axes in sorted(axes_of.items(), key=lambda item: len(item[1]) > 1):
        if theirs[name].ndim != len(axes) or not theirs[name].numel():
            raise InputError(f"{name} has the impossible shape {list(theirs[name].shape)}")
        size = dict(zip(axes, theirs[name].shape, strict=True)) | size
    if "h" not in size:
        if heads is None:
            raise InputError("its weights do not reveal how many heads it has; give --heads")
        if heads < 1 or size["he"] % heads:
            raise InputError(f"{heads} heads do not divide its attention's width of {size['he']}")
        size |= {"h": heads, "e": size["he"] // heads}
    if heads not in (None, size["h"]):
        raise InputError(f"it has {size['h']} heads, not {heads}")
    size |= {"he": size["h"] * size["e"], "3he": 3 * size["h"] * size["e"]}
    for name, axes in axes_of.items():
        if list(theirs[name].shape) != (expected := [size[axis] for axis in axes]):
            raise InputError(
                f"{name} has shape {list(theirs[name].shape)}, where the other weights call for "
                f"{expected}"
            )
    return size
