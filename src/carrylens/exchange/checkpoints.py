"""Read one of another tool's checkpoint files, and whatever is stored with it."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError, safe_open
from torch import Tensor

from carrylens.errors import InputError
from carrylens.model.config import MAX_PARAMETERS
from carrylens.runs.files import require_file
from carrylens.runs.torch_files import MAX_BYTES, load_torch

SUFFIXES = (".pth", ".pt", ".safetensors")
MAX_SIDECAR_BYTES = 2**26

_WRAPPERS = ("model", "state_dict", "model_state_dict")
_BUFFERS = (".mask", ".IGNORE", ".attn.bias")  # causal masks, which carry nothing
# Our name for what the weights cannot reveal, by each tool's name for it.
_SETTINGS = {
    "layout": "layout",
    "n_heads": "heads",
    "n_head": "heads",
    "act_fn": "activation",
    "n_digits": "digits",
}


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
        raise InputError(f"{path} holds no model weights. For loss curves, use `carrylens phases`.")
    sidecar, stated = _sidecar(path), {}
    if "Config" in sidecar:
        stated["layout"] = "quanta-maths"
    for config in (outer.get("config"), outer.get("model_args"), sidecar, sidecar.get("Config")):
        stated |= stated_in(config) if isinstance(config, Mapping) else {}
    try:
        weights = clean_weights(inner, path.stat().st_size)
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
    losses: Any = sidecar.get("TrainingLoss", outer.get("train_losses", ()))
    try:
        return Checkpoint(weights, stated, [float(loss) for loss in losses])
    except (TypeError, ValueError):
        raise InputError(f"the training losses stored with {path} are not numbers") from None


def stated_in(config: Mapping[str, Any]) -> dict[str, Any]:
    found = {ours: config[name] for name, ours in _SETTINGS.items() if config.get(name)}
    for name, value in found.items():
        if not isinstance(value, int if name in ("heads", "digits") else str):
            raise InputError(f"the model's stored config gives {name} as {value!r}")
    return found


def clean_weights(saved: Mapping[Any, Any], file_bytes: float = float("inf")) -> dict[str, Tensor]:
    """Finite float32 weights on the CPU, without buffers or wrappers' prefixes."""
    named = {str(k).replace("_orig_mod.", "").removeprefix("module."): v for k, v in saved.items()}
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
    """The JSON file beside the weights: ours, or quanta_maths's under either of its names."""
    for name in (f"{path.stem}.json", f"{path.stem}_train.json", "training_loss.json"):
        if (beside := path.with_name(name)).is_file():
            require_file(beside, MAX_SIDECAR_BYTES)
            try:
                document = json.loads(beside.read_bytes())
            except ValueError as error:
                raise InputError(f"{beside} is truncated or not JSON: {error}") from error
            return document if isinstance(document, dict) else {}
    return {}
