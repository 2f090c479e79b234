"""What the public functions accept."""

import os
import warnings

from carrylens.errors import InputWarning
from carrylens.model.transformer import Model
from carrylens.runs.run import TRAINING, Run, load_run
from carrylens.training.machine import choose_device

PathLike = str | os.PathLike[str]
RunLike = Run | PathLike


def open_model(run: RunLike, step: int | None, device: str) -> Model:
    return open_run(run).model(step).to(choose_device(device))


def open_run(run: RunLike) -> Run:
    run = run if isinstance(run, Run) else load_run(run)
    if run.status == TRAINING:
        warnings.warn(f"{run.path} has only trained up to step {run.step}", InputWarning, 3)
    return run
