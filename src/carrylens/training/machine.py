"""Which device and how many threads the work runs on."""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager

import torch

from carrylens.support.errors import InputError, require_count

# Of threads, and of worker processes. Far more than there are cores can crash the process.
MAX_AT_ONCE = max(os.cpu_count() or 1, 256)


def choose_device(name: str) -> torch.device:
    """`auto` never picks Apple's MPS, which lacks the float64 that the loss needs."""
    name = str(name).lower()  # a `torch.device` will do too
    if name == "auto":
        name = "cuda" if torch.cuda.is_available() else "cpu"
    kind, _, index = name.partition(":")
    if not re.fullmatch(r"cpu|cuda(:(0|[1-9][0-9]*))?", name):
        raise InputError(f"unknown device {name!r}; choose from cpu, cuda, cuda:N and auto")
    if kind == "cuda" and int(index or 0) >= torch.cuda.device_count():
        raise InputError(f"no {name} device: PyTorch sees {torch.cuda.device_count()} GPUs")
    return torch.device(name)


def require_threads(threads: int | None) -> None:
    if threads is not None:
        require_count("threads", threads, MAX_AT_ONCE)


@contextmanager
def cpu_threads(count: int) -> Iterator[None]:
    """Use this many threads, and treat denormal numbers as 0: they are many times slower."""
    # Once it has freed a block this large, glibc's malloc keeps memory between steps instead of
    # handing it back and faulting it in again, which costs up to a third of a step.
    bytes(30 * 2**20)
    before = torch.get_num_threads()
    torch.set_num_threads(count)
    torch.set_flush_denormal(True)
    try:
        yield
    finally:
        torch.set_flush_denormal(False)
        torch.set_num_threads(before)
