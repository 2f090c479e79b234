"""Each run's measured tables in a study's folder. `docs/formats.md` describes the files."""

from collections.abc import Sequence
from pathlib import Path

import pandas as pd
from pydantic import Field

from carrylens.evidence.measurement import Measurement
from carrylens.evidence.results import Group, Results
from carrylens.runs.run import Run, Status, fingerprint
from carrylens.studies.stored.folder import (
    DONE,
    MEND,
    STUDY_FORMAT,
    UNMEASURED,
    VERSIONS,
    Member,
    results_path,
)
from carrylens.support.errors import DamagedError
from carrylens.support.files import (
    Document,
    is_intact,
    read_json,
    read_table,
    unmarked,
    way_out,
    write_json,
    write_table,
)

FIRST_VERSION = 1  # of a table that was stored with none


class Done(Document):
    """Vouches for the tables beside it."""

    status: Status
    lines: dict[str, int] = Field(default_factory=dict)  # of each table, as a cut one still parses
    fingerprint: str | None = None  # of a run that was given
    weights: str | None = None  # their fingerprint, for a run that is not kept
    run: str | None = None  # its name, which shows up results that were copied over another's


class _Versions(Document):
    versions: dict[str, int]  # of the measurement that made each table


class _Unmeasured(Document):
    reasons: dict[str, str]  # by table


def stale_tables(folder: Path, member: Member) -> list[Measurement]:
    """Those that are stored, but were made by another version of their measurement."""
    path = results_path(folder, member)
    versions = _versions(path)
    return _whole(
        path, [m for m in member.tables if versions.get(m.name, FIRST_VERSION) != m.version]
    )


def tables_to_measure(folder: Path, member: Member) -> list[Measurement]:
    """Those that are missing, cut short or stale, and that the model does not rule out."""
    path = results_path(folder, member)
    whole, reasons, stale = (
        _whole(path, member.tables),
        _reasons(path),
        stale_tables(folder, member),
    )
    return [m for m in member.tables if m in stale or not (m in whole or m.name in reasons)]


def is_done(folder: Path, member: Member) -> bool:
    """Whether its run was trained and measured to the end, by this version or another."""
    return (results_path(folder, member) / DONE).exists()


def save_table(folder: Path, member: Member, measurement: Measurement, table: pd.DataFrame) -> None:
    """The version goes second, so that a kill between the two never passes an old table as new."""
    path = results_path(folder, member)
    write_table(_file(path, measurement), table)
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
        _file(path, measurement).unlink()


def mark_done(folder: Path, member: Member, run: Run) -> None:
    path = results_path(folder, member)
    lines = {m.name: count for m in member.tables if (count := _lines(path, m))}
    done = {"format": STUDY_FORMAT, "status": run.status, "lines": lines, "run": member.name}
    if member.fingerprint is not None:
        done["fingerprint"] = member.fingerprint
    if not member.is_kept:
        done["weights"] = fingerprint(run.own_model())
    write_json(path / DONE, done)


def forget_results(folder: Path, member: Member) -> None:
    """`done.json` goes first, so that a kill never leaves a part of them vouched for."""
    path = results_path(folder, member)
    tables = [_file(path, measurement) for measurement in member.tables]
    for file in [path / DONE, *tables, path / VERSIONS, path / UNMEASURED]:
        file.unlink(missing_ok=True)


def sound_done(path: Path) -> Done | None:
    try:
        return read_json(path / DONE, STUDY_FORMAT, Done)
    except DamagedError:
        return None


def read_groups(folder: Path, members: Sequence[Member]) -> tuple[list[Group], list[str]]:
    """The finished runs by recipe, each with its member's tables; and the names of the others."""
    finished: dict[str, list[Member]] = {}
    for member in members:
        if is_done(folder, member):
            finished.setdefault(member.group, []).append(member)
    groups = []
    for name, seeds in finished.items():
        runs = tuple(_read_results(folder, member) for member in seeds)
        first = seeds[0]
        groups.append(Group(name, first.digits, first.recipe, runs, first.unusual_start))
    return groups, [member.name for member in members if not is_done(folder, member)]


def planned_groups(members: Sequence[Member]) -> list[Group]:
    """The same with no tables, and so with nothing read."""
    runs: dict[str, list[Results]] = {}
    for member in members:
        runs.setdefault(member.group, []).append(Results(member.name, member.seed, "", {}))
    by_group = {member.group: member for member in members}
    return [Group(name, m.digits, m.recipe, tuple(runs[name])) for name, m in by_group.items()]


def _read_results(folder: Path, member: Member) -> Results:
    path = results_path(folder, member)
    reasons = _reasons(path)
    unmeasured = {m: reasons[m.name] for m in member.tables if m.name in reasons}
    with way_out(MEND):
        done = read_json(path / DONE, STUDY_FORMAT, Done)
        if done.run not in (None, member.name):
            raise DamagedError(f"{path} holds the results of another run, {done.run}")
        whole = _whole(path, member.tables)
        for measurement in member.tables:
            if measurement.name in done.lines and measurement not in (*whole, *unmeasured):
                raise DamagedError(f"{_file(path, measurement)} is missing or truncated")
    stale, stored = frozenset(stale_tables(folder, member)), {}
    for measurement in whole:
        file = _file(path, measurement)
        with way_out("Delete it, and run the same study again."):
            table = read_table(file)
            absent = measurement.lacking(table)
            if absent and measurement not in stale:
                raise DamagedError(f"{file} lacks the column {absent[0]}")
        if not absent:  # a stale table of another shape cannot even be drawn
            stored[measurement] = unmarked(table) if measurement.is_users else table
    return Results(member.name, member.seed, done.status, stored, stale, unmeasured)


def _whole(path: Path, tables: Sequence[Measurement]) -> list[Measurement]:
    """Those of the tables that are there, less any that was cut short after the run was done."""
    expected: dict[str, int] = {}
    if tables and (path / DONE).exists():
        done = sound_done(path)
        # Whatever damaged it may have cut the tables too, and now nothing can tell.
        if done is None or done.run not in (None, path.name):
            return []
        expected = done.lines
    return [m for m in tables if _lines(path, m) >= expected.get(m.name, 1)]


def _lines(path: Path, measurement: Measurement) -> int:
    """The length of a table, or 0 if it is missing or plainly damaged."""
    file = _file(path, measurement)
    content = file.read_bytes() if file.exists() else b""
    return content.count(b"\n") if is_intact(content) else 0


def _file(path: Path, measurement: Measurement) -> Path:
    return path / f"{measurement.name}.csv"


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
