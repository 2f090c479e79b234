"""The plan in a study's folder, which keeps a study from being mixed with another."""

import warnings
from pathlib import Path
from typing import Self

import pandas as pd
from pydantic import BaseModel, model_validator

from carrylens.errors import DamagedError, InputError, InputWarning
from carrylens.files import Document, is_someone_elses, read_json, way_out, write_json
from carrylens.runs.recipe import differences
from carrylens.runs.run import MANIFEST, load_run
from carrylens.runs.settings import StoredRecipe, recipe_settings
from carrylens.studies.folder import MEND, PLAN, STUDY_FORMAT, Member, results_path, run_path
from carrylens.studies.stored_results import sound_done

_OPENING = b'{\n "format": 1,\n "recipes": {'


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
    recipes: dict[str, StoredRecipe | None]
    runs: list[_PlannedRun]

    @model_validator(mode="after")
    def _every_run_has_a_recipe(self) -> Self:
        for run in self.runs:
            if run.group not in self.recipes:
                raise ValueError(f"it lacks the recipe {run.group}")
        return self


def read_plan(folder: Path) -> list[Member]:
    if not (folder / PLAN).is_file():
        cause = f"is not a study: it has no {PLAN}" if folder.exists() else "does not exist"
        raise InputError(f"{folder} {cause}")
    if is_someone_elses(folder / PLAN):
        raise InputError(f"{folder} is not a study: carrylens did not write its {PLAN}")
    with way_out(MEND):
        plan = read_json(folder / PLAN, STUDY_FORMAT, _Plan)
    return [Member(**run.model_dump(), recipe=plan.recipes[run.group]) for run in plan.runs]


def require_own_folder(folder: Path) -> None:
    """A plan that cannot be read is ours only if it opens as ours do, or has results beside it."""
    if not (folder / PLAN).is_file():
        return
    try:
        read_plan(folder)
    except DamagedError:
        has_results = any(sound_done(path) for path in folder.glob("results/*/"))
        if not has_results and not (folder / PLAN).read_bytes().startswith(_OPENING):
            raise InputError(
                f"{folder} holds a {PLAN}, and nothing shows that carrylens wrote it. Nothing was "
                "overwritten; choose a new or empty folder"
            ) from None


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
    for run in runs:
        for key in ("start", "unusual_start", "tables"):
            if not run[key]:
                del run[key]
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
        done = sound_done(results_path(folder, member))
        return done is not None and done.fingerprint == member.fingerprint
    if not (run_path(folder, member) / MANIFEST).exists():
        return not results_path(folder, member).exists()
    return member.was_trained_as(load_run(run_path(folder, member)))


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
        elif old and old.start != member.start:
            changed.append(f"{member.name} started from other weights there")
        elif old and old.tables != member.tables:
            changed.append("its runs are measured in other ways")
        elif old != member:
            changed.append(f"{member.name} is not the model that was studied there")
    return list(dict.fromkeys(changed))
