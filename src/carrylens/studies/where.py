"""How a study's work is spread. None of this has a say in what the study is."""

from contextlib import AbstractContextManager
from dataclasses import dataclass

import loky

from carrylens.errors import InputError
from carrylens.studies.cluster import cluster_workers
from carrylens.studies.jobs import Workers
from carrylens.studies.local import local_workers
from carrylens.training.machine import choose_device

GPU_STACK = 16


@dataclass(frozen=True)
class Where:
    jobs: int | None = None
    scheduler: str | None = None
    device: str = "cpu"
    stack: int | None = None


def open_workers(where: Where, runs: int) -> AbstractContextManager[Workers]:
    for name, count in (("jobs", where.jobs), ("stack", where.stack)):
        if count is not None and count < 1:
            raise InputError(f"{name} must be at least 1, not {count}")
    if where.scheduler is None:
        choose_device(where.device)
        return local_workers(min(where.jobs or loky.cpu_count(), runs))
    if where.jobs is not None:
        raise InputError("with a scheduler, its workers set how many runs go at once: drop jobs")
    return cluster_workers(where.scheduler)


def stack_size(where: Where) -> int:
    """One tiny model leaves a GPU idle. A cluster's GPUs cannot be seen from here, so name them."""
    device = where.device.lower() if where.scheduler else choose_device(where.device).type
    return where.stack or (GPU_STACK if device.startswith("cuda") else 1)
