"""Apply a user's function to many models, in worker processes."""

import pickle
from collections.abc import Callable, Sequence
from concurrent.futures import BrokenExecutor, as_completed
from dataclasses import dataclass
from typing import Any

import loky
from numpy.random import default_rng
from torch import Tensor

from carrylens.model.any_model import AnyModel
from carrylens.model.config import own_shape
from carrylens.model.scrambling import scrambled
from carrylens.runs.run import Run
from carrylens.studies.workers.pool import worker_pool
from carrylens.support.errors import InputError, StudyError, require_count
from carrylens.support.progress import progress_bar
from carrylens.support.streams import Stream
from carrylens.training.data import random_model
from carrylens.training.machine import MAX_AT_ONCE, cpu_threads

ModelFunction = Callable[[AnyModel], Any]


@dataclass(frozen=True)
class Call:
    """One function, to be applied to one model."""

    function: ModelFunction
    run: Run
    step: int | None = None  # None is the last checkpoint
    untrained_seed: int | None = None  # if set: random weights of the run's shape, not its own

    def model(self) -> AnyModel:
        if self.untrained_seed is None:
            return self.run.model(self.step)
        if self.run.is_local:
            return scrambled(
                default_rng([self.untrained_seed, Stream.STARTING_WEIGHTS]), self.run.model()
            )
        return random_model(own_shape(self.run.config), self.untrained_seed)

    def __str__(self) -> str:
        if self.untrained_seed is not None:
            return f"an untrained model of the shape of {self.run.name}"
        return self.run.name if self.step is None else f"{self.run.name} at step {self.step}"


def make_calls(calls: Sequence[Call], jobs: int | None, progress: bool) -> list[Any]:
    """What each call returns. With one job they are made in this process, as suits a debugger."""
    if jobs is not None:
        require_count("jobs", jobs, MAX_AT_ONCE)
    for call in calls:
        if not callable(call.function):
            raise InputError(f"give a function of a model, not a {type(call.function).__name__}")
    at_once = min(jobs or loky.cpu_count(), len(calls))
    with progress_bar("measuring", len(calls), progress and len(calls) > 0) as update:
        if at_once > 1 and not any(call.run.is_local for call in calls):
            return _in_workers(calls, at_once, lambda done: update(done, ""))
        results = []
        for call in calls:
            results.append(_make(call))
            update(len(results), "")
        return results


def _in_workers(calls: Sequence[Call], count: int, on_done: Callable[[int], None]) -> list[Any]:
    # loky sends a function by its code if it must, so one from a notebook or a lambda will do.
    pool = worker_pool(count)
    try:
        futures = [pool.submit(_make, call) for call in calls]
        for done, future in enumerate(as_completed(futures), 1):
            future.result()  # the first failure ends the work
            on_done(done)
        return [future.result() for future in futures]
    except pickle.PicklingError as error:
        raise InputError(
            "the function uses something that cannot be sent to another process, such as an open "
            "file. Make that inside the function, or give jobs=1."
        ) from error
    except BrokenExecutor as error:
        raise StudyError(
            "a worker process failed: it was killed, perhaps for lack of memory, or could not load "
            "the function. jobs=1 runs it in this process."
        ) from error
    finally:
        pool.shutdown(kill_workers=True)


def _make(call: Call) -> Any:
    """One thread keeps results the same however the calls are spread."""
    try:
        with cpu_threads(1):
            return without_tensors(call.function(call.model()))
    except Exception as error:
        error.add_note(f"This happened while measuring {call}.")
        raise


def without_tensors(result: Any) -> Any:
    """A tensor may hold a graph of gradients, which can neither be sent nor go into a table."""
    if isinstance(result, dict):
        return {key: without_tensors(value) for key, value in result.items()}
    return result.numpy(force=True) if isinstance(result, Tensor) else result
