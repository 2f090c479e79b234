"""A study on disk: its plan, and each run's results. `docs/formats.md` describes the files."""

from dataclasses import asdict, dataclass
from pathlib import Path

import pandas as pd

from carrylens.analysis.measuring import table_names
from carrylens.analysis.results import Group, Results
from carrylens.errors import InputError
from carrylens.runs.files import read_json, read_table, write_json, write_table
from carrylens.runs.recipe import Recipe, differences, make_recipe

STUDY_FORMAT = 1
PLAN = "study.json"
DONE = "done.json"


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


def run_path(folder: Path, member: Member) -> Path:
    return folder / "runs" / member.name


def results_path(folder: Path, member: Member) -> Path:
    return folder / "results" / member.name


def read_plan(folder: Path) -> list[Member]:
    if not (folder / PLAN).is_file():
        cause = f"is not a study: it has no {PLAN}" if folder.exists() else "does not exist"
        raise InputError(f"{folder} {cause}")
    stored = read_json(folder / PLAN, STUDY_FORMAT)
    try:
        recipes = {name: r and make_recipe(r) for name, r in stored["recipes"].items()}
        return [Member(**run, recipe=recipes[run["group"]]) for run in stored["runs"]]
    except (KeyError, TypeError, AttributeError) as error:
        raise InputError(f"{folder / PLAN} is damaged: {error!r}") from error


def settle_plan(folder: Path, members: list[Member]) -> None:
    """Store the plan, or make sure that the stored one is the same."""
    if not (folder / PLAN).exists():
        runs = [asdict(member) for member in members]
        recipes = {run["group"]: run.pop("recipe") for run in runs}
        write_json(folder / PLAN, {"format": STUDY_FORMAT, "recipes": recipes, "runs": runs})
    elif changed := _changes(read_plan(folder), members):
        raise InputError(
            f"{folder} holds a study with other settings: {'; '.join(changed)}. "
            "Nothing was overwritten; choose a new folder."
        )


def _changes(stored: list[Member], asked: list[Member]) -> list[str]:
    def sizes(members: list[Member]) -> str:
        counts = pd.Series([member.group for member in members]).value_counts().sort_index()
        return ", ".join(f"{count} of {group}" for group, count in counts.items())

    if sizes(stored) != sizes(asked):
        return [f"its runs are {sizes(stored)}, not {sizes(asked)}"]
    there, changed = {member.name: member for member in stored}, []
    for member in asked:
        old = there.get(member.name)
        if old and old.recipe and member.recipe and old.recipe != member.recipe:
            changed += differences(old.recipe, member.recipe)
        elif old != member:
            changed.append(f"{member.name} is not the model that was studied there")
    return list(dict.fromkeys(changed))


def stored_tables(folder: Path, member: Member) -> set[str]:
    """The tables that are there, less any that was cut short after the run was finished."""
    path = results_path(folder, member)
    recorded = _done(path)[1] if (path / DONE).exists() else {}
    return {name for name, lines in _lines(path).items() if lines >= recorded.get(name, 0)}


def is_finished(folder: Path, member: Member) -> bool:
    done = (results_path(folder, member) / DONE).exists()
    return done and table_names(member.recipe, member.history) <= stored_tables(folder, member)


def save_table(folder: Path, member: Member, name: str, table: pd.DataFrame) -> None:
    write_table(results_path(folder, member) / f"{name}.csv", table)


def mark_done(folder: Path, member: Member, status: str) -> None:
    path = results_path(folder, member)
    write_json(path / DONE, {"format": STUDY_FORMAT, "status": status, "lines": _lines(path)})


def _lines(path: Path) -> dict[str, int]:
    """Each table's length. A truncated CSV file still parses, and would change verdicts unseen."""
    return {file.stem: file.read_bytes().count(b"\n") for file in sorted(path.glob("*.csv"))}


def _done(path: Path) -> tuple[str, dict[str, int]]:
    stored = read_json(path / DONE, STUDY_FORMAT)
    if "status" not in stored:
        raise InputError(f"{path / DONE} is damaged: it has no status")
    return stored["status"], stored.get("lines", {})


def read_groups(folder: Path) -> tuple[list[Group], list[str]]:
    """The finished runs by recipe, and the names of those not finished."""
    members, finished, unfinished = read_plan(folder), dict[str, list[Results]](), []
    for member in members:
        path = results_path(folder, member)
        if not (path / DONE).exists():
            unfinished.append(member.name)
            continue
        (status, recorded), whole = _done(path), stored_tables(folder, member)
        if lost := sorted(recorded.keys() - whole):
            raise InputError(
                f"{path / lost[0]}.csv is missing or truncated; run the same study again to "
                "measure it anew"
            )
        tables = {name: read_table(path / f"{name}.csv") for name in whole}
        results = Results(member.name, member.seed, status, tables)
        finished.setdefault(member.group, []).append(results)
    kinds = {member.group: member for member in members}
    groups = [Group(n, kinds[n].digits, kinds[n].recipe, tuple(r)) for n, r in finished.items()]
    return groups, unfinished
