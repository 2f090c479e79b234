"""Workers behind a Dask scheduler. They share no disk with us, so files travel with the job."""

import json
import shutil
import tempfile
import warnings
from collections.abc import Iterator
from concurrent.futures import CancelledError, Executor, Future
from contextlib import contextmanager
from dataclasses import dataclass, replace
from importlib.metadata import version
from pathlib import Path
from typing import Any

from carrylens.runs.run import MANIFEST, load_run
from carrylens.studies.stored.folder import DONE, VERSIONS, results_path, run_path
from carrylens.studies.workers.jobs import Failures, Job, begin_forks, discard_run, do_job
from carrylens.support.errors import InputError, InputWarning, StudyError
from carrylens.support.files import LOCK, SCRATCH, json_text, owning, write_atomic
from carrylens.training.on_disk.record import drop_old_states

CONNECT_SECONDS = 5

Files = dict[str, bytes]  # by path within one folder
Parcel = dict[str, Files]  # by the name of a run


@dataclass(frozen=True)
class ClusterWorkers:
    executor: Executor
    address: str
    client: Any  # Dask's, which is imported only when it is wanted

    def start(self, job: Job) -> Future[Any]:
        begin_forks(job)
        runs = {m.name: _packed(job.given or run_path(job.folder, m)) for m in job.members}
        try:
            return self.executor.submit(do_job_elsewhere, job, runs, version("carrylens"))
        except Exception as error:  # Dask has several kinds for a closed connection
            if self.client.status == "running":
                raise
            raise self._lost() from error

    def finish(self, job: Job, future: Future[tuple[Parcel, Parcel, Failures]]) -> Failures:
        try:
            runs, results, failures = future.result()
        except CancelledError:
            raise self._lost() from None
        for member in job.members:
            if member.name in failures:
                continue
            if job.given is None and member.is_kept:
                _store_run(runs[member.name], run_path(job.folder, member))
            _unpack(results[member.name], results_path(job.folder, member))
            discard_run(job.folder, member)  # a fork is begun here
        return failures

    def _lost(self) -> StudyError:
        return StudyError(
            f"the Dask scheduler at {self.address} was lost, or dropped the work; "
            "check that it is running"
        )


@contextmanager
def cluster_workers(address: str) -> Iterator[ClusterWorkers]:
    try:
        from distributed import Client
    except ImportError:
        raise InputError("a scheduler needs the dask extra: pip install '.[dask]'") from None
    if not address.strip():  # Dask would start a cluster of its own
        raise InputError("the scheduler's address is empty")
    try:
        client = Client(address, timeout=CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError, TypeError, RuntimeError) as error:
        raise InputError(f"cannot reach a Dask scheduler at {address}: {error}") from None
    with client:
        if not client.nthreads():
            warnings.warn(f"{address} has no workers yet; waiting for some", InputWarning, 2)
        yield ClusterWorkers(client.get_executor(pure=False), address, client)


def do_job_elsewhere(
    job: Job, runs: Parcel, drivers_version: str
) -> tuple[Parcel, Parcel, Failures]:
    """On a worker: do the job in a scratch folder, and send back its runs and its results."""
    if version("carrylens") != drivers_version:
        raise StudyError(f"its worker has carrylens {version('carrylens')}, not {drivers_version}")
    with tempfile.TemporaryDirectory(prefix="carrylens-") as scratch:
        folder = Path(scratch)
        paths = {member.name: run_path(folder, member) for member in job.members}
        for name, files in runs.items():
            _unpack(files, paths[name])
        given = paths[job.members[0].name] if job.given else None
        failures = do_job(replace(job, folder=folder, given=given))
        trained = {} if job.given else {name: _packed(path) for name, path in paths.items()}
        return trained, {m.name: _packed(results_path(folder, m)) for m in job.members}, failures


def _packed(folder: Path) -> Files:
    names = [path.relative_to(folder) for path in folder.rglob("*") if path.is_file()]
    visible = [name for name in names if not any(part.startswith(".") for part in name.parts)]
    return {name.as_posix(): (folder / name).read_bytes() for name in visible}


def _unpack(files: Files, folder: Path) -> None:
    """The files that vouch for the others go last."""
    for name in sorted(files, key=lambda name: name in (MANIFEST, VERSIONS, DONE)):
        if Path(name).is_absolute() or ".." in Path(name).parts:
            raise StudyError(f"a worker sent a file from outside its run: {name}")
        write_atomic(folder / name, files[name])


def _store_run(files: Files, path: Path) -> None:
    """A new run appears whole or not at all. One that was begun here is brought up to date."""
    if (path / MANIFEST).exists():
        with owning(path, MANIFEST):
            _unpack(files | {MANIFEST: _with_own_start(files[MANIFEST], path)}, path)
            drop_old_states(load_run(path))
        return
    arriving = path.with_name(SCRATCH + path.name)
    shutil.rmtree(arriving, ignore_errors=True)  # left by a kill
    try:
        _unpack(files, arriving)
        with owning(path, MANIFEST):  # refuses foreign files, and clears a stillborn run's
            (path / LOCK).unlink()
        arriving.replace(path)
    finally:
        shutil.rmtree(arriving, ignore_errors=True)


def _with_own_start(manifest: bytes, path: Path) -> bytes:
    """A fork notes the way to its parent, which a worker cannot know from its scratch folder."""
    arrived, here = json.loads(manifest), json.loads((path / MANIFEST).read_bytes())
    if "start" not in here:
        return manifest
    return json_text(arrived | {"start": here["start"]}).encode()
