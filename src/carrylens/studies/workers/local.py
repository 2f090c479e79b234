"""Workers on this machine, which write straight into the study's folder."""

import threading
from collections.abc import Iterator
from concurrent.futures import BrokenExecutor, Executor, Future, ThreadPoolExecutor
from contextlib import contextmanager
from typing import Any

from carrylens.studies.workers.jobs import Failures, Job, do_job
from carrylens.studies.workers.pool import worker_pool
from carrylens.support.errors import StudyError


class LocalWorkers:
    """Each lane is a thread with a process of its own, so that a crash costs one job only."""

    def __init__(self, count: int) -> None:
        self.lanes = ThreadPoolExecutor(count)
        self.processes: dict[int, Executor] = {}
        self.stopping = threading.Lock()
        self.stopped = False

    def start(self, job: Job) -> Future[Any]:
        return self.lanes.submit(self._run, job)

    def finish(self, job: Job, future: Future[Failures]) -> Failures:
        return future.result()

    def stop(self) -> None:
        self.lanes.shutdown(wait=False, cancel_futures=True)
        with self.stopping:
            self.stopped = True
            for process in self.processes.values():
                _kill(process)

    def _run(self, job: Job) -> Failures:
        lane = threading.get_ident()
        try:
            with self.stopping:
                if self.stopped:
                    return {}
                if lane not in self.processes:
                    self.processes[lane] = _process()
                running = self.processes[lane].submit(do_job, job)
            return running.result()
        except BrokenExecutor:
            with self.stopping:
                del self.processes[lane]
            raise StudyError("its worker process was killed, perhaps for lack of memory") from None


@contextmanager
def local_workers(count: int) -> Iterator[LocalWorkers]:
    workers = LocalWorkers(count)
    try:
        yield workers
    finally:
        workers.stop()


def _process() -> Executor:
    process: Executor = worker_pool(1)
    return process


def _kill(process: Any) -> None:
    process.shutdown(kill_workers=True)
