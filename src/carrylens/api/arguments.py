"""What the public functions accept."""

import os

from carrylens.exchange.live.tracking import Tracker
from carrylens.model.any_model import AnyModel
from carrylens.model.transformer import has_weights
from carrylens.runs.held import NO_STEPS, checked, held_run
from carrylens.runs.run import Run, load_run, warn_if_cut_short
from carrylens.support.errors import InputError
from carrylens.training.machine import choose_device

PathLike = str | os.PathLike[str]
RunLike = Run | AnyModel | Tracker | PathLike


def open_model(run: RunLike, step: int | None, device: str) -> AnyModel:
    if isinstance(run, AnyModel):
        if step is not None:
            raise InputError(NO_STEPS)
        return (checked(run) if has_weights(run) else run).to(choose_device(device))
    return open_run(run).model(step).to(choose_device(device))


def open_run(run: RunLike) -> Run:
    if isinstance(run, AnyModel):
        return held_run(run)
    if isinstance(run, Tracker):
        return run.run
    if isinstance(run, str | os.PathLike):
        run = load_run(run)
    if not isinstance(run, Run):
        raise InputError(
            f"give a run, its path, or a model from run.model(), not a {type(run).__name__}"
            + (
                ". For a module or function of your own, give carrylens.wrap(it)"
                if callable(run)
                else ""
            )
        )
    warn_if_cut_short(run)
    return run
