"""The stages of a study: runs, then results, then findings, then the report."""

import os
import warnings
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass, field
from pathlib import Path

import pandas as pd

from carrylens.claims import CLAIMS
from carrylens.claims.finding import Finding, find
from carrylens.errors import InputError, InputWarning, StudyError
from carrylens.files import as_text, owning, write_json, write_table
from carrylens.reporting.page import write_report
from carrylens.reporting.style import figure_formats
from carrylens.studies.explored import read_explored, save_explored
from carrylens.studies.folder import PLAN, STUDY_FORMAT, Member, run_path
from carrylens.studies.jobs import Job, OnProgress, do_job, has_run, make_jobs, needs_work, run_jobs
from carrylens.studies.stored_plan import read_plan, settle_plan
from carrylens.studies.stored_results import is_done, read_groups, stale_tables
from carrylens.studies.table import run_table
from carrylens.studies.workers import WorkerOptions, open_workers, stack_size


@dataclass(frozen=True, eq=False)
class Study:
    """A finished study."""

    path: Path
    findings: tuple[Finding, ...] = field(repr=False)
    runs: pd.DataFrame = field(repr=False)  # a row per run, as in results.csv

    @property
    def report(self) -> Path:
        return self.path / "report.html"

    @property
    def verdicts(self) -> pd.DataFrame:
        columns = ["id", "verdict", "sentence"]
        return pd.DataFrame([{key: getattr(f, key) for key in columns} for f in self.findings])


def run_study(
    folder: Path,
    members: Sequence[Member],
    given: Mapping[str, Path],
    options: WorkerOptions,
    on_progress: OnProgress,
) -> Study:
    """Finish whatever the folder lacks. `given` has the paths of runs not to be trained."""
    with open_workers(options, len(members)) as workers, owning(folder, PLAN):
        settle_plan(folder, list(members))
        left = [member for member in members if needs_work(folder, member)]
        _tell_of_stale_tables(folder, left, "They are being measured again.")
        jobs = make_jobs(folder.resolve(), left, given, options.device, stack_size(options))
        failures = run_jobs(
            workers, jobs, lambda done: on_progress(len(members) - len(left) + done)
        )
        if not failures:
            save_explored(folder, members, given)
            return _conclude(folder)
        lines = [f"{len(failures)} of {len(members)} runs failed:"]
        lines += [f"  {name}: {cause}" for name, cause in failures.items()]
        with suppress(InputError, OSError):  # no run is finished, or the disk is still full
            lines.append(f"{_conclude(folder).report} covers the others.")
    raise StudyError("\n".join([*lines, "The same command tries them again."]))


def report(folder: str | os.PathLike[str], *, figures: str | Sequence[str] = ()) -> Study:
    """Judge the claims and draw the report again, from a study's saved results.

    Tables that an older version measured are measured again, if their run is in the folder.
    Its figures are saved as SVG, and in the formats that `figures` names: "pdf", "png" or both.
    """
    formats = figure_formats(figures)
    folder = Path(folder)
    members = read_plan(folder)
    with owning(folder, PLAN):
        _renew_stale_tables(folder, members)
        return _conclude(folder, formats)


def _renew_stale_tables(folder: Path, members: Sequence[Member]) -> None:
    """Measure, but never train. A run that fails to be measured is then told of as stale."""
    stale = [m for m in members if is_done(folder, m) and stale_tables(folder, m)]
    at_hand = [member for member in stale if has_run(folder, member)]
    _tell_of_stale_tables(folder, at_hand, "They are being measured again.")
    for member in at_hand:
        do_job(Job(folder, (member,), given=run_path(folder, member), device="cpu"))
    _tell_of_stale_tables(
        folder,
        stale,
        "Their runs cannot be read from the folder, so the claims that rest on them are not "
        "tested. Run the same study again to measure them anew.",
    )


def _tell_of_stale_tables(folder: Path, members: Sequence[Member], outcome: str) -> None:
    names = sorted({table.name for member in members for table in stale_tables(folder, member)})
    if names:
        message = f"Another version of carrylens measured these tables: {', '.join(names)}."
        warnings.warn(f"{message} {outcome}", InputWarning, stacklevel=4)


def findings_document(study: Study) -> dict[str, object]:
    runs = study.runs.astype(object).where(study.runs.notna(), None).to_dict("records")
    return {"format": STUDY_FORMAT, "findings": [asdict(f) for f in study.findings], "runs": runs}


def _conclude(folder: Path, formats: Sequence[str] = ()) -> Study:
    groups, unfinished = read_groups(folder, read_plan(folder))
    if not groups:
        raise InputError(f"{folder} has no finished run yet; run the same study again to finish it")
    study = Study(folder, tuple(find(claim, groups) for claim in CLAIMS), run_table(groups))
    write_json(folder / "findings.json", findings_document(study))
    write_table(folder / "results.csv", as_text(study.runs))
    write_report(study.report, study.findings, groups, unfinished, formats, read_explored(folder))
    return study
