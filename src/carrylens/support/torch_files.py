"""The only place that opens a pickle, and it lets nothing but tensors and plain data through."""

import pickle
import re
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy._core.multiarray import _reconstruct, scalar
from torch.torch_version import TorchVersion

from carrylens.support.errors import InputError
from carrylens.support.files import require_file

MAX_BYTES = 2**30
SAFE_TORCH = "2.10"  # before it, a file can run code despite `weights_only` (CVE-2026-24747)

# What a pickled NumPy array of numbers needs, under the module names of NumPy 1 and 2.
_NUMPY_NUMBERS: list[Any] = [
    np.ndarray,
    np.dtype,
    *{type(np.dtype(code)) for code in "efdilq"},
    *[
        (function, f"numpy.{core}.multiarray.{function.__name__}")
        for function in (_reconstruct, scalar)
        for core in ("core", "_core")
    ],
]


def load_torch(path: Path) -> object:
    """Read a file written by `torch.save` onto the CPU, without running any code from it."""
    require_file(path, MAX_BYTES)
    # pip lets another package install an older PyTorch over ours, with only a warning.
    if TorchVersion(torch.__version__) < SAFE_TORCH:
        raise InputError(
            f"{path} was not opened: with PyTorch {torch.__version__}, a crafted file could run "
            f"code (CVE-2026-24747). Upgrade with: pip install 'torch>={SAFE_TORCH}'"
        )
    try:
        with torch.serialization.safe_globals(_NUMPY_NUMBERS):
            return torch.load(path, map_location="cpu", weights_only=True)
    except Exception as error:  # a damaged archive raises almost anything
        named = re.search(r"GLOBAL (\S+)", str(error))
        if isinstance(error, pickle.UnpicklingError) and named:
            raise InputError(
                f"{path} holds a pickled Python object ({named[1]}), and loading it could run "
                "code. If you trust the file, keep only its weights:\n"
                f"  saved = torch.load({str(path)!r}, map_location='cpu', weights_only=False)\n"
                "  torch.save(saved['model'], 'weights.pth')\n"
                "Use your own key in place of 'model', or saved.state_dict() for a whole module."
            ) from None
        raise InputError(f"{path} is truncated, damaged or not a PyTorch file") from error
