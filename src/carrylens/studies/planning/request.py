"""What a user asks of a study, and the plan that does just that."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from carrylens.evidence.measurement import Measurement
from carrylens.runs.run import Run
from carrylens.studies.planning.members import plan_forks, plan_given, plan_training
from carrylens.studies.stored.folder import Member
from carrylens.studies.workers.options import WorkerOptions
from carrylens.support.errors import InputError
from carrylens.training.forks import StartLike
from carrylens.training.presets import DEFAULT_PRESET


@dataclass(frozen=True)
class Request:
    """The arguments of `carrylens.study`. An experiment's plan honours or refuses each."""

    presets: Sequence[str] = ()  # those stated, less the experiment's name
    seeds: int | Iterable[int] | None = None
    settings: Mapping[str, Any] = field(default_factory=dict)
    grid: Mapping[str, Sequence[Any]] = field(default_factory=dict)
    parents: Sequence[StartLike] | None = None  # to fork
    runs: Sequence[Run] = ()  # to study as they are
    seeds_of: str | Sequence[str] | None = None
    tables: Sequence[str | Measurement] = ()  # to measure besides; only `sweep` asks for any
    workers: WorkerOptions = field(default_factory=WorkerOptions)

    @property
    def shapes_recipes(self) -> bool:
        """Whether it has a say in what is trained, beyond the seeds."""
        return bool(self.presets or self.settings or self.grid) or self.parents is not None


def as_requested(request: Request) -> list[Member]:
    """The plan of an experiment that can be made on any runs: given, forked or newly trained."""
    if request.runs:
        if request.shapes_recipes or request.seeds is not None:
            raise InputError(
                "given runs are studied as they are: drop the preset, seeds and settings, and any "
                "start"
            )
        return plan_given(request.runs, request.seeds_of)
    if request.parents is None:
        presets = request.presets or [DEFAULT_PRESET]
        return plan_training(presets, request.seeds, request.settings, request.grid)
    if request.seeds is not None:
        raise InputError(
            "forks of one run are not independent seeds, so a study with a start takes no seeds. "
            "Give several runs as the start, or vary data_seed in a grid"
        )
    if len(request.presets) > 1:
        raise InputError("a study with a start takes one preset at most")
    preset = request.presets[0] if request.presets else None
    return plan_forks(request.parents, preset, request.settings, request.grid)
