"""The figures that open the page of a grid: each result against each setting that varies."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import pandas as pd

from carrylens.evidence import tables
from carrylens.evidence.comparison import (
    PLACE,
    Compared,
    compare,
    is_number,
    pooled,
    settings_table,
)
from carrylens.evidence.results import Group
from carrylens.reporting.charts.style import Chart
from carrylens.reporting.comparison.axes import in_order, written
from carrylens.reporting.comparison.chart import MAX_PANELS, comparison_chart, panel_count
from carrylens.reporting.comparison.losses import loss_chart
from carrylens.reporting.comparison.words import readable, title_of
from carrylens.reporting.figure import COMPARISON, Figure
from carrylens.reporting.glossary import read_terms
from carrylens.training import drops

# Beyond these, a page would be slow to draw and to open. `Study.compare` can draw the rest.
MAX_DOTS = 12_000  # in one chart
MAX_FOLDED_DOTS = 60_000  # in all the further charts of a figure
MAX_TABLE_ROWS = 500
MAX_OWN_COLUMNS = 6
MAX_LOSS_CHARTS = 6
_ELSEWHERE = " Some are left out to keep this page light; Study.compare in Python draws any."

TERMS = read_terms(
    Path(__file__).with_name("terms.toml"),
    window=drops.WINDOW,
    level=drops.LEVEL,
    leading_level=drops.LEADING_LEVEL,
)


def comparison_figures(groups: Sequence[Group]) -> Iterator[Figure]:
    measured = dict.fromkeys(m for group in groups for run in group.runs for m in run.stored)
    if tables.DROPS in measured:
        caption = (
            "A digit drops when its training loss starts its steep fall from that of a guess, so "
            "lower is sooner. Place 0 is the units. A digit that never dropped is counted, and not "
            "taken for one that dropped at the last step."
        )
        table = pooled(groups, tables.DROPS)
        yield from _of_column(groups, table, "step", "drops", "When each digit drops", caption)
    if tables.LOSSES in measured:
        yield from _losses(groups)
    scores = pd.DataFrame(
        [(run.name, run.accuracy) for group in groups for run in group.runs],
        columns=["run", "accuracy"],
    )
    caption = "On uniform questions, at the end. A run that diverged counts, with earlier weights."
    yield from _of_column(groups, scores, "accuracy", "accuracy", "Whole answers right", caption)
    for measurement in measured:
        if measurement.is_users:
            yield from _of_own_table(groups, pooled(groups, measurement))


def _of_own_table(groups: Sequence[Group], table: pd.DataFrame) -> Iterator[Figure]:
    """Only if it has a row for each run, or for each place: other rows could mean anything."""
    if table.duplicated(list(table.columns.intersection(["run", PLACE]))).any():
        return
    taken = ["seed", PLACE, *settings_table(groups)]
    numbers = (
        table.select_dtypes("number").dropna(axis=1, how="all").columns.drop(taken, errors="ignore")
    )
    caption = "As your own function measured it, when training ended."
    if PLACE not in table:  # so that a recipe whose seeds all diverged is seen to be missing
        runs = pd.DataFrame({"run": [run.name for group in groups for run in group.runs]})
        table = runs.merge(table, how="left")
    for number, column in enumerate(numbers[:MAX_OWN_COLUMNS], 1):
        yield from _of_column(groups, table, column, f"measure-{number}", column, caption)


def _of_column(
    groups: Sequence[Group], table: pd.DataFrame, column: str, name: str, title: str, caption: str
) -> Iterator[Figure]:
    whole, on_axis = compare(groups, table, column), title_of(column, table)
    (label, first), *others = views = _views(whole)
    kept = others[: MAX_FOLDED_DOTS // max(len(first.seeds), 1)]
    more = tuple((own, comparison_chart(view, on_axis)) for own, view in kept)
    yield Figure(
        f"compare-{name}",
        f"{title}, {label}",
        caption + (_ELSEWHERE if len(kept) < len(views) - 1 else ""),
        comparison_chart(first, on_axis),
        more,
        COMPARISON,
        of_one_recipe=False,
        more_is="Other views of the same",
    )
    rows = readable(whole)
    caption = "The median over the seeds, and in brackets its 95% interval, if there are enough."
    caption = " ".join([caption, *whole.caveats])
    if len(rows) > MAX_TABLE_ROWS:
        caption += f" These are the first {MAX_TABLE_ROWS} of {len(rows):,} rows."
    yield Figure(
        f"compare-{name}-table",
        f"{title}, as a table",
        caption,
        rows.head(MAX_TABLE_ROWS),
        section=COMPARISON,
        of_one_recipe=False,
    )


def _views(whole: Compared) -> list[tuple[str, Compared]]:
    """With each setting in turn along the axis. Each has a label, such as "by lr, for place 2"."""
    settings = [name for name in whole.by if name != PLACE] or [PLACE]
    views = []
    for along in settings:
        by = (along, *(name for name in whole.by if name != along))
        for words, part in _small_enough(replace(whole, by=by)):
            views.append((f"by {along}" + (f", for {' and '.join(words)}" if words else ""), part))
    return views


def _small_enough(compared: Compared) -> Iterator[tuple[list[str], Compared]]:
    """Split it by the last of its `by`, until no part has more than three, or is too large."""
    is_light = panel_count(compared) <= MAX_PANELS and len(compared.seeds) <= MAX_DOTS
    if len(compared.by) == 1 or (len(compared.by) <= 3 and is_light):
        yield [], compared
        return
    *by, last = compared.by
    for value in in_order(compared.medians[last]):
        seeds, cells = (rows[rows[last] == value] for rows in (compared.seeds, compared.medians))
        for words, part in _small_enough(
            replace(compared, by=tuple(by), seeds=seeds, medians=cells)
        ):
            yield [*words, f"{last} {written(value)}"], part


def _losses(groups: Sequence[Group]) -> Iterator[Figure]:
    """For each setting that is a name, with the other settings held fixed."""
    settings = settings_table(groups)
    for setting in [name for name in settings.columns if not is_number(settings[name])]:
        others = [name for name in settings.columns if name != setting]
        points = settings[others].map(written).agg(tuple, axis=1) if others else None
        charts: list[tuple[str, Chart]] = []
        for point in [()] if points is None else points.unique()[:MAX_LOSS_CHARTS]:
            alike = [g for g in groups if points is None or points[g.name] == point]
            if any(run.has(tables.LOSSES) for group in alike for run in group.runs):
                losses = pooled(alike, tables.LOSSES).join(settings[[setting]], on="recipe")
                label = " and ".join(map(" ".join, zip(others, point, strict=True)))
                if len(losses):  # there are none if every seed diverged at once
                    steps = max(group.steps for group in alike)
                    charts.append((label, loss_chart(losses, setting, steps)))
        if not charts:
            continue
        (label, first), *more = charts
        is_cut = points is not None and points.nunique() > MAX_LOSS_CHARTS
        yield Figure(
            f"compare-losses-{setting}",
            f"The loss of each digit, by {setting}" + (f", for {label}" if label else ""),
            "Lower is better, and early steps get more room. A guess scores 2.30, or 0.69 where "
            "there are only two answers."
            + (f" Only {MAX_LOSS_CHARTS} points of the grid are drawn." if is_cut else ""),
            first,
            tuple(more),
            COMPARISON,
            of_one_recipe=False,
            more_is="The same for other settings",
        )
