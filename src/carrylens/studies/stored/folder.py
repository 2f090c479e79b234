"""Where things are in a study's folder."""

from dataclasses import dataclass, field
from pathlib import Path

from carrylens.evidence.measurement import Measurement
from carrylens.runs.recipe import Recipe
from carrylens.runs.run import Run
from carrylens.support.files import SCRATCH
from carrylens.training.forks import Fork

STUDY_FORMAT = 1
PLAN = "study.json"
DONE = "done.json"
VERSIONS = "versions.json"
UNMEASURED = "unmeasured.json"
MEND = "Run the same study again, which restores the file."


@dataclass(frozen=True)
class Member:
    """One run of a study."""

    name: str
    group: str
    digits: int
    recipe: Recipe | None
    seed: int | None
    fingerprint: str | None = None  # of the weights, for a run that was given and not trained
    history: bool = False  # whether it was tracked, or imported with its checkpoints
    start: str | None = None  # the fingerprint of the weights from which the study forks it
    unusual_start: str = ""  # as in `Group`
    tables: tuple[Measurement, ...] = ()  # to measure. A plan leaves it empty for the usual ones
    is_kept: bool = True  # False if the run is deleted, or never written, once it is measured
    fork: Fork | None = field(default=None, compare=False)  # how to make it; never stored
    local_run: Run | None = field(default=None, compare=False)  # if only this process has it

    def was_trained_as(self, run: Run) -> bool:
        """Whether the run is the one that the study planned under this name."""
        start = run.start.fingerprint if run.start else None
        return (run.recipe, run.seed, start) == (self.recipe, self.seed, self.start)


def run_path(folder: Path, member: Member) -> Path:
    return folder / ("runs" if member.is_kept else f"{SCRATCH}runs") / member.name


def results_path(folder: Path, member: Member) -> Path:
    return folder / "results" / member.name
