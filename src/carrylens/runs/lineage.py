"""How a run came about, where its recipe alone does not say: forks, and further training."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from carrylens.runs.settings import StoredRecipe, recipe_settings
from carrylens.support.files import stored_path


@dataclass(frozen=True)
class Stage:
    """Steps that were trained with one recipe. They last until the next stage begins."""

    recipe: StoredRecipe
    seed: int
    threads: int  # another number of them rounds differently
    optimiser_start: int  # the step at which AdamW's moments were last 0
    versions: dict[str, str]

    @property
    def first_step(self) -> int:
        return self.recipe.start_step or 0


@dataclass(frozen=True)
class Start:
    """Where a fork came from."""

    run: Path | None  # None if it began from a model in memory
    step: int
    fingerprint: str = field(repr=False)  # of the weights that it began from
    stages: tuple[Stage, ...] = field(repr=False)  # how those were trained, as far as is known


def stage_document(stage: Stage) -> dict[str, Any]:
    return vars(stage) | {"recipe": recipe_settings(stage.recipe)}


def start_document(start: Start, folder: Path) -> dict[str, Any]:
    """For the fork in `folder`."""
    return {
        "run": None if start.run is None else stored_path(start.run, folder),
        "step": start.step,
        "fingerprint": start.fingerprint,
        "stages": [stage_document(stage) for stage in start.stages],
    }
