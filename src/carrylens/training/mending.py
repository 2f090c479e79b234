"""Restore the damaged files of a trained run, by training it again.

A seed gives the same run again, but only on the same kind of machine, with the same libraries and
threads. So a finished run is trained again beside itself, and takes files from that copy only if
the copy agrees with all that is still sound.
"""

import shutil
import warnings
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from carrylens.errors import DamagedError, InputWarning
from carrylens.files import write_atomic
from carrylens.runs.run import TRAINING, Run, damaged_files, save_manifest
from carrylens.runs.tensors import same_tensors
from carrylens.training import record, repair

_COPY = ".mending"  # within the run, so that a kill does not cost the second training either


def mended(run: Run, train_into: Callable[[Path], Run]) -> Run:
    """The run with nothing damaged. The caller must own its folder."""
    damaged = damaged_files(run)
    if run.status == TRAINING and run.step > 0:
        damaged += [*record.damaged_state(run, damaged), *repair.damaged_finds(run)]
    if not damaged:
        return run
    cause = f"{damaged[0]} is missing, truncated or damaged"
    warnings.warn(f"{cause}; training the run again to restore it", InputWarning, stacklevel=2)
    if run.status == TRAINING:
        return _rewound(run)
    copy = train_into(run.path / _COPY)
    agrees = _agrees(run, copy, damaged)
    if agrees:
        for path in damaged:
            write_atomic(path, (copy.path / path.relative_to(run.path)).read_bytes())
    shutil.rmtree(copy.path)
    if not agrees:
        raise DamagedError(
            f"{cause}, and training here does not give the same run: it was made with another "
            "machine, version, stack or number of threads. Nothing was overwritten. Restore the "
            f"file from a copy, or move {run.path} away and repeat the command."
        )
    return run


def _rewound(run: Run) -> Run:
    """An unfinished run goes back to step 0, and writes all its files again on its way."""
    run = replace(run, step=0, checkpoints=())
    save_manifest(run)
    repair.forget_finds(run)
    return run


def _agrees(run: Run, copy: Run, damaged: list[Path]) -> bool:
    if (run.status, run.step, run.checkpoints) != (copy.status, copy.step, copy.checkpoints):
        return False
    for step in run.checkpoints:
        sound = run.checkpoint_path(step) not in damaged
        if sound and not same_tensors(run.model(step).weights, copy.model(step).weights):
            return False
    # The losses vouch for the steps after the last sound checkpoint.
    if run.path / "train.csv" not in damaged:
        return run.losses().equals(copy.losses())
    if run.path / "heldout.csv" not in damaged:
        return run.heldout().equals(copy.heldout())
    return run.checkpoint_path(run.checkpoints[-1]) not in damaged
