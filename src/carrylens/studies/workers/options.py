"""How a study's work is spread. None of this has a say in what the study is."""

from contextlib import AbstractContextManager
from dataclasses import dataclass
from numbers import Integral

import loky

from carrylens.studies.workers.cluster import cluster_workers
from carrylens.studies.workers.jobs import Workers
from carrylens.studies.workers.local import local_workers
from carrylens.support.errors import InputError, require_count
from carrylens.training.machine import MAX_AT_ONCE, choose_device

GPU_STACK = 16


@dataclass(frozen=True)
class WorkerOptions:
    jobs: int | None = None
    scheduler: str | None = None
    device: str = "cpu"
    stack: int | None = None


def open_workers(options: WorkerOptions, runs: int) -> AbstractContextManager[Workers]:
    for name, count in (("jobs", options.jobs), ("stack", options.stack)):
        if count is not None and not (isinstance(count, Integral) and count >= 1):
            raise InputError(f"{name} must be at least 1, and a whole number, not {count!r}")
    if options.scheduler is None:
        choose_device(options.device)
        at_once = min(options.jobs or loky.cpu_count(), runs)  # more would have nothing to do
        require_count("jobs", at_once, MAX_AT_ONCE)
        return local_workers(at_once)
    if options.jobs is not None:
        raise InputError("with a scheduler, its workers set how many runs go at once: drop jobs")
    return cluster_workers(options.scheduler)


def stack_size(options: WorkerOptions) -> int:
    """One tiny model leaves a GPU idle. A cluster's GPUs cannot be seen from here, so name them."""
    device = (
        str(options.device).lower() if options.scheduler else choose_device(options.device).type
    )
    return options.stack or (GPU_STACK if device.startswith("cuda") else 1)
