"""Weights in a safetensors file, with a checksum in its metadata."""

import hashlib
import json
from collections.abc import Mapping
from pathlib import Path

import safetensors.torch
import torch
from safetensors import SafetensorError
from torch import Tensor

from carrylens.support.errors import DamagedError
from carrylens.support.files import read_stored, write_atomic

_CHECKSUM = "carrylens_sha256"


def write_tensors(path: Path, tensors: dict[str, Tensor]) -> None:
    plain = _plain(tensors)
    write_atomic(path, safetensors.torch.save(plain, {_CHECKSUM: checksum(plain)}))


def tensor_bytes(tensors: dict[str, Tensor]) -> bytes:
    """A file for other tools, which has no metadata."""
    return safetensors.torch.save(_plain(tensors))


def read_tensors(path: Path) -> dict[str, Tensor]:
    """A file with no checksum, from an earlier version or another tool, is taken as it is."""
    content = read_stored(path)
    try:
        tensors = safetensors.torch.load(content)
    except SafetensorError as error:
        raise DamagedError(f"{path} is truncated or damaged: {error}") from error
    stored = metadata(content).get(_CHECKSUM)
    if stored is not None and stored != checksum(tensors):
        raise DamagedError(f"{path} is damaged: its weights do not match their checksum")
    return tensors


def same_tensors(first: dict[str, Tensor], second: dict[str, Tensor]) -> bool:
    return checksum(first) == checksum(second)


def _plain(tensors: dict[str, Tensor]) -> dict[str, Tensor]:
    # Copies, since safetensors refuses tied weights.
    return {name: tensor.detach().cpu().contiguous().clone() for name, tensor in tensors.items()}


def checksum(tensors: Mapping[str, Tensor]) -> str:
    digest = hashlib.sha256()
    for name in sorted(tensors):
        tensor = tensors[name].detach().cpu().contiguous()
        digest.update(f"{name} {tensor.dtype} {list(tensor.shape)}".encode())
        digest.update(tensor.flatten().view(torch.uint8).numpy().data)
    return digest.hexdigest()


def metadata(content: bytes) -> dict[str, str]:
    """The file opens with the length of its JSON header, in 8 bytes."""
    length = int.from_bytes(content[:8], "little")
    return json.loads(content[8 : 8 + length]).get("__metadata__") or {}
