"""One run of a study, to be trained again from its recipe."""

import warnings
from collections.abc import Sequence
from pathlib import Path

from carrylens.runs.run import Run, fingerprint
from carrylens.studies.experiment import Experiment
from carrylens.studies.stored.folder import PLAN, Member, results_path
from carrylens.studies.stored.plan import read_plan
from carrylens.studies.stored.results import sound_done
from carrylens.support.errors import InputError, InputWarning


def planned_run(path: Path, known: Sequence[Experiment]) -> tuple[Path, Member]:
    """The study and its member that `STUDY/NAME` or `STUDY/results/NAME` stands for."""
    folders = [folder for folder in path.absolute().parents[:2] if (folder / PLAN).exists()]
    if not folders:
        raise InputError(f"{path} is in no study; name a run as in out/sweep/results/quick-0")
    members = {member.name: member for member in read_plan(folders[0], known).members}
    if path.name not in members:
        raise InputError(f"the study has no run {path.name}; its first is {next(iter(members))}")
    if members[path.name].fingerprint or members[path.name].start:
        raise InputError(f"{path.name} is a fork or was given, so its recipe alone cannot make it")
    return folders[0], members[path.name]


def warn_if_different(run: Run, folder: Path, member: Member) -> None:
    done = sound_done(results_path(folder, member))
    if done and done.weights not in (None, fingerprint(run.own_model())):
        warnings.warn(
            f"{run.path} has the recipe and seed of {member.name}, but other weights than the "
            "sweep measured. That run was stacked, or had another processor or other versions",
            InputWarning,
            stacklevel=3,
        )
