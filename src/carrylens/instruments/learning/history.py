"""A run's record as that of one operation, under the task names of addition."""

from dataclasses import replace

import pandas as pd

from carrylens.arithmetic.operations.operation import Operation
from carrylens.arithmetic.operations.tables import operations_of, own_rows
from carrylens.instruments.learning.timeline import uniform_mean
from carrylens.model.by_operation import config_for, model_for
from carrylens.runs.held import HeldRun
from carrylens.runs.run import Run


def run_for(operation: Operation, run: Run) -> Run:
    """The same run, whose models are to be asked this operation's questions alone."""
    if run.config.layout.operations == (operation,):
        return run
    run = replace(run, config=config_for(operation, run.config))
    return replace(run, held=model_for(operation, run.held)) if isinstance(run, HeldRun) else run


def own_heldout(run: Run) -> pd.DataFrame:
    return own_rows(run.heldout(), run.config.operation)


def own_answers(run: Run) -> pd.DataFrame:
    return own_rows(run.answers(), run.config.operation)


def own_losses(run: Run, heldout: pd.DataFrame) -> pd.DataFrame:
    """As `Run.losses`. A mixed run's batches hold both operations, so it gives held-out losses.
    So does a run of many lengths, whose batches each lack some places.

    `heldout` is the run's whole record, which shows it to be mixed even if it is seen as one part.
    """
    has_many_lengths = any(stage.recipe.min_digits for stage in run.stages)
    if len(operations_of(heldout)) <= 1 and not has_many_lengths:
        return run.losses()
    config, losses = run.config, {}
    own = own_rows(heldout, config.operation)
    for place in config.places:
        shares = config.operation.case_shares(config.digits, place)
        losses[f"place_{place}"] = uniform_mean(own, place, "loss", shares)
    return pd.DataFrame(losses).reset_index()
