"""Turn a checkpoint saved by another tool into a model."""

from collections.abc import Mapping
from pathlib import Path

import torch
from torch import Tensor

from carrylens.errors import InputError
from carrylens.model.config import ModelConfig, weight_shapes
from carrylens.model.layout import Layout
from carrylens.model.transformer import Model
from carrylens.runs.torch_files import load_torch

_BUFFERS = (".mask", ".IGNORE")  # saved beside the weights, but they carry nothing


def read_model(path: Path, layout: str, heads: int | None, activation: str) -> Model:
    """Read Nanda's format. The shape comes from the weights; layout and activation cannot."""
    weights = _state_dict(path)
    try:
        model = _from_nanda(weights, layout, activation)
    except KeyError as error:
        raise InputError(f"{path} lacks the weight {error}, which Nanda's format has") from None
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
    if heads not in (None, model.config.heads):
        raise InputError(f"{path} has {model.config.heads} heads, not {heads}")
    return model


def _state_dict(path: Path) -> dict[str, Tensor]:
    saved = load_torch(path)
    if isinstance(saved, Mapping) and isinstance(saved.get("model"), Mapping):
        saved = saved["model"]
    if not isinstance(saved, Mapping) or not any(isinstance(v, Tensor) for v in saved.values()):
        raise InputError(f"{path} holds no model weights. For loss curves, use `carrylens phases`.")
    weights = {}
    for key, value in saved.items():
        name = str(key).replace("_orig_mod.", "").removeprefix("module.")
        if name.endswith(_BUFFERS):
            continue
        if not isinstance(value, Tensor) or not value.is_floating_point():
            raise InputError(f"{path}: {name} is not a floating-point tensor")
        if value.is_meta or value.layout != torch.strided:
            raise InputError(f"{path}: {name} is sparse or has no data; save a dense tensor")
        # A tensor can be a huge view of a tiny storage, which a small file then blows up into.
        if value.numel() * value.element_size() > path.stat().st_size:
            raise InputError(f"{path}: {name} claims more numbers than the file holds")
        weights[name] = value.detach().to(torch.float32)
        if not weights[name].isfinite().all():
            raise InputError(f"{path}: {name} holds NaN or infinite values")
    return weights


def _from_nanda(theirs: dict[str, Tensor], layout: str, activation: str) -> Model:
    def sizes(name: str, axes: int) -> tuple[int, ...]:
        if theirs[name].ndim != axes or not theirs[name].numel():
            raise InputError(f"{name} has the impossible shape {list(theirs[name].shape)}")
        return tuple(theirs[name].shape)

    d_model, vocabulary = sizes("embed.W_E", 2)
    heads, d_head, _ = sizes("blocks.0.attn.W_Q", 3)
    context = sizes("pos_embed.W_pos", 2)[0]
    config = ModelConfig(
        layout=Layout.parse(layout, context // 3 - 1),  # n digits fill 3n + 3 positions
        layers=sum(name.endswith("attn.W_Q") for name in theirs),
        heads=heads,
        d_model=d_model,
        d_head=d_head,
        d_mlp=sizes("blocks.0.mlp.b_in", 1)[0],
        vocabulary=vocabulary,
        outputs=sizes("unembed.W_U", 2)[1],
        context=context,
        activation=activation,
    )
    shapes = weight_shapes(config)
    if extra := sorted(theirs.keys() - shapes.keys()):
        raise InputError(f"Nanda's format has no weight called {', '.join(extra[:3])}")
    weights = {}
    for name, shape in shapes.items():
        # His matrices act from the left, ours from the right, and his W_O joins the heads.
        flipped = len(shape) > 1 and name not in ("pos_embed.W_pos", "unembed.W_U")
        ours = (heads * d_head, d_model) if name.endswith("W_O") else shape
        expected = (*ours[:-2], ours[-1], ours[-2]) if flipped else ours
        if theirs[name].shape != expected:
            raise InputError(
                f"{name} has shape {list(theirs[name].shape)}, where Nanda's format has "
                f"{list(expected)} for a model of this size"
            )
        weights[name] = (theirs[name].mT if flipped else theirs[name]).reshape(shape).contiguous()
    return Model(config, weights)
