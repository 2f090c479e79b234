"""Where each run of a study is: in its folder, or where it was when it was given."""

import os
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from carrylens.errors import InputError
from carrylens.files import Document, read_json, write_json
from carrylens.runs.held import HeldRun
from carrylens.runs.identity import identity
from carrylens.runs.run import Run, load_run
from carrylens.runs.saving import save_model
from carrylens.studies.folder import STUDY_FORMAT, Member, results_path, run_path

GIVEN = "given.json"


class _Given(Document):
    paths: dict[str, str]  # from the study's folder, so that a project can be moved as a whole


def save_given(folder: Path, members: Sequence[Member], runs: Mapping[str, Run]) -> dict[str, Path]:
    """Note where the given runs are, by name. A model in memory is stored in the study's folder,
    unless it is wrapped: that could only be stored as a pickle."""
    paths = {}
    for member in members:
        run = None if member.wrapped else runs.get(member.name)
        if isinstance(run, HeldRun):
            run = save_model(run.model(), run.origin, run_path(folder, member))
        if run is not None:
            paths[member.name] = run.path.resolve()
    if paths:
        stored = {name: os.path.relpath(path, folder.resolve()) for name, path in paths.items()}
        write_json(folder / GIVEN, {"format": STUDY_FORMAT, "paths": stored})
    return paths


def find_run(folder: Path, member: Member) -> Run:
    """The very run that the study's tables describe."""
    if member.fingerprint is None:
        if not run_path(folder, member).exists():
            raise InputError(
                f"{run_path(folder, member)} was deleted, so its model cannot be measured. "
                f"Delete {results_path(folder, member)} too, and the same study trains it again."
            )
        return load_run(run_path(folder, member))
    if member.wrapped is not None and identity(member.wrapped) == member.fingerprint:
        return member.wrapped
    with suppress(InputError, KeyError):
        path = read_json(folder / GIVEN, STUDY_FORMAT, _Given).paths[member.name]
        run = load_run(folder.resolve() / path)
        if identity(run) == member.fingerprint:
            return run
    raise InputError(
        f"{member.name} was given to the study, and has since been moved or changed. Run the same "
        "study again, with the run where it is now. A wrapped model is not stored, so use the "
        "Study that this returns."
    )
