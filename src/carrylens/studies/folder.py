"""A study on disk: its plan, and each run's results. `docs/formats.md` describes the files."""

import warnings
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import pandas as pd
from pydantic import BaseModel, Field, model_validator

from carrylens.analysis.measuring import table_names
from carrylens.analysis.results import Group, Results
from carrylens.errors import DamagedError, InputError, InputWarning
from carrylens.runs.files import (
    Document,
    is_intact,
    read_json,
    read_table,
    way_out,
    write_json,
    write_table,
)
from carrylens.runs.recipe import Recipe, differences
from carrylens.runs.run import MANIFEST, Status, damaged_files, load_run
from carrylens.runs.settings import StoredRecipe, recipe_settings

STUDY_FORMAT = 1
PLAN = "study.json"
DONE = "done.json"
_MEND = "Run the same study again, which restores the file."


@dataclass(frozen=True)
class Member:
    """One run of a study."""

    name: str
    group: str
    digits: int
    recipe: Recipe | None
    seed: int | None
    fingerprint: str | None = None  # of the weights, for a run that was given and not trained
    history: bool = False  # whether it was imported with its checkpoints


class _PlannedRun(BaseModel):
    """A `Member` as it is stored. Its recipe is stored once, under the name of its group."""

    name: str
    group: str
    digits: int
    seed: int | None
    fingerprint: str | None = None
    history: bool = False


class _Plan(Document):
    recipes: dict[str, StoredRecipe | None]
    runs: list[_PlannedRun]

    @model_validator(mode="after")
    def _every_run_has_a_recipe(self) -> Self:
        for run in self.runs:
            if run.group not in self.recipes:
                raise ValueError(f"it lacks the recipe {run.group}")
        return self


class _Done(Document):
    """Vouches for the tables beside it."""

    status: Status
    lines: dict[str, int] = Field(default_factory=dict)  # of each table, as a cut one still parses
    fingerprint: str | None = None  # of a run that was given


def run_path(folder: Path, member: Member) -> Path:
    return folder / "runs" / member.name


def results_path(folder: Path, member: Member) -> Path:
    return folder / "results" / member.name


def read_plan(folder: Path) -> list[Member]:
    if not (folder / PLAN).is_file():
        cause = f"is not a study: it has no {PLAN}" if folder.exists() else "does not exist"
        raise InputError(f"{folder} {cause}")
    with way_out(_MEND):
        plan = read_json(folder / PLAN, STUDY_FORMAT, _Plan)
    return [Member(**run.model_dump(), recipe=plan.recipes[run.group]) for run in plan.runs]


def settle_plan(folder: Path, members: list[Member]) -> None:
    """Store the plan, or make sure that the stored one is the same."""
    if not (folder / PLAN).exists():
        _save_plan(folder, members)
        return
    try:
        changed = _changes(read_plan(folder), members)
    except DamagedError:
        _restore_plan(folder, members)
        return
    if changed:
        raise InputError(
            f"{folder} holds a study with other settings: {'; '.join(changed)}. "
            "Nothing was overwritten; choose a new folder."
        )


def _save_plan(folder: Path, members: list[Member]) -> None:
    recipes = {member.group: recipe_settings(member.recipe) for member in members}
    runs = [_PlannedRun.model_validate(m, from_attributes=True).model_dump() for m in members]
    write_json(folder / PLAN, {"format": STUDY_FORMAT, "recipes": recipes, "runs": runs})


def _restore_plan(folder: Path, members: list[Member]) -> None:
    """Write a damaged plan again, if all the work in the folder belongs to the plan asked for."""
    asked = {member.name: member for member in members}
    for path in sorted([*folder.glob("runs/[!.]*/"), *folder.glob("results/[!.]*/")]):
        if path.name not in asked or not _is_work_of(folder, asked[path.name]):
            raise DamagedError(
                f"{folder / PLAN} is truncated or damaged, and nothing shows that {path} belongs "
                "to the study asked for. Nothing was overwritten. Repeat the command with the "
                f"settings that made it, or move {path} away, or choose a new folder."
            )
    warnings.warn(f"{folder / PLAN} was damaged, and is written again", InputWarning, stacklevel=2)
    _save_plan(folder, members)


def _is_work_of(folder: Path, member: Member) -> bool:
    if member.fingerprint is not None:
        done = _sound_done(results_path(folder, member))
        return done is not None and done.fingerprint == member.fingerprint
    if not (run_path(folder, member) / MANIFEST).exists():
        return not results_path(folder, member).exists()
    run = load_run(run_path(folder, member))
    return (run.recipe, run.seed) == (member.recipe, member.seed)


def _changes(stored: list[Member], asked: list[Member]) -> list[str]:
    def sizes(members: list[Member]) -> str:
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
        elif old != member:
            changed.append(f"{member.name} is not the model that was studied there")
    return list(dict.fromkeys(changed))


def stored_tables(folder: Path, member: Member) -> set[str]:
    """The tables that are there, less any that was cut short after the run was finished."""
    path = results_path(folder, member)
    if not (path / DONE).exists():
        return set(_lines(path))
    done = _sound_done(path)
    if done is None:  # whatever damaged it may have cut the tables too, and now nothing can tell
        return set()
    return {name for name, lines in _lines(path).items() if lines >= done.lines.get(name, 0)}


def is_finished(folder: Path, member: Member) -> bool:
    done = (results_path(folder, member) / DONE).exists()
    return done and table_names(member.recipe, member.history) <= stored_tables(folder, member)


def needs_mending(folder: Path, member: Member) -> bool:
    """Whether a file of its run is damaged. Deleting files, to save space, is no damage."""
    try:
        run = load_run(run_path(folder, member))
    except InputError:  # given, deleted or past mending; its results stand without it
        return False
    return any(path.exists() for path in damaged_files(run))


def save_table(folder: Path, member: Member, name: str, table: pd.DataFrame) -> None:
    write_table(results_path(folder, member) / f"{name}.csv", table)


def mark_done(folder: Path, member: Member, status: str) -> None:
    path = results_path(folder, member)
    done = {"format": STUDY_FORMAT, "status": status, "lines": _lines(path)}
    if member.fingerprint is not None:
        done["fingerprint"] = member.fingerprint
    write_json(path / DONE, done)


def _lines(path: Path) -> dict[str, int]:
    """The length of each table that is not plainly damaged."""
    tables = {file.stem: file.read_bytes() for file in sorted(path.glob("*.csv"))}
    return {name: table.count(b"\n") for name, table in tables.items() if is_intact(table)}


def _sound_done(path: Path) -> _Done | None:
    try:
        return read_json(path / DONE, STUDY_FORMAT, _Done)
    except DamagedError:
        return None


def _read_results(folder: Path, member: Member) -> Results:
    path = results_path(folder, member)
    with way_out(_MEND):
        done = read_json(path / DONE, STUDY_FORMAT, _Done)
        whole = stored_tables(folder, member)
        lost = sorted(done.lines.keys() - whole)
        if lost:
            raise DamagedError(f"{path / lost[0]}.csv is missing or truncated")
    with way_out("Delete it, and run the same study again."):
        tables = {name: read_table(path / f"{name}.csv") for name in whole}
    return Results(member.name, member.seed, done.status, tables)


def read_groups(folder: Path) -> tuple[list[Group], list[str]]:
    """The finished runs by recipe, and the names of those not finished."""
    members, finished, unfinished = read_plan(folder), dict[str, list[Results]](), []
    for member in members:
        if (results_path(folder, member) / DONE).exists():
            finished.setdefault(member.group, []).append(_read_results(folder, member))
        else:
            unfinished.append(member.name)
    kinds = {member.group: member for member in members}
    groups = [Group(n, kinds[n].digits, kinds[n].recipe, tuple(r)) for n, r in finished.items()]
    return groups, unfinished
