"""Train and measure each run of a study, side by side in worker processes."""

import os
import signal
import threading
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import Executor, wait
from contextlib import contextmanager, suppress
from pathlib import Path

import loky

from carrylens.analysis.results import measure
from carrylens.errors import DivergedError, InputError
from carrylens.runs.run import load_run
from carrylens.studies.folder import Member, mark_done, run_path, save_table, stored_tables
from carrylens.training.loop import train_run
from carrylens.training.machine import cpu_threads

# Told how much is done, in runs. Training counts as most of a run, and measuring as the rest.
OnProgress = Callable[[float], None]
_TRAINING_SHARE = 0.7


def run_member(folder: Path, member: Member, given: Path | None, device: str) -> None:
    """Do what is left to do for one run. One thread each keeps results the same at any --jobs."""
    if given is None:
        assert member.recipe is not None and member.seed is not None
        with suppress(DivergedError):  # a seed that never learns is a result, and is counted
            train_run(member.recipe, member.seed, run_path(folder, member), member.group, device, 1)
    run = load_run(given or run_path(folder, member))
    with cpu_threads(1):
        for name, table in measure(run, stored_tables(folder, member).__contains__):
            save_table(folder, member, name, table)
    mark_done(folder, member, run.status)


def run_members(
    executor: Executor,
    folder: Path,
    members: Sequence[Member],
    given: Mapping[str, Path],
    device: str,
    on_progress: OnProgress,
) -> dict[str, BaseException]:
    """Returns what went wrong, by run. One failure does not stop the others."""
    jobs = {executor.submit(run_member, folder, m, given.get(m.name), device): m for m in members}
    pending = set(jobs)
    while pending:
        pending = wait(pending, timeout=1).not_done
        started = sum(_trained(folder, jobs[job]) for job in pending if job.running())
        on_progress(len(jobs) - len(pending) + _TRAINING_SHARE * started)
    return {member.name: error for job, member in jobs.items() if (error := job.exception())}


def _trained(folder: Path, member: Member) -> float:
    try:
        return load_run(run_path(folder, member)).step / member.recipe.steps if member.recipe else 0
    except InputError:  # not begun yet; or damaged, which its own job will report
        return 0


@contextmanager
def local_workers(count: int) -> Iterator[Executor]:
    """Processes that also start from a notebook or a script with no `__main__` guard."""
    single = dict.fromkeys(["OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"], "1")
    pool = loky.ProcessPoolExecutor(count, initializer=_serve, initargs=(os.getpid(),), env=single)
    try:
        yield pool
    finally:
        pool.shutdown(kill_workers=True)


def _serve(driver: int) -> None:
    """Leave Ctrl-C to the driver, and die with it: an orphan would keep its run locked."""

    def watch() -> None:
        while os.getppid() == driver:
            time.sleep(0.2)
        os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=watch, daemon=True).start()
