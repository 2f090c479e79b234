"""Weights in a safetensors file."""

from pathlib import Path

import safetensors.torch
from safetensors import SafetensorError
from torch import Tensor

from carrylens.errors import InputError
from carrylens.runs.files import (
    write_atomic,
)


def write_tensors(path: Path, tensors: dict[str, Tensor]) -> None:
    write_atomic(path, tensor_bytes(tensors))


def tensor_bytes(tensors: dict[str, Tensor]) -> bytes:
    # Copies, since safetensors refuses tied weights.
    plain = {name: tensor.detach().cpu().contiguous().clone() for name, tensor in tensors.items()}
    return safetensors.torch.save(plain)


def read_tensors(path: Path) -> dict[str, Tensor]:
    try:
        return safetensors.torch.load(path.read_bytes())
    except FileNotFoundError:
        raise InputError(f"{path} is missing") from None
    except SafetensorError as error:
        raise InputError(f"{path} is truncated or damaged: {error}") from error
