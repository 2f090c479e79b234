"""Imported and hand-built models, stored as runs."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import pandas as pd

from carrylens.errors import InputError
from carrylens.model.transformer import Model
from carrylens.runs.files import (
    owning,
    write_table,
)
from carrylens.runs.run import COMPLETE, MANIFEST, Run, load_run, save_manifest
from carrylens.runs.tensors import write_tensors

Tables = Mapping[str, pd.DataFrame]  # by the name of their file


def save_model(model: Model, origin: str, out: Path) -> Run:
    return save_models(lambda _: model, [0], origin, out, {})


def save_models(
    model_at: Callable[[int], Model], steps: Sequence[int], origin: str, out: Path, tables: Tables
) -> Run:
    """Store models that were not trained here. Storing the same there again changes nothing."""
    run = Run(out, model_at(steps[-1]).config, origin, COMPLETE, steps[-1], tuple(steps))
    with owning(out, MANIFEST):
        there = load_run(out) if (out / MANIFEST).exists() else None
        if there and (there.checkpoints or there.recipe):
            alike = (there.config, there.checkpoints) == (run.config, run.checkpoints)
            same = alike and all(_same(there.model(step), model_at(step)) for step in steps)
            if there.recipe or not same:
                raise InputError(f"{out} already holds another run; choose a new folder")
            return there
        # Claim the folder first, or the weights left by a kill would pass for someone else's files.
        save_manifest(replace(run, checkpoints=()))
        for step in steps:
            write_tensors(run.checkpoint_path(step), model_at(step).weights)
        for name, table in tables.items():
            write_table(out / f"{name}.csv", table)
        save_manifest(run)
    return run


def _same(first: Model, second: Model) -> bool:
    return all(weight.equal(second.weights[name]) for name, weight in first.weights.items())
