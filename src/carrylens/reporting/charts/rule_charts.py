"""Charts of a model's rule: its votes, the mistakes that it predicts, and how it was learnt."""

from collections.abc import Mapping, Sequence

import altair as alt
import pandas as pd

from carrylens.arithmetic.operations.adding import ADDITION
from carrylens.arithmetic.operations.operation import Operation
from carrylens.arithmetic.operations.tables import ANSWER_SIGN, own_rows
from carrylens.instruments.rule.scoring import LOOK_BACK, RULE
from carrylens.instruments.rule.terms import HAS_A_SAY, REACH
from carrylens.reporting.charts.phase_chart import layered, only
from carrylens.reporting.charts.style import (
    BLUE,
    GREEN,
    GREY,
    INK,
    ORANGE,
    RED,
    SKY,
    Chart,
    colour,
    own_step_axes,
    share_axis,
    step_axis,
)
from carrylens.reporting.seeds import side_by_side

_OWN = "its own"
_BELOW = dict(
    zip([f"{n} below" for n in range(1, REACH + 1)], (BLUE, ORANGE, GREEN, RED, SKY), strict=True)
)
_EXPLANATIONS = {RULE: BLUE, f"closest {LOOK_BACK}": ORANGE}
_PANELS_IN_A_ROW = 6


def rule_chart(
    vote_table: pd.DataFrame, score_table: pd.DataFrame, operations: Sequence[Operation]
) -> Chart:
    """Of one model. A rule that fits badly has no votes to show."""
    panels = []
    for operation in operations:
        own_votes = own_rows(vote_table, operation)
        own = [votes(own_votes, operation)] if len(own_votes) else []
        own.append(scores({"the model": own_rows(score_table, operation)}))
        if len(operations) > 1:
            own[0] = own[0].properties(title=operation.title.capitalize())
        panels += own
    return alt.vconcat(*panels).resolve_scale(color="independent")


def votes(table: pd.DataFrame, operation: Operation = ADDITION) -> Chart:
    table = _labelled(table[_distances(table) <= REACH])
    ticks = sorted(operation.column_value(total) for total in (0, 9, 18))
    lines = alt.Chart(table.filter(["panel", "source", ANSWER_SIGN, "column_sum", "vote"]))
    if ANSWER_SIGN in table:
        signs = alt.Scale(domain=["positive", "negative", "either"], range=[[1, 0], [4, 3], [1, 2]])
        dashes = alt.StrokeDash(f"{ANSWER_SIGN}:N", title="answer", scale=signs)
        lines = lines.encode(strokeDash=dashes)
    return (
        lines.mark_line()
        .encode(
            x=alt.X(
                "column_sum:Q",
                title=f"the column's {operation.noun}",
                axis=alt.Axis(values=ticks),
                scale=alt.Scale(domain=[ticks[0], ticks[-1]], nice=False),
            ),
            y=alt.Y("vote:Q", title=f"vote for a {operation.carry}"),
            color=_by_column(table),
        )
        .properties(width=140, height=190)
        .facet(_by_place(table), columns=_PANELS_IN_A_ROW)
    )


def scores(by_run: Mapping[str, pd.DataFrame]) -> Chart:
    table = pd.concat(own.assign(run=run) for run, own in by_run.items())
    table["explanation"] = table.explanation.str.replace(
        rf"{LOOK_BACK} \d+", f"closest {LOOK_BACK}", regex=True
    )
    explanations = _EXPLANATIONS | {table.explanation.iloc[-1]: GREY}  # the true answer comes last
    table["questions"] += " questions"
    keys = ["questions", "explanation"]
    table = table.melt([*keys, "run"], ["recall", "precision"], "score", "share")
    means = table.groupby([*keys, "score"]).share.mean().reset_index()
    table["_offset"] = side_by_side(table.explanation, list(explanations), table.run)
    means["_offset"] = side_by_side(means.explanation, list(explanations))
    base = layered(seed=table, mean=means.assign(run="the mean")).encode(
        x=alt.X("score:N", title=None, sort=["recall", "precision"], axis=alt.Axis(labelAngle=0)),
        xOffset=alt.XOffset("_offset:Q", scale=alt.Scale(domain=[0, 1])),
        color=colour("explanation", explanations),
    )
    y = share_axis("share", "wrong digits shared with the model")
    return (
        alt.layer(
            only(base, "mean").mark_bar(opacity=0.35, size=34).encode(y=y),
            only(base, "seed").mark_point(filled=True, size=18, opacity=0.8).encode(y=y),
        )
        .properties(width=300, height=190)
        .facet(alt.Facet("questions:N", sort="descending"), columns=2)
    )


def says(history: pd.DataFrame) -> Chart:
    table = _labelled(history.assign(say=history.say.clip(0, 1)))
    base = alt.Chart(table[["panel", "source", "step", "say"]])
    lines = base.mark_line().encode(
        x=step_axis(history.step.max()), y=share_axis("say", "say"), color=_by_column(table)
    )
    bar = base.mark_rule(color=GREY, strokeDash=[4, 3]).encode(y=alt.datum(HAS_A_SAY))
    panel = alt.layer(bar.transform_sample(1), lines).properties(width=270, height=120)
    return own_step_axes(panel.facet(_by_place(table), columns=3))


def _distances(table: pd.DataFrame) -> "pd.Series[int]":
    """The sign lies just above the top column, as the leading digit does."""
    return table.place.clip(upper=table.column.max() + 1) - table.column


def _labelled(table: pd.DataFrame) -> pd.DataFrame:
    is_sign = table.place > table.column.max() + 1
    return table.assign(
        panel=("place " + table.place.astype(str)).mask(is_sign, "the sign"),
        source=[f"{distance} below" if distance else _OWN for distance in _distances(table)],
    )


def _by_place(table: pd.DataFrame) -> alt.Facet:
    """High places first, as a number is written."""
    return alt.Facet("panel:N", sort=list(table.sort_values("place").panel.unique()[::-1]))


def _by_column(table: pd.DataFrame) -> alt.Color:
    present = set(table.source)
    colours = {name: tint for name, tint in ({_OWN: INK} | _BELOW).items() if name in present}
    return colour("source", colours, "column")
