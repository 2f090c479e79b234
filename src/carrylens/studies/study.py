"""The stages of a study: runs, then results, then findings, then the report."""

import sys
import warnings
from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import ExitStack, suppress
from dataclasses import asdict, dataclass
from pathlib import Path

import pandas as pd

from carrylens.evidence.finding import Finding, find
from carrylens.evidence.results import Group
from carrylens.evidence.tables import DROPS, MASTERY
from carrylens.reporting.page import write_report
from carrylens.runs.run import Run
from carrylens.studies.experiment import Experiment, Plan
from carrylens.studies.outcomes import run_table
from carrylens.studies.own.claims import outdate_own_claims, own_findings
from carrylens.studies.stored.explored import read_explored, save_explored
from carrylens.studies.stored.folder import PLAN, STUDY_FORMAT, Member
from carrylens.studies.stored.plan import note_versions, require_own_folder, settle_plan
from carrylens.studies.stored.results import forget_results, is_done, read_groups, stale_tables
from carrylens.studies.stored.sources import save_given, stored_run
from carrylens.studies.tables import save_tidy, tidy_table
from carrylens.studies.workers.jobs import (
    Failures,
    Job,
    OnProgress,
    Work,
    do_job,
    has_run,
    make_jobs,
    run_jobs,
    work_left,
)
from carrylens.studies.workers.options import WorkerOptions, open_workers, stack_size
from carrylens.support.errors import InputError, InputWarning, StudyError
from carrylens.support.files import as_text, owning, with_nulls, write_json, write_table
from carrylens.support.text import printable

REPORT = "report.html"
_CAUSES_TOLD = 10


@dataclass(frozen=True, eq=False)
class Conclusion:
    """What the stored results of a study come to."""

    plan: Plan
    groups: list[Group]
    unfinished: list[str]  # the names of runs that are left out
    findings: tuple[Finding, ...]  # on the experiment's claims, and then on the user's
    runs: pd.DataFrame


def run_study(
    folder: Path,
    plan: Plan,
    known: Sequence[Experiment],
    given_runs: Mapping[str, Run],
    options: WorkerOptions,
    on_progress: OnProgress,
) -> Conclusion:
    """Finish whatever the folder lacks. `given_runs` are not to be trained, and the `known`
    experiments are those of which the folder may hold a study already."""
    require_own_folder(folder)
    members = plan.members
    with ExitStack() as working:
        workers = working.enter_context(open_workers(options, len(members)))
        with owning(folder, PLAN):
            is_repeated = (folder / PLAN).exists()
            plan = settle_plan(folder, plan, known)
            _forget_local_runs(folder, members)
            given = save_given(folder, members, given_runs)
            work = {member.name: work_left(folder, member) for member in members}
            left = [member for member in members if work[member.name] is not Work.NOTHING]
            _tell_of_stale_tables(folder, left, "They are being measured again.")
            if is_repeated:
                _tell_of_reuse(folder, Counter(work.values()))
                if left:
                    note_versions(folder)
            stack = stack_size(options)
            jobs = make_jobs(folder.resolve(), left, given, options.device, stack, plan.questions)
            failures = run_jobs(
                workers, jobs, lambda done: on_progress(len(members) - len(left) + done)
            )
            working.close()  # drawing needs the memory that the workers hold
            if not failures:
                return _finish(folder, plan, given)
            lines = _failures_in_words(failures, len(members))
            with suppress(InputError, OSError):  # no run is finished, or the disk is still full
                _finish(folder, plan, given)
                lines.append(f"{folder / REPORT} covers the others.")
    raise StudyError("\n".join([*lines, "The same command tries them again."]))


def _failures_in_words(failures: Failures, runs: int) -> list[str]:
    """A sweep's thousand runs may all fail alike, so each cause is told once."""
    by_cause: dict[str, list[str]] = {}
    for name, cause in failures.items():
        by_cause.setdefault(cause, []).append(name)
    lines = [f"{len(failures):,} of {runs:,} runs failed:"]
    for cause, names in list(by_cause.items())[:_CAUSES_TOLD]:
        if len(names) > _CAUSES_TOLD:
            names = [f"{names[0]} and {len(names) - 1:,} more"]
        lines += [f"  {name}: {cause}" for name in names]
    return lines


def _finish(folder: Path, plan: Plan, given: Mapping[str, Path]) -> Conclusion:
    if plan.experiment.page.has_explorer:
        save_explored(folder, plan.members, given)
    return save_conclusion(folder, conclude(folder, plan))


def _forget_local_runs(folder: Path, members: Sequence[Member]) -> None:
    """Nothing can show that a user's code still does what it did, so it is measured every time."""
    local = [member for member in members if member.local_run]
    if local:
        outdate_own_claims(folder)
    for member in local:
        forget_results(folder, member)


def _tell_of_reuse(folder: Path, runs: Counter[Work]) -> None:
    """Even with no progress bar, or a study that was only read again would pass for a new one."""
    counts = f"{runs[Work.NOTHING]} reused, {runs[Work.TRAINING]} trained"
    if runs[Work.MEASURING]:
        counts += f", {runs[Work.MEASURING]} only measured"
    news = f"{folder} already holds this study. Runs: {counts}."
    if runs[Work.NOTHING]:
        news += " To reproduce it, choose a new folder."
    print(printable(news), file=sys.stderr)


def conclude_again(folder: Path, plan: Plan, formats: Sequence[str]) -> Conclusion:
    with owning(folder, PLAN):
        _renew_stale_tables(folder, plan)
        return save_conclusion(folder, conclude(folder, plan), formats)


def _renew_stale_tables(folder: Path, plan: Plan) -> None:
    """Measure, but never train. A run that fails to be measured is then told of as stale."""
    stale = [m for m in plan.members if is_done(folder, m) and stale_tables(folder, m)]
    at_hand = [member for member in stale if has_run(folder, member)]
    _tell_of_stale_tables(folder, at_hand, "They are being measured again.")
    for member in at_hand:
        with suppress(InputError):
            do_job(Job(folder, (member,), stored_run(folder, member).path, "cpu", plan.questions))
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


def conclude(folder: Path, plan: Plan) -> Conclusion:
    """It only reads."""
    groups, unfinished = read_groups(folder, plan.members)
    if not groups:
        raise InputError(f"{folder} has no finished run yet; run the same study again to finish it")
    findings = [find(claim, groups) for claim in plan.experiment.all_claims]
    findings += own_findings(folder, groups)
    # A blank step means that a task was never mastered, so a sweep that did not look has none.
    with_mastery = plan.experiment.keeps_runs or MASTERY in plan.members[0].tables
    return Conclusion(plan, groups, unfinished, tuple(findings), run_table(groups, with_mastery))


def save_conclusion(
    folder: Path, found: Conclusion, formats: Sequence[str] = (), redraw: bool = True
) -> Conclusion:
    write_json(folder / "findings.json", findings_document(found.findings, found.runs))
    write_table(folder / "results.csv", as_text(found.runs))
    if any(run.has(DROPS) for group in found.groups for run in group.runs):
        save_tidy(folder, DROPS.name, as_text(tidy_table(found.groups, DROPS, found.plan)))
    if redraw:
        page = found.plan.experiment.whole_page
        explored = read_explored(folder, found.plan.members) if page.has_explorer else None
        write_report(
            folder / REPORT, page, found.findings, found.groups, found.unfinished, formats, explored
        )
    return found


def findings_document(findings: Sequence[Finding], runs: pd.DataFrame) -> dict[str, object]:
    """An end that the seeds do not bound is null, as is whatever a run lacks."""
    found, rows = with_nulls([asdict(f) for f in findings]), with_nulls(runs.to_dict("records"))
    return {"format": STUDY_FORMAT, "findings": found, "runs": rows}
