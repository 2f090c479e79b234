"""Read one of another tool's checkpoint files, and whatever is stored with it."""

import json
import re
import warnings
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError, safe_open
from torch import Tensor

from carrylens.errors import InputError, InputWarning
from carrylens.model.config import MAX_PARAMETERS
from carrylens.model.transformer import LAYER_NORM_EPS
from carrylens.runs.files import require_file
from carrylens.runs.torch_files import MAX_BYTES, load_torch

SUFFIXES = (".pth", ".pt", ".safetensors", ".ckpt", ".bin")
MAX_SIDECAR_BYTES = 2**26

_WRAPPERS = ("model", "state_dict", "model_state_dict", "model_state", "net", "weights")
_PREFIXES = re.compile(r"^((module|model|_orig_mod)\.)+")
_BUFFERS = (".mask", ".IGNORE", ".attn.bias")  # causal masks, which carry nothing
# By each tool's name for what the weights cannot reveal: our name for it, and its type.
_SETTINGS: dict[str, tuple[str, type]] = {
    "layout": ("layout", str),
    "n_heads": ("heads", int),
    "n_head": ("heads", int),
    "act_fn": ("activation", str),
    "n_digits": ("digits", int),
    "normalization_type": ("norm", str),
}
# TransformerLens's options that leave no trace in the weights, as our model has them.
_FIXED = {"attention_dir": "causal", "use_attn_scale": True, "parallel_attn_mlp": False}
_FIXED |= {"positional_embedding_type": "standard", "eps": LAYER_NORM_EPS}


@dataclass(frozen=True, eq=False)
class Checkpoint:
    weights: dict[str, Tensor]
    stated: dict[str, Any] = field(default_factory=dict)  # by our names in `_SETTINGS`
    losses: list[float] = field(default_factory=list)  # at each training step


def read_checkpoint(path: Path) -> Checkpoint:
    saved = _load_safetensors(path) if path.suffix.lower() == ".safetensors" else load_torch(path)
    outer = saved if isinstance(saved, Mapping) else {}
    inner = next((outer[key] for key in _WRAPPERS if isinstance(outer.get(key), Mapping)), outer)
    if not any(isinstance(value, Tensor) for value in inner.values()):
        raise InputError(
            f"{path} holds no model weights, bare or under {', '.join(_WRAPPERS)}. "
            "For loss curves, use `carrylens phases`."
        )
    if "checkpoints" in outer:
        _warn(f"only the final model in {path} is read; save its checkpoints as files in a folder")
    sidecar = _sidecar(path)
    stated: dict[str, Any] = {"layout": "quanta-maths"} if "Config" in sidecar else {}
    try:
        # What is in the file itself comes last, and so overrides what lies beside it.
        for config in (
            sidecar,
            sidecar.get("Config"),
            outer.get("config"),
            outer.get("model_args"),
        ):
            stated |= stated_in(config) if isinstance(config, Mapping) else {}
        weights = clean_weights(inner, path.stat().st_size)
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
    return Checkpoint(
        weights, stated, _losses(path, outer.get("train_losses", sidecar.get("TrainingLoss")))
    )


def stated_in(config: Mapping[str, Any]) -> dict[str, Any]:
    # Only a TransformerLens config has act_fn; in any other, eps may be the optimiser's.
    for name, ours in _FIXED.items() if "act_fn" in config else ():
        if config.get(name, ours) != ours:
            raise InputError(
                f"its config has {name}={config[name]!r}, and carrylens only has {ours!r}"
            )
    found: dict[str, Any] = {}
    for name, (setting, kind) in _SETTINGS.items():
        try:
            found |= {setting: kind(config[name])} if config.get(name) else {}
        except (TypeError, ValueError):
            raise InputError(f"its config gives {name} as {config[name]!r}") from None
    return found


def _losses(path: Path, stored: Any) -> list[float]:
    """The weights are worth having without them."""
    try:
        return [] if stored is None else [float(loss) for loss in stored[:]]
    except (TypeError, ValueError, KeyError, IndexError, RuntimeError):
        _warn(f"the training losses stored with {path} are no list of numbers, and are left out")
        return []


def _warn(message: str) -> None:
    warnings.warn(message, InputWarning, stacklevel=2)


def sidecar_names(path: Path) -> list[str]:
    """The JSON files that may describe it: ours, quanta_maths's by either name, or a plain one."""
    return [f"{path.stem}.json", f"{path.stem}_train.json", "training_loss.json", "config.json"]


def clean_weights(saved: Mapping[Any, Any], file_bytes: float = float("inf")) -> dict[str, Tensor]:
    """Finite float32 weights on the CPU, without buffers or wrappers' prefixes."""
    named = {_PREFIXES.sub("", str(name)): value for name, value in saved.items()}
    named = {name: value for name, value in named.items() if not name.endswith(_BUFFERS)}
    for name, value in named.items():
        if not isinstance(value, Tensor) or not value.is_floating_point():
            raise InputError(f"{name} is not a floating-point tensor")
        if value.is_meta or value.layout != torch.strided:
            raise InputError(f"{name} is sparse or has no data; save a dense tensor")
        # A tensor can be a huge view of a tiny storage, which a small file then blows up into.
        if value.numel() * value.element_size() > file_bytes:
            raise InputError(f"{name} claims more numbers than the file holds")
    if (count := sum(value.numel() for value in named.values())) > MAX_PARAMETERS:
        raise InputError(f"the model has {count:,} weights; the limit is {MAX_PARAMETERS:,}")
    weights = {name: value.detach().to("cpu", torch.float32) for name, value in named.items()}
    for name, weight in weights.items():
        if not weight.isfinite().all():
            raise InputError(f"{name} holds NaN or infinite values")
    return weights


def _load_safetensors(path: Path) -> dict[str, Tensor]:
    require_file(path, MAX_BYTES)
    try:
        with safe_open(path, "pt") as file:
            tensors = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
            notes = file.metadata() or {}
    except SafetensorError as error:
        raise InputError(f"{path} is truncated, damaged or not safetensors: {error}") from error
    # Of two tied weights one is stored, and a note gives the other's name.
    return {name: tensors[kept] for name, kept in notes.items() if kept in tensors} | tensors


def _sidecar(path: Path) -> dict[str, Any]:
    for name in sidecar_names(path):
        if (beside := path.with_name(name)).is_file():
            require_file(beside, MAX_SIDECAR_BYTES)
            try:
                document = json.loads(beside.read_bytes())
            except ValueError as error:
                raise InputError(f"{beside} is truncated or not JSON: {error}") from error
            return document if isinstance(document, dict) else {}
    return {}
