"""Read one of another tool's checkpoint files, and whatever is stored with it."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import safetensors.torch
import torch
from safetensors import SafetensorError
from torch import Tensor

from carrylens.exchange.stored import configs
from carrylens.exchange.stored.formats import (
    GPT2,
    Format,
    UnsupportedError,
    find_format,
    require_names,
)
from carrylens.exchange.stored.options import Options, is_rotary, require_plain_transformer
from carrylens.exchange.stored.stated_operation import options_in_name
from carrylens.model.config import MAX_PARAMETERS
from carrylens.runs.tensors import metadata
from carrylens.support.errors import InputError
from carrylens.support.files import require_file
from carrylens.support.torch_files import MAX_BYTES, load_torch

SUFFIXES = (".pth", ".pt", ".safetensors", ".ckpt", ".bin")

_WRAPPERS = ("model", "state_dict", "model_state_dict", "model_state", "net", "weights")
_PREFIXES = re.compile(r"^((module|model|_orig_mod)\.)+")
# Attention masks, and the number that is written where they hide a score.
_MASK_NAMES = re.compile(r"(mask|tril|causal|IGNORE|masked_bias|attn\.bias)$")
_ANGLES = ("attn.rotary_sin", "attn.rotary_cos")  # TransformerLens 1 to 3 stores these
_GPT2_BODY = re.compile(r"^(?=(wte|wpe|h|ln_f)\.)")  # as `GPT2Model` names them, with no head


@dataclass(frozen=True, eq=False)
class Checkpoint:
    """Another tool's model as it was saved, under that tool's names."""

    format: Format
    weights: dict[str, Tensor]
    masks: dict[str, Tensor]  # each [..., position that reads, position that is read]
    options: Options
    losses: list[float] = field(default_factory=list)  # at each training step
    warnings: list[str] = field(default_factory=list)
    sines: dict[str, Tensor] = field(default_factory=dict)  # of its rotary angles, if it has them


def is_checkpoint_name(name: Path) -> bool:
    is_hidden = any(part.startswith(".") for part in name.parts)
    is_other_state = re.match(r"optim|scheduler|scaler|rng_state|training_args", name.name)
    return name.suffix.lower() in SUFFIXES and not is_hidden and not is_other_state


def read_checkpoint(path: Path, folder: Path | None = None) -> Checkpoint:
    """`folder` is the one being imported, whose config may lie a level above the file."""
    saved = _load(path)
    state = _state_dict(saved)
    if state is None:
        raise InputError(
            f"{path} holds no model weights, bare or under {', '.join(_WRAPPERS)}. "
            "For loss curves, use `carrylens phases`."
        )

    side_files = configs.read_side_files(path, folder)
    found = configs.options_in_checkpoint(saved) + options_in_name(path)
    for file, document in side_files.items():
        found += configs.options_in_side_file(file, document)
    options, warnings = configs.merge_options(found)
    try:
        checkpoint = split_state(state, options, path.stat().st_size)
    except InputError as error:
        raise type(error)(f"{path}: {error}") from None

    if "checkpoints" in saved:
        warnings.append(
            f"only the final model in {path} is read; save its checkpoints as files in a folder"
        )
    losses = _losses(saved, side_files)
    if losses is None:  # the weights are worth having without them
        warnings.append(
            f"the training losses stored with {path} are no list of numbers, and are left out"
        )
    return replace(checkpoint, losses=losses or [], warnings=warnings)


def loading_lines(address: str) -> list[str]:
    """Python that puts a checkpoint into its owner's class, as `model`."""
    path = Path(address)
    if path.is_dir() and (path / "config.json").is_file() and any(path.glob("*model.*")):
        load = f"model = transformers.AutoModelForCausalLM.from_pretrained({address!r})"
        return ["import transformers", load]
    made = "model = MyModel()  # your own class"
    if not path.is_file():
        return [made, 'model.load_state_dict(torch.load("one-checkpoint.pt", weights_only=True))']
    if path.suffix.lower() == ".safetensors":
        return [
            "import safetensors.torch",
            made,
            f"safetensors.torch.load_model(model, {address!r})",
        ]
    saved = _load(path)
    state = _state_dict(saved)
    key = next((f"[{key!r}]" for key in _WRAPPERS if saved.get(key) is state), "")
    load = f"torch.load({address!r}, map_location='cpu', weights_only=True){key}"
    return [made, f"model.load_state_dict({load})"]


def split_state(
    state: Mapping[Any, Any], options: Options, file_bytes: float = float("inf")
) -> Checkpoint:
    """A state dict's format, its weights as finite float32 on the CPU, and its attention masks."""
    named = {_PREFIXES.sub("", str(name)): value for name, value in state.items()}
    if "wte.weight" in named:
        named = {_GPT2_BODY.sub("transformer.", name): value for name, value in named.items()}
    masks = {name: value for name, value in named.items() if _is_mask(name, value)}
    angles = {name: value for name, value in named.items() if _is_angles(name, value)}
    stored = {name: value for name, value in named.items() if name not in masks | angles}
    # Names come before values: what an unknown tensor holds is not why it is refused.
    format = find_format(stored)
    if format is GPT2:
        stored = _with_tied_head(stored, options)
    try:
        require_names(stored, format, is_rotary(options))
    except UnsupportedError:
        require_plain_transformer(options)  # an option such as final_rms may be the cause
        raise
    for name, value in stored.items():
        if not isinstance(value, Tensor) or not value.is_floating_point():
            raise InputError(f"{name} is not a floating-point tensor")
        if not _is_dense(value):
            raise InputError(f"{name} is sparse or has no data; save a dense tensor")
        # A tensor can be a huge view of a tiny storage, which a small file then blows up into.
        if value.numel() * value.element_size() > file_bytes:
            raise InputError(f"{name} claims more numbers than the file holds")
    count = sum(value.numel() for value in stored.values())
    if count > MAX_PARAMETERS:
        raise InputError(f"the model has {count:,} weights; the limit is {MAX_PARAMETERS:,}")
    weights = {name: value.detach().to("cpu", torch.float32) for name, value in stored.items()}
    for name, weight in weights.items():
        if not weight.isfinite().all():
            raise InputError(f"{name} holds NaN or infinite values")
    masks = {name: mask for name, mask in masks.items() if mask.numel() > 1}
    sines = {name: value for name, value in angles.items() if name.endswith("sin")}
    return Checkpoint(format, weights, masks, options, sines=sines)


def _with_tied_head(stored: dict[str, Any], options: Options) -> dict[str, Any]:
    """Hugging Face leaves the head out of the file if it is the embedding, as it is by default."""
    tied = options.get("tie_word_embeddings")
    if (tied is None or tied.value) and "transformer.wte.weight" in stored:
        return {"lm_head.weight": stored["transformer.wte.weight"]} | stored
    return stored


def _is_angles(name: str, value: object) -> bool:
    is_matrix = isinstance(value, Tensor) and _is_dense(value) and value.ndim == 2
    return name.endswith(_ANGLES) and is_matrix


def _is_dense(tensor: Tensor) -> bool:
    return not tensor.is_meta and tensor.layout == torch.strided


def _is_mask(name: str, value: object) -> bool:
    if not (_MASK_NAMES.search(name) and isinstance(value, Tensor) and _is_dense(value)):
        return False
    is_one_square = (
        value.ndim >= 2 and value.numel() == value.shape[-1] ** 2 == value.shape[-2] ** 2
    )
    return is_one_square or value.numel() <= 1


def _load(path: Path) -> Mapping[Any, Any]:
    if path.suffix.lower() == ".safetensors":
        return _load_safetensors(path)
    saved = load_torch(path)
    return saved if isinstance(saved, Mapping) else {}


def _load_safetensors(path: Path) -> dict[str, Any]:
    """As a PyTorch file would hold it: the weights under "model", and the notes beside them."""
    require_file(path, MAX_BYTES)
    content = path.read_bytes()  # the library cannot open a name that is not UTF-8
    try:
        tensors, notes = safetensors.torch.load(content), metadata(content)
    except SafetensorError as error:
        raise InputError(f"{path} is truncated, damaged or not safetensors: {error}") from error
    # Of two tied weights one is stored, and a note gives the other's name.
    tied = {name: tensors[kept] for name, kept in notes.items() if kept in tensors}
    values = {name: configs.from_json_text(text) for name, text in notes.items()}
    return values | {"model": tied | tensors}


def _state_dict(saved: Mapping[Any, Any]) -> Mapping[Any, Any] | None:
    for candidate in [*(saved.get(key) for key in _WRAPPERS), saved]:
        if isinstance(candidate, Mapping) and any(
            isinstance(value, Tensor) for value in candidate.values()
        ):
            return candidate
    return None


def _losses(
    saved: Mapping[Any, Any], side_files: Mapping[Path, configs.Document]
) -> list[float] | None:
    """Nanda's or quanta_maths's training losses. None if what is stored is no list of numbers."""
    candidates = [saved.get("train_losses"), *(d.get("TrainingLoss") for d in side_files.values())]
    stored: Any = next((losses for losses in candidates if losses is not None), [])
    try:
        return [float(loss) for loss in stored[:]]  # the slice fails for a dict
    except (TypeError, ValueError, KeyError, IndexError, RuntimeError):
        return None
