"""The one model that a study's page can run, with as many of its checkpoints as fit."""

import base64
import math
import warnings
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import BaseModel

from carrylens.errors import DamagedError, InputError, InputWarning
from carrylens.files import Document, read_json, write_json
from carrylens.model.config import weight_shapes
from carrylens.model.support import ORDINARY, supports
from carrylens.runs.run import Run, load_run
from carrylens.runs.settings import config_settings
from carrylens.studies.folder import STUDY_FORMAT, Member, run_path
from carrylens.studies.stored_plan import read_plan
from carrylens.studies.stored_results import is_done

EXPLORED = "explorer.json"
MAX_WEIGHTS = 750_000  # in all its checkpoints: 4 MB of the page


class _Checkpoint(BaseModel):
    step: int
    weights: dict[str, str]


class _Explored(Document):
    run: str
    config: dict[str, Any]
    checkpoints: list[_Checkpoint]


def save_explored(folder: Path, members: Sequence[Member], given: Mapping[str, Path]) -> None:
    """Keep the first finished run that is small enough. A given run may not be at hand later."""
    for member in members:
        if not is_done(folder, member):
            continue
        with suppress(InputError):  # its results stand even if its checkpoints were deleted
            run = load_run(given.get(member.name) or run_path(folder, member))
            room = MAX_WEIGHTS // sum(map(math.prod, weight_shapes(run.config).values()))
            if room and supports(ORDINARY, run.config) and run.config.layout.has_leading_digit:
                write_json(folder / EXPLORED, explored_document(member.name, run, room))
                return


def read_explored(folder: Path) -> dict[str, Any] | None:
    """A damaged file is made again, if the study holds a run to make it from."""
    path = folder / EXPLORED
    if not path.exists():
        return None
    with suppress(DamagedError):
        return read_json(path, STUDY_FORMAT, _Explored).model_dump()
    save_explored(folder, read_plan(folder), {})
    try:
        return read_json(path, STUDY_FORMAT, _Explored).model_dump()
    except DamagedError as error:
        remedy = "The page has no explorer until the same study is run again."
        warnings.warn(f"{error}. {remedy}", InputWarning, stacklevel=2)
        return None


def explored_document(name: str, run: Run, room: int) -> dict[str, Any]:
    # Spaced as squares, like the charts' axis: most happens early.
    wanted = np.linspace(1, 0, room) ** 2 * run.checkpoints[-1]
    nearest = sorted({min(run.checkpoints, key=lambda step: abs(step - at)) for at in wanted})
    return {
        "format": STUDY_FORMAT,
        "run": name,
        "config": config_settings(run.config) | {"layout": run.config.layout.slots},
        "checkpoints": [{"step": step, "weights": _encoded(run, step)} for step in nearest],
    }


def _encoded(run: Run, step: int) -> dict[str, str]:
    """Little-endian float32, in base64."""
    weights = run.model(step).weights.items()
    return {n: base64.b64encode(w.numpy().astype("<f4").tobytes()).decode() for n, w in weights}
