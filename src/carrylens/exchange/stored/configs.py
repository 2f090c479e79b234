"""Find every config that is stored in a checkpoint or beside it, and merge them."""

import json
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
from torch import Tensor

from carrylens.exchange.stored.option_names import sounds_like_the_model
from carrylens.exchange.stored.options import UNSET, Option, is_model_option, standard_name
from carrylens.support.errors import InputError
from carrylens.support.files import require_file

MAX_SIDE_FILE_BYTES = 2**26
SHARED_CONFIGS = ("config.json", "cfg.json")  # these describe every checkpoint in their folder

# Keys that hold a config. Where two disagree, the earlier is believed.
_SECTIONS = (
    *("model_args", "model_config", "model_cfg", "model_kwargs", "config", "cfg", "Config"),
    *("hyper_parameters", "hparams", "args"),
)
_MAX_DEPTH = 4  # of sections within sections; a pickled dict can hold itself

# An export's scale is in its weights already, though its config does not say so.
_EXPORT_KEYS = {"layout", "d_vocab_out", "n_ctx", "act_fn", "normalization_type", "eps"}
_EXPORT_SCALE = {
    "attn_scale": UNSET,
    "use_attn_scale": True,
    "scale_attn_by_inverse_layer_idx": False,
}

_MINGPT_SHAPES = {  # layers, heads and d_model
    "gpt-nano": (3, 3, 48),
    "gpt-micro": (4, 4, 128),
    "gpt-mini": (6, 6, 192),
    "gopher-44m": (8, 16, 512),
}

Document = Mapping[Any, Any]


def side_file_names(path: Path) -> list[str]:
    """The JSON files that may describe a checkpoint: ours, quanta_maths's two, and plain ones."""
    return [f"{path.stem}.json", f"{path.stem}_train.json", "training_loss.json", *SHARED_CONFIGS]


def read_side_files(path: Path, folder: Path | None) -> dict[Path, Document]:
    """The most specific comes first. `folder` is the one being imported, if there is one."""
    candidates = [path.with_name(name) for name in side_file_names(path)]
    if folder is not None:
        candidates += [folder / name for name in SHARED_CONFIGS]
    return {file: _read_json(file) for file in dict.fromkeys(candidates) if file.is_file()}


def _read_json(file: Path) -> Document:
    require_file(file, MAX_SIDE_FILE_BYTES)
    try:
        document = json.loads(file.read_bytes())
    except (ValueError, RecursionError) as error:
        raise InputError(f"{file} is truncated or not JSON: {error}") from error
    if isinstance(document, dict):
        return document
    if file.name in SHARED_CONFIGS:
        raise InputError(f"{file} is no config: it must be a JSON object of names and values")
    return {}  # such as a list of losses


def options_in_checkpoint(saved: Document) -> list[Option]:
    """Beside its weights a checkpoint keeps all sorts of things, so only configs are read whole."""
    known = {
        key: value
        for key, value in saved.items()
        if is_model_option(str(key)) and not isinstance(value, Tensor | Mapping)
    }
    sections = {key: saved[key] for key in _SECTIONS if key in saved}
    return options_in(sections | known, "the file")


def options_in_side_file(file: Path, document: Document) -> list[Option]:
    if all(isinstance(document.get(key), Mapping) for key in ("system", "model", "trainer")):
        return _options_of_mingpt(document, file.name)
    options = options_in(document, file.name)
    if document.keys() >= _EXPORT_KEYS and document.keys().isdisjoint(_EXPORT_SCALE):
        options += options_in(_EXPORT_SCALE, file.name)
    if "Config" in document and "layout" not in document:
        options.append(Option("layout", "quanta-maths", file.name))
    is_config = file.name in SHARED_CONFIGS or any(
        is_model_option(option.name) or sounds_like_the_model(option.name)
        for option in options
        if not isinstance(option.value, list)  # a logged curve, such as weight_norm
    )
    return options if is_config else []  # notes or scores say nothing about the model


def _options_of_mingpt(document: Document, source: str) -> list[Option]:
    """It writes its config before it builds the model, and so gives the shape by a name alone."""
    implied: dict[str, object] = {"act_fn": "gelu_tanh"}
    if shape := _MINGPT_SHAPES.get(str(document["model"].get("model_type"))):
        implied |= zip(("n_layer", "n_head", "n_embd"), shape, strict=True)
    data = document.get("data")
    if isinstance(data, Mapping) and "ndigit" in data:  # its adder
        implied |= {"ndigit": data["ndigit"], "layout": "mingpt"}
    stated = options_in(document["model"], f"'model' of {source}")
    names = {standard_name(option.name) for option in stated}
    return stated + [o for o in options_in(implied, source) if standard_name(o.name) not in names]


def options_in(config: Document, source: str, depth: int = 0) -> list[Option]:
    """The options of one config, and of the sections within it."""
    options = []
    sections = set()
    for key in (*_SECTIONS, "model"):
        section = from_json_text(config.get(key))
        if isinstance(section, Mapping) and depth < _MAX_DEPTH:
            options += options_in(section, f"'{key}' of {source}", depth + 1)
        if isinstance(section, Mapping | str):  # a text is a config's name or path
            sections.add(key)

    has_optimiser = not config.keys().isdisjoint({"lr", "learning_rate", "betas"})
    is_lens_config = not config.keys().isdisjoint({"act_fn", "normalization_type"})
    for key, value in config.items():
        if key == "normalization_type" and value is None:
            value = "none"
        if key == "eps" and has_optimiser and not is_lens_config:  # Adam's, not LayerNorm's
            continue
        if value is not None and key not in sections:
            options.append(Option(str(key), _plain(value), source))
    return options


def from_json_text(value: Any) -> Any:
    """A value that was stored as JSON text, as safetensors requires; anything else as it is."""
    if not isinstance(value, str):
        return value
    try:
        return json.loads(value)
    except (ValueError, RecursionError):
        return value


def _plain(value: Any) -> Any:
    """Arrays do not compare with `==`, and no option that we act on is one."""
    if not isinstance(value, Tensor | np.ndarray | np.generic):
        return value
    if value.shape == () and not getattr(value, "is_meta", False):
        return value.item()
    return f"an array of shape {list(value.shape)}"


def merge_options(options: Iterable[Option]) -> tuple[dict[str, Option], list[str]]:
    """By standard name, the first statement of each; and a warning for each contradiction."""
    merged: dict[str, Option] = {}
    contradictions = []
    for option in options:
        first = merged.setdefault(standard_name(option.name), option)
        if is_model_option(option.name) and not _agree(first.value, option.value):
            contradictions.append(f"{option} is overruled by {first}")
    return merged, contradictions


def _agree(first: Any, second: Any) -> bool:
    if isinstance(first, int | float) and isinstance(second, int | float):
        return first == second
    return str(first).lower() == str(second).lower()  # "GeLU" is "gelu", and "4" is 4
