"""Imported and hand-built models, stored as runs."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import pandas as pd

from carrylens.model.transformer import Model
from carrylens.runs.run import COMPLETE, MANIFEST, Run, damaged_files, load_run, save_manifest
from carrylens.runs.tensors import write_tensors
from carrylens.support.errors import InputError
from carrylens.support.files import owning, write_table

Tables = Mapping[str, pd.DataFrame]  # by the name of their file


def save_model(model: Model, origin: str, out: Path) -> Run:
    return save_models(lambda _: model, [0], origin, out, {})


def save_models(
    model_at: Callable[[int], Model], steps: Sequence[int], origin: str, out: Path, tables: Tables
) -> Run:
    """Store models that were not trained here. Storing the same again only mends damaged files."""
    run = Run(out, model_at(steps[-1]).config, origin, COMPLETE, steps[-1], tuple(steps))
    with owning(out, MANIFEST):
        there = load_run(out) if (out / MANIFEST).exists() else None
        if there and (there.history_steps or there.recipe):
            _store_again(there, run, model_at, tables)
            return there
        # Claim the folder first, or the weights left by a kill would pass for someone else's files.
        save_manifest(replace(run, checkpoints=()))
        for step in steps:
            write_tensors(run.checkpoint_path(step), model_at(step).weights)
        for name, table in tables.items():
            write_table(out / f"{name}.csv", table)
        save_manifest(run)
    return run


def _store_again(there: Run, run: Run, model_at: Callable[[int], Model], tables: Tables) -> None:
    another = InputError(f"{run.path} already holds another run; choose a new folder")
    if there.recipe or (there.config, there.checkpoints) != (run.config, run.checkpoints):
        raise another
    damaged = damaged_files(there)
    lost = [step for step in run.checkpoints if run.checkpoint_path(step) in damaged]
    sound = [step for step in run.checkpoints if step not in lost]
    if not all(_same(there.own_model(step), model_at(step)) for step in sound):
        raise another
    if lost and there.origin != run.origin:  # nothing else can tell whose those weights were
        raise another
    for step in lost:
        write_tensors(run.checkpoint_path(step), model_at(step).weights)
    for name, table in tables.items():
        if run.path / f"{name}.csv" in damaged:
            write_table(run.path / f"{name}.csv", table)


def _same(first: Model, second: Model) -> bool:
    return all(weight.equal(second.weights[name]) for name, weight in first.weights.items())
