"""Each run's measured tables in a study's folder. `docs/formats.md` describes the files."""

from collections.abc import Sequence
from pathlib import Path

import pandas as pd
from pydantic import Field

from carrylens.errors import DamagedError
from carrylens.files import (
    Document,
    is_intact,
    read_json,
    read_table,
    way_out,
    write_json,
    write_table,
)
from carrylens.measurements.measurement import Measurement
from carrylens.measurements.order_tables import order_measurements
from carrylens.measurements.results import Group, Results
from carrylens.measurements.tables import all_measurements
from carrylens.runs.run import Status
from carrylens.studies.folder import (
    DONE,
    MEND,
    STUDY_FORMAT,
    UNMEASURED,
    VERSIONS,
    Member,
    results_path,
)

FIRST_VERSION = 1  # of a table that was stored with none


class Done(Document):
    """Vouches for the tables beside it."""

    status: Status
    lines: dict[str, int] = Field(default_factory=dict)  # of each table, as a cut one still parses
    fingerprint: str | None = None  # of a run that was given
    run: str | None = None  # its name, which shows up results that were copied over another's


class _Versions(Document):
    versions: dict[str, int]  # of the measurement that made each table


class _Unmeasured(Document):
    reasons: dict[str, str]  # by table


def known_tables() -> dict[str, Measurement]:
    return {m.name: m for m in [*all_measurements(), *order_measurements()]}


def wanted_tables(member: Member) -> list[Measurement]:
    if member.tables:
        return [table for name, table in known_tables().items() if name in member.tables]
    return [m for m in all_measurements() if m.applies_to(member.recipe, member.history)]


def stale_tables(folder: Path, member: Member) -> list[Measurement]:
    """Those that are stored, but were made by another version of their measurement."""
    path = results_path(folder, member)
    whole, versions = _whole_tables(path), _versions(path)
    stored = [m for m in wanted_tables(member) if m.name in whole]
    return [m for m in stored if versions.get(m.name, FIRST_VERSION) != m.version]


def tables_to_measure(folder: Path, member: Member) -> list[Measurement]:
    """Those that are missing, cut short or stale, and that the model does not rule out."""
    path = results_path(folder, member)
    settled, stale = _whole_tables(path) | set(_reasons(path)), stale_tables(folder, member)
    return [m for m in wanted_tables(member) if m.name not in settled or m in stale]


def is_done(folder: Path, member: Member) -> bool:
    """Whether its run was trained and measured to the end, by this version or another."""
    return (results_path(folder, member) / DONE).exists()


def save_table(folder: Path, member: Member, measurement: Measurement, table: pd.DataFrame) -> None:
    """The version goes second, so that a kill between the two never passes an old table as new."""
    path = results_path(folder, member)
    write_table(path / f"{measurement.name}.csv", table)
    versions = _versions(path) | {measurement.name: measurement.version}
    write_json(
        path / VERSIONS, {"format": STUDY_FORMAT, "versions": dict(sorted(versions.items()))}
    )


def save_reason(folder: Path, member: Member, measurement: Measurement, reason: str) -> None:
    """Note why this model cannot have the table."""
    path = results_path(folder, member)
    reasons = _reasons(path) | {measurement.name: reason}
    write_json(path / UNMEASURED, {"format": STUDY_FORMAT, "reasons": reasons})
    if measurement in stale_tables(folder, member):  # an earlier version made it, and was wrong to
        (path / f"{measurement.name}.csv").unlink()


def mark_done(folder: Path, member: Member, status: str) -> None:
    path = results_path(folder, member)
    done = {"format": STUDY_FORMAT, "status": status, "lines": _lines(path), "run": member.name}
    if member.fingerprint is not None:
        done["fingerprint"] = member.fingerprint
    write_json(path / DONE, done)


def forget_results(folder: Path, member: Member) -> None:
    """`done.json` goes first, so that a kill never leaves a part of them vouched for."""
    path = results_path(folder, member)
    for file in [path / DONE, *_table_files(path), path / VERSIONS, path / UNMEASURED]:
        file.unlink(missing_ok=True)


def sound_done(path: Path) -> Done | None:
    try:
        return read_json(path / DONE, STUDY_FORMAT, Done)
    except DamagedError:
        return None


def read_groups(
    folder: Path, members: Sequence[Member], only: Measurement | None = None
) -> tuple[list[Group], list[str]]:
    """The finished runs by recipe, with all their tables or one; and the names of the others."""
    finished: dict[str, list[Member]] = {}
    for member in members:
        if is_done(folder, member):
            finished.setdefault(member.group, []).append(member)
    groups = []
    for name, seeds in finished.items():
        runs = tuple(_read_results(folder, member, only) for member in seeds)
        first = seeds[0]
        groups.append(Group(name, first.digits, first.recipe, runs, first.unusual_start))
    return groups, [member.name for member in members if not is_done(folder, member)]


def _read_results(folder: Path, member: Member, only: Measurement | None) -> Results:
    path = results_path(folder, member)
    with way_out(MEND):
        done = read_json(path / DONE, STUDY_FORMAT, Done)
        if done.run not in (None, member.name):
            raise DamagedError(f"{path} holds the results of another run, {done.run}")
        whole = _whole_tables(path)
        lost = sorted(done.lines.keys() - whole - _reasons(path).keys())
        if lost:
            raise DamagedError(f"{path / lost[0]}.csv is missing or truncated")
    stale, stored = frozenset(stale_tables(folder, member)), {}
    for measurement in wanted_tables(member):
        if measurement.name not in whole or only not in (None, measurement):
            continue
        file = path / f"{measurement.name}.csv"
        with way_out("Delete it, and run the same study again."):
            table = read_table(file)
            absent = measurement.lacking(table)
            if absent and measurement not in stale:
                raise DamagedError(f"{file} lacks the column {absent[0]}")
        if not absent:  # a stale table of another shape cannot even be drawn
            stored[measurement] = table
    reasons = _reasons(path)
    unmeasured = {m: reasons[m.name] for m in wanted_tables(member) if m.name in reasons}
    return Results(member.name, member.seed, done.status, stored, stale, unmeasured)


def _whole_tables(path: Path) -> set[str]:
    """The tables that are there, less any that was cut short after the run was finished."""
    if not (path / DONE).exists():
        return set(_lines(path))
    done = sound_done(path)
    if done is None:  # whatever damaged it may have cut the tables too, and now nothing can tell
        return set()
    if done.run not in (None, path.name):
        return set()
    return {name for name, lines in _lines(path).items() if lines >= done.lines.get(name, 0)}


def _lines(path: Path) -> dict[str, int]:
    """The length of each table that is not plainly damaged."""
    contents = {file.stem: file.read_bytes() for file in _table_files(path)}
    return {name: table.count(b"\n") for name, table in contents.items() if is_intact(table)}


def _table_files(path: Path) -> list[Path]:
    """Any other CSV file is the user's."""
    known = known_tables()
    return [file for file in sorted(path.glob("*.csv")) if file.stem in known]


def _reasons(path: Path) -> dict[str, str]:
    """Without this record, the tables count as missing, and are tried again."""
    try:
        return read_json(path / UNMEASURED, STUDY_FORMAT, _Unmeasured).reasons
    except DamagedError:
        return {}


def _versions(path: Path) -> dict[str, int]:
    """Without this record, tables count as first versions: at worst, they are measured again."""
    if not (path / VERSIONS).exists():
        return {}
    try:
        return read_json(path / VERSIONS, STUDY_FORMAT, _Versions).versions
    except DamagedError:
        return {}
