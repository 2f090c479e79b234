"""The stages of a study: runs, then results, then findings, then the report."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path

import loky
import pandas as pd

from carrylens.analysis.results import Group
from carrylens.claims import CLAIMS
from carrylens.claims.finding import Finding, find
from carrylens.errors import InputError, StudyError
from carrylens.reporting.page import write_report
from carrylens.runs.files import owning, write_json
from carrylens.studies.folder import PLAN, STUDY_FORMAT, Member, read_groups, read_plan, settle_plan
from carrylens.studies.jobs import OnProgress, local_workers, run_members
from carrylens.training.machine import choose_device


@dataclass(frozen=True, eq=False)
class Study:
    """A finished study."""

    path: Path
    findings: tuple[Finding, ...] = field(repr=False)
    runs: pd.DataFrame = field(repr=False)  # run, recipe, seed, status, accuracy, low, high, loss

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
    jobs: int | None,
    device: str,
    on_progress: OnProgress,
) -> Study:
    """Finish whatever the folder lacks. `given` has the paths of runs not to be trained."""
    if jobs is not None and jobs < 1:
        raise InputError(f"jobs must be at least 1, not {jobs}")
    choose_device(device)
    with owning(folder, PLAN):
        settle_plan(folder, list(members))
        with local_workers(min(jobs or loky.cpu_count(), len(members))) as workers:
            failures = run_members(workers, folder.resolve(), members, given, device, on_progress)
        study = _conclude(folder) if len(failures) < len(members) else None
    if failures or study is None:
        causes = "".join(f"\n  {name}: {error}" for name, error in failures.items())
        kept = f"{study.report} covers the others. " if study else ""
        raise StudyError(
            f"{len(failures)} of {len(members)} runs failed:{causes}\n"
            f"{kept}The same command tries them again."
        )
    return study


def report(folder: str | os.PathLike[str]) -> Study:
    """Judge the claims and draw the report again, from a study's saved results alone."""
    read_plan(Path(folder))
    with owning(Path(folder), PLAN):
        return _conclude(Path(folder))


def findings_document(study: Study) -> dict[str, object]:
    runs = study.runs.astype(object).where(study.runs.notna(), None).to_dict("records")
    return {"format": STUDY_FORMAT, "findings": [asdict(f) for f in study.findings], "runs": runs}


def _conclude(folder: Path) -> Study:
    groups, unfinished = read_groups(folder)
    if not groups:
        raise InputError(f"{folder} has no finished run yet; run the same study again to finish it")
    study = Study(folder, tuple(find(claim, groups) for claim in CLAIMS), _run_table(groups))
    write_json(folder / "findings.json", findings_document(study))
    write_report(study.report, study.findings, groups, unfinished)
    return study


def _run_table(groups: Sequence[Group]) -> pd.DataFrame:
    rows = [
        {"run": run.name, "recipe": group.name, "seed": run.seed, "status": run.status}
        | dict(run["accuracy"].iloc[0][["accuracy", "low", "high", "loss"]])
        for group in groups
        for run in group.runs
    ]
    table = pd.DataFrame(rows).astype({"seed": "Int64"})
    return table.replace(float("inf"), float("nan"))  # a diverged model's loss; JSON has no inf
