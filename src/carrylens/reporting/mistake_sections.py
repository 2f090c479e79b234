"""The figures of which sums a recipe's finished models get wrong, and how to read them."""

from collections.abc import Iterator

import pandas as pd

from carrylens.addition.shares import case_shares
from carrylens.claims import mechanism, shares
from carrylens.measurements import tables
from carrylens.measurements.results import Group
from carrylens.reporting import model_charts
from carrylens.reporting.figure import COMPUTING, Figure, mean_table
from carrylens.reporting.seeds import means
from carrylens.tasks import DIGIT_TASKS


def mistake_figures(group: Group) -> Iterator[Figure]:
    if group.has(tables.DEPTHS, tables.SCORING):
        yield Figure(
            "depth-accuracy",
            "How far a carry can travel",
            f"{scoring(group).capitalize()} accuracy by place and carry depth. A stronger colour "
            f"means more mistakes.{means(group)} {_rarity(group)}",
            model_charts.depth_accuracy(group),
            section=COMPUTING,
        )
    if group.has(tables.CASES, tables.LOOK_BACK, tables.SCORING, tables.SIMPLEST):
        yield from _mistakes(group)
    if group.digits > 1:
        yield _task_shares(group.digits)


def scoring(group: Group) -> str:
    """A wrapped function cannot be shown the true digits."""
    is_forced = group.runs[0][tables.SCORING].teacher_forced.notna().any()
    return "teacher-forced" if is_forced else "free-running"


def _rarity(group: Group) -> str:
    rarity = "On uniform questions, each depth after 1 is ten times rarer than the one before."
    recipe = group.recipe
    if recipe is None:
        return rarity
    if recipe.sum9_spread or (recipe.sum9_batches and recipe.sum9_columns):
        return f"{rarity} This recipe trains on enriched ones, where deep carries are commoner."
    if recipe.curriculum:
        return f"{rarity} This recipe's curriculum trains on other questions."
    return rarity


def _mistakes(group: Group) -> Iterator[Figure]:
    yield Figure(
        "mistakes",
        "Are its mistakes those of the paper's algorithm?",
        f"The first panel has {scoring(group)} accuracy by carry depth, beside the near misses "
        "with the same Sum9 columns. The second compares the model with look-back k, which is the "
        "five tasks blind to carries deeper than k, on questions rich in Sum9 columns."
        + means(group),
        model_charts.mistakes(group),
        claims=(mechanism.TASKS_SUFFICIENT,),
    )
    headings = {"teacher_forced": "teacher-forced", "free_running": "free-running"}
    yield Figure(
        "scoring",
        "Teacher-forced against free-running",
        "Digits right on uniform questions when the model reads the true digits before each, and "
        "when it reads its own." + means(group),
        mean_table(group, tables.SCORING, "place", **headings),
    )
    if len(simplest := group.runs[0][tables.SIMPLEST]):
        yield Figure(
            "simplest",
            "The simplest sums it gets wrong",
            f"Failures of {group.runs[0].name}, made plainer for as long as they still fail.",
            simplest.head(5),
        )


def _task_shares(digits: int) -> Figure:
    rows = [
        (place, *(f"{float(100 * case_shares(place)[task]):.4g}%" for task in DIGIT_TASKS))
        for place in range(digits)
    ]
    return Figure(
        "task-shares",
        "How often each task is needed",
        "The exact share of digits that each task settles, on uniform questions.",
        pd.DataFrame(rows, columns=["place", *DIGIT_TASKS]),
        claims=(shares.TASK_SHARES,),
    )
