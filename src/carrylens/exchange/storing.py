"""Store imported checkpoints as a run. Several of them are scored, which gives it a history."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from pathlib import Path

import pandas as pd

from carrylens.addition.questions import Questions
from carrylens.errors import InputError
from carrylens.exchange.formats import completed
from carrylens.exchange.importing import Told, read_model
from carrylens.model.config import weight_shapes
from carrylens.model.transformer import Model
from carrylens.runs.run import Run
from carrylens.runs.saving import save_models
from carrylens.training import heldout


def store_files(
    files: Mapping[int, Path], told: Told, origin: str, out: Path, on_file: Callable[[int], None]
) -> Run:
    """Nothing is written until every file has been read and found sound."""
    final, losses = read_model(files[max(files)], told)
    tables = {"logged": pd.DataFrame({"loss": losses}).reset_index(names="step")} if losses else {}
    if len(files) == 1:
        return save_models(lambda _: final, [0], origin, out, tables)
    config = final.config
    # The last checkpoint, which can add, has settled what an early one could not.
    told = replace(told, heads=config.heads, activation=config.activation, digits=config.digits)

    def model_at(step: int) -> Model:
        model, _ = read_model(files[step], told)
        shapes = {name: tuple(weight.shape) for name, weight in model.weights.items()}
        if model.config.layers != config.layers or shapes.items() - weight_shapes(config).items():
            raise InputError(
                f"{files[step]} and {files[max(files)]} are models of different shapes"
            )
        return completed(config, model.weights)  # biases start at 0, where they count as absent

    questions = heldout.make_heldout(config.digits, Questions.parse([], config.digits))
    cases, answers, places = [], [], []
    for done, step in enumerate(files, 1):
        model = model_at(step)
        cases += heldout.score_cases(model, questions, step)
        answers += heldout.score_answers(model, questions.splits, step)
        places.append(heldout.place_losses(model, questions.splits["test"]))
        on_file(done)
    history = heldout.history_tables(pd.DataFrame(places, list(files)), cases, answers)
    return save_models(model_at, list(files), origin, out, {**tables, **history})
