"""A study's work as jobs, on any `concurrent.futures.Executor`."""

from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, wait
from dataclasses import dataclass
from itertools import groupby
from pathlib import Path
from typing import Any, Protocol

from carrylens.analysis.results import measure
from carrylens.errors import InputError
from carrylens.runs.run import load_run
from carrylens.studies.folder import Member, mark_done, run_path, save_table, stored_tables
from carrylens.training.loop import train_runs
from carrylens.training.machine import cpu_threads

# Told how much is done, in runs. Training counts as most of a run, and measuring as the rest.
OnProgress = Callable[[float], None]
_TRAINING_SHARE = 0.6


@dataclass(frozen=True)
class Job:
    """Seeds of one recipe that train stacked together, or one run that was given."""

    folder: Path
    members: tuple[Member, ...]
    given: Path | None
    device: str


class Workers(Protocol):
    def start(self, job: Job) -> Future[Any]: ...

    def finish(self, job: Job, result: Any) -> None:
        """Afterwards the job's runs and results are in its folder."""


def make_jobs(
    folder: Path, members: Sequence[Member], given: Mapping[str, Path], device: str, stack: int
) -> list[Job]:
    if given:
        return [Job(folder, (member,), given[member.name], device) for member in members]
    recipes = [tuple(seeds) for _, seeds in groupby(members, lambda member: member.group)]
    return [
        Job(folder, seeds[first : first + stack], None, device)
        for seeds in recipes
        for first in range(0, len(seeds), stack)
    ]


def do_job(job: Job) -> None:
    """Do what is left to do. One thread each keeps results the same however jobs are spread."""
    first = job.members[0]
    if job.given is not None:
        runs = [load_run(job.given)]
    else:
        assert first.recipe is not None
        outs = {member.seed or 0: run_path(job.folder, member) for member in job.members}
        # A seed that diverges is a result like any other, and is counted.
        runs = train_runs(first.recipe, outs, first.group, job.device, threads=1)
    with cpu_threads(1):
        for member, run in zip(job.members, runs, strict=True):
            have = stored_tables(job.folder, member).__contains__
            for name, table in measure(run, have, job.device):
                save_table(job.folder, member, name, table)
            mark_done(job.folder, member, run.status)


def run_jobs(
    workers: Workers, jobs: Sequence[Job], on_progress: OnProgress
) -> dict[str, BaseException]:
    """Returns what went wrong, by run. One failure does not stop the others."""
    pending, ended = {workers.start(job): job for job in jobs}, 0
    failures: dict[str, BaseException] = {}
    while pending:
        for future in wait(pending, timeout=1, return_when=FIRST_COMPLETED).done:
            job = pending.pop(future)
            ended += len(job.members)
            try:
                workers.finish(job, future.result())
            except Exception as error:
                failures |= {member.name: error.with_traceback(None) for member in job.members}
        running = [job for future, job in pending.items() if future.running()]
        trained = sum(_trained(job.folder, member) for job in running for member in job.members)
        on_progress(ended + _TRAINING_SHARE * trained)
    return failures


def _trained(folder: Path, member: Member) -> float:
    try:
        return load_run(run_path(folder, member)).step / member.recipe.steps if member.recipe else 0
    except InputError:  # not begun yet; or damaged, which its own job will report
        return 0
