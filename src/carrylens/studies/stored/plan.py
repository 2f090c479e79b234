"""The plan in a study's folder, which keeps a study from being mixed with another."""

import re
import warnings
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Self

import pandas as pd
from pydantic import BaseModel, PositiveInt, model_validator

from carrylens.runs.recipe import differences
from carrylens.runs.run import MANIFEST, load_run
from carrylens.runs.settings import StoredRecipe, recipe_settings
from carrylens.studies.experiment import Experiment, Plan
from carrylens.studies.stored.folder import MEND, PLAN, STUDY_FORMAT, Member, results_path, run_path
from carrylens.studies.stored.results import sound_done
from carrylens.support.errors import DamagedError, InputError, InputWarning
from carrylens.support.files import Document, is_someone_elses, read_json, way_out, write_json

_OPENING = re.compile(rb'{\n "format": 1,\n "(recipes": {|experiment": ")')


class _PlannedRun(BaseModel):
    """A `Member` as it is stored. Its recipe is stored once, under the name of its group."""

    name: str
    group: str
    digits: int
    seed: int | None
    fingerprint: str | None = None
    history: bool = False
    # Stored only for forks.
    start: str | None = None
    unusual_start: str = ""
    tables: tuple[str, ...] = ()  # stored only if they are not the usual ones


class _Plan(Document):
    # The first releases stored neither of these.
    experiment: str | None = None
    questions: PositiveInt = 50_000
    recipes: dict[str, StoredRecipe | None]
    runs: list[_PlannedRun]

    @model_validator(mode="after")
    def _every_run_has_a_recipe(self) -> Self:
        for run in self.runs:
            if run.group not in self.recipes:
                raise ValueError(f"it lacks the recipe {run.group}")
        return self


def read_plan(folder: Path, known: Sequence[Experiment]) -> Plan:
    stored = _read(folder)
    experiment = _experiment_of(folder, stored, known)
    by_name, members = {table.name: table for table in experiment.all_tables}, []
    for run in stored.runs:
        member = Member(**run.model_dump(exclude={"tables"}), recipe=stored.recipes[run.group])
        tables = tuple(by_name[name] for name in run.tables) or experiment.usual_tables(member)
        members.append(replace(member, tables=tables))
    return Plan(experiment, tuple(members), stored.questions)


def _experiment_of(folder: Path, stored: _Plan, known: Sequence[Experiment]) -> Experiment:
    """A plan that names none is of the first experiment that has every table that it lists."""
    listed = {name for run in stored.runs for name in run.tables}
    lacking = {
        experiment: listed - {table.name for table in experiment.all_tables}
        for experiment in known
        if stored.experiment in (None, experiment.name)
    }
    unknown = f"of the experiment {stored.experiment!r}"
    if lacking:
        nearest = min(lacking, key=lambda experiment: len(lacking[experiment]))
        if not lacking[nearest]:
            return nearest
        unknown = f"with the table {min(lacking[nearest])!r}"
    raise InputError(
        f"{folder} is a study {unknown}, which this version of carrylens does not have; "
        "upgrade carrylens"
    )


def _read(folder: Path) -> _Plan:
    if not (folder / PLAN).is_file():
        cause = f"is not a study: it has no {PLAN}" if folder.exists() else "does not exist"
        raise InputError(f"{folder} {cause}")
    if is_someone_elses(folder / PLAN):
        raise InputError(f"{folder} is not a study: carrylens did not write its {PLAN}")
    with way_out(MEND):
        return read_json(folder / PLAN, STUDY_FORMAT, _Plan)


def require_own_folder(folder: Path) -> None:
    """A plan that cannot be read is ours only if it opens as ours do, or has results beside it."""
    if not (folder / PLAN).is_file():
        return
    try:
        _read(folder)
    except DamagedError:
        has_results = any(sound_done(path) for path in folder.glob("results/*/"))
        if not has_results and not _OPENING.match((folder / PLAN).read_bytes()):
            raise InputError(
                f"{folder} holds a {PLAN}, and nothing shows that carrylens wrote it. Nothing was "
                "overwritten; choose a new or empty folder"
            ) from None


def settle_plan(folder: Path, plan: Plan, known: Sequence[Experiment]) -> Plan:
    """Store the plan, or make sure that the stored one is the same. Gives the one to go by."""
    if not (folder / PLAN).exists():
        _save_plan(folder, plan)
        return plan
    try:
        stored = read_plan(folder, known)
    except DamagedError:
        _restore_plan(folder, plan)
        return plan
    if stored.experiment.name != plan.experiment.name:
        changed = [f"its experiment is {stored.experiment.name}, not {plan.experiment.name}"]
    else:
        changed = _changes(stored.members, plan.members)
    if changed:
        raise InputError(
            f"{folder} holds a study with other settings: {'; '.join(changed)}. "
            "Nothing was overwritten; choose a new folder."
        )
    return replace(plan, questions=stored.questions)  # so that all its runs are scored alike


def _save_plan(folder: Path, plan: Plan) -> None:
    document = {
        "format": STUDY_FORMAT,
        "experiment": plan.experiment.name,
        "questions": plan.questions,
        "recipes": {member.group: recipe_settings(member.recipe) for member in plan.members},
        "runs": [_stored_run(member, plan.experiment) for member in plan.members],
    }
    write_json(folder / PLAN, document)


def _stored_run(member: Member, experiment: Experiment) -> dict[str, object]:
    """The usual tables are not listed, so that a study gains those that a later version adds."""
    run = {key: getattr(member, key) for key in _PlannedRun.model_fields}
    is_usual = member.tables == experiment.usual_tables(member)
    run["tables"] = [] if is_usual else [table.name for table in member.tables]
    return {k: v for k, v in run.items() if v or k not in ("start", "unusual_start", "tables")}


def _restore_plan(folder: Path, plan: Plan) -> None:
    """Write a damaged plan again, if all the work in the folder belongs to the plan asked for."""
    asked = {member.name: member for member in plan.members}
    for path in sorted([*folder.glob("runs/[!.]*/"), *folder.glob("results/[!.]*/")]):
        if path.name not in asked or not _is_work_of(folder, asked[path.name]):
            raise DamagedError(
                f"{folder / PLAN} is truncated or damaged, and nothing shows that {path} belongs "
                "to the study asked for. Nothing was overwritten. Repeat the command with the "
                f"settings that made it, or move {path} away, or choose a new folder."
            )
    warnings.warn(f"{folder / PLAN} was damaged, and is written again", InputWarning, stacklevel=2)
    _save_plan(folder, plan)


def _is_work_of(folder: Path, member: Member) -> bool:
    if member.fingerprint is not None:
        done = sound_done(results_path(folder, member))
        return done is not None and done.fingerprint == member.fingerprint
    if not (run_path(folder, member) / MANIFEST).exists():
        return not results_path(folder, member).exists()
    return member.was_trained_as(load_run(run_path(folder, member)))


def _changes(stored: Sequence[Member], asked: Sequence[Member]) -> list[str]:
    def sizes(members: Sequence[Member]) -> str:
        counts = pd.Series([member.group for member in members]).value_counts().sort_index()
        return ", ".join(f"{count} of {group}" for group, count in counts.items())

    if sizes(stored) != sizes(asked):
        return [f"its runs are {sizes(stored)}, not {sizes(asked)}"]
    there, changed = {member.name: member for member in stored}, []
    for member in asked:
        old = there.get(member.name)
        if old is None and member.fingerprint is None:
            seeds = [other.seed for other in stored if other.group == member.group]
            changed.append(f"its seeds are {seeds}")
        elif old and old.recipe and member.recipe and old.recipe != member.recipe:
            changed += differences(old.recipe, member.recipe)
        elif old and old.start != member.start:
            changed.append(f"{member.name} started from other weights there")
        elif old and set(old.tables) != set(member.tables):
            changed.append("its runs are measured in other ways")
        elif old is None or replace(old, tables=member.tables) != member:
            changed.append(f"{member.name} is not the model that was studied there")
    return list(dict.fromkeys(changed))
