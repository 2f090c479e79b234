"""The stages of a study: runs, then results, then findings, then the report."""

import os
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass, field
from pathlib import Path

import pandas as pd

from carrylens.claims import CLAIMS
from carrylens.claims.finding import Finding, find
from carrylens.errors import InputError, StudyError
from carrylens.reporting.page import write_report
from carrylens.reporting.style import figure_formats
from carrylens.runs.files import as_text, owning, write_json, write_table
from carrylens.studies.explored import read_explored, save_explored
from carrylens.studies.folder import (
    PLAN,
    STUDY_FORMAT,
    Member,
    is_finished,
    needs_mending,
    read_groups,
    read_plan,
    settle_plan,
)
from carrylens.studies.jobs import OnProgress, make_jobs, run_jobs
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
        left = [m for m in members if not is_finished(folder, m) or needs_mending(folder, m)]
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
    """Judge the claims and draw the report again, from a study's saved results alone.

    Its figures are saved as SVG, and in the formats that `figures` names: "pdf", "png" or both.
    """
    formats = figure_formats(figures)
    read_plan(Path(folder))
    with owning(Path(folder), PLAN):
        return _conclude(Path(folder), formats)


def findings_document(study: Study) -> dict[str, object]:
    runs = study.runs.astype(object).where(study.runs.notna(), None).to_dict("records")
    return {"format": STUDY_FORMAT, "findings": [asdict(f) for f in study.findings], "runs": runs}


def _conclude(folder: Path, formats: Sequence[str] = ()) -> Study:
    groups, unfinished = read_groups(folder)
    if not groups:
        raise InputError(f"{folder} has no finished run yet; run the same study again to finish it")
    study = Study(folder, tuple(find(claim, groups) for claim in CLAIMS), run_table(groups))
    write_json(folder / "findings.json", findings_document(study))
    write_table(folder / "results.csv", as_text(study.runs))
    write_report(study.report, study.findings, groups, unfinished, formats, read_explored(folder))
    return study
