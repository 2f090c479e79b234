"""What `import carrylens` offers: each command as a function. A run may be given by its path."""

import os
import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from carrylens.addition.families import find_families
from carrylens.addition.questions import Questions
from carrylens.addition.tasks import SUM9
from carrylens.analysis import ablation as _ablation
from carrylens.analysis import accuracy as _accuracy
from carrylens.analysis.accuracy import Answer, Evaluation
from carrylens.analysis.layout_check import layout_doubt
from carrylens.analysis.neurons import TOP, neuron_table
from carrylens.analysis.phases import Phases, curve_phases, run_phases
from carrylens.claims.finding import Finding
from carrylens.errors import DivergedError, InputError, InputWarning, StudyError
from carrylens.model.interventions import Intervention
from carrylens.progress import progress_bar
from carrylens.reporting.curve_charts import phase_chart
from carrylens.reporting.style import Chart, save_chart
from carrylens.runs.curves import read_curves
from carrylens.runs.importers import read_model
from carrylens.runs.run import TRAINING, Run, load_run, save_model
from carrylens.studies.plan import plan_given, plan_training
from carrylens.studies.study import Study, report, run_study
from carrylens.training.loop import train_run
from carrylens.training.presets import preset_recipe

__all__ = [
    "Answer",
    "DivergedError",
    "Evaluation",
    "Finding",
    "InputError",
    "InputWarning",
    "Intervention",
    "Phases",
    "Questions",
    "Run",
    "Study",
    "StudyError",
    "ablate",
    "ask",
    "evaluate",
    "import_run",
    "load_run",
    "neurons",
    "phases",
    "plot",
    "report",
    "study",
    "train",
]

PathLike = str | os.PathLike[str]
RunLike = Run | PathLike


def train(
    preset: str = "quick",
    *,
    out: PathLike,
    seed: int = 0,
    device: str = "cpu",
    threads: int | None = None,
    progress: bool = True,
    **settings: Any,
) -> Run:
    """Train a preset, with any setting overridden, such as `steps=500`. Call again to resume."""
    recipe = preset_recipe(preset, settings)
    with progress_bar("training", recipe.steps, progress) as update:
        return train_run(
            recipe,
            seed,
            Path(out),
            preset,
            device,
            threads,
            lambda step, loss: update(step, f"step {step:,}, loss {loss:.3f}"),
        )


def import_run(
    file: PathLike,
    *,
    out: PathLike,
    layout: str = "standard",
    heads: int | None = None,
    activation: str = "relu",
) -> Run:
    """Store a checkpoint as a run. Warns if its accuracy suggests the wrong layout."""
    model = read_model(Path(file), layout, heads, activation.lower())
    run = save_model(model, Path(file).name, Path(out))
    if doubt := layout_doubt(model):
        warnings.warn(doubt, InputWarning, stacklevel=2)
    return run


def evaluate(
    run: RunLike, *, questions: int = 200_000, seed: int = 0, step: int | None = None
) -> Evaluation:
    """Accuracy on uniform questions: whole answers, each place, and each place by carry depth."""
    return _accuracy.evaluate(_open(run).model(step), questions, seed)


def ask(
    run: RunLike,
    question: str,
    interventions: Sequence[Intervention] = (),
    *,
    step: int | None = None,
) -> Answer:
    """The greedy answer to a sum such as "22662+22342"."""
    return _accuracy.ask(_open(run).model(step), question, interventions)


def phases(source: RunLike) -> Phases:
    """Phase changes in a run's digits, or in a file of curves."""
    if isinstance(source, Run) or Path(source).is_dir():
        return run_phases(_open(source))
    return curve_phases(read_curves(Path(source)))


def plot(found: Phases, path: PathLike | None = None) -> Chart:
    """An Altair chart of curves and their changes, also saved if given an SVG, PNG or PDF path."""
    chart = phase_chart(found.curves, found.changes, found.spikes, found.digits)
    if path is not None:
        save_chart(chart, Path(path))
    return chart


def neurons(
    run: RunLike,
    *,
    task: str | None = None,
    column: int | None = None,
    top: int = TOP,
    step: int | None = None,
) -> pd.DataFrame:
    """The neurons that each question family singles out, by the paper's method and by contrast."""
    model = _open(run).model(step)
    return neuron_table(model, find_families(model.config.digits, task, column), top)


def ablate(
    run: RunLike,
    *,
    task: str | None = None,
    column: int | None = None,
    ablations: Sequence[str] = tuple(_ablation.ABLATIONS),
    sizes: Sequence[int] | None = None,
    heads: Sequence[int] = (),
    neurons: Sequence[int] = (),
    layer: int = 0,
    step: int | None = None,
) -> pd.DataFrame:
    """Remove a task's top neurons, or else the given heads and neurons, and score the carry."""
    model = _open(run).model(step)
    families = find_families(model.config.digits, task, column)
    if task is None:  # Sum9 questions have no carry to lose
        families = [family for family in families if family.task != SUM9]
    if not len(heads) and not len(neurons):
        return _ablation.ablation_table(model, families, ablations, sizes)
    if sizes is not None:
        raise InputError("give either sizes, or heads and neurons, but not both")
    return _ablation.ablate_units(model, families, ablations, layer, heads, neurons)


def study(
    *runs: RunLike,
    out: PathLike,
    preset: str | Sequence[str] | None = None,
    seeds: int | None = None,
    jobs: int | None = None,
    device: str = "cpu",
    progress: bool = True,
    **settings: Any,
) -> Study:
    """Judge every claim and write the report, on the given runs or else on newly trained ones.

    By default it trains 8 seeds of `quick`. Called again, it does only what is left to do.
    """
    opened = [_open(run) for run in runs]
    if not opened:
        presets = [preset] if isinstance(preset, str) else preset or ["quick"]
        members, given = plan_training(presets, 8 if seeds is None else seeds, settings), {}
    elif preset or seeds is not None or settings:
        raise InputError("given runs are studied as they are: drop the preset, seeds and settings")
    else:
        members = plan_given(opened)
        given = {m.name: run.path.resolve() for m, run in zip(members, opened, strict=True)}
    with progress_bar("study", len(members), progress) as update:
        return run_study(
            Path(out),
            members,
            given,
            jobs,
            device,
            lambda done: update(done, f"of {len(members)} runs" * (len(members) > 1)),
        )


def _open(run: RunLike) -> Run:
    run = run if isinstance(run, Run) else load_run(run)
    if run.status == TRAINING:
        warnings.warn(f"{run.path} has only trained up to step {run.step}", InputWarning, 3)
    return run
