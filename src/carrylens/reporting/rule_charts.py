"""Charts of a model's rule: its votes, the mistakes that it predicts, and how it was learnt."""

from collections.abc import Mapping

import altair as alt
import pandas as pd

from carrylens.reporting.phase_chart import layered, only
from carrylens.reporting.seeds import side_by_side
from carrylens.reporting.style import (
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
from carrylens.rules.scoring import LOOK_BACK, RULE, TRUE_ADDITION
from carrylens.rules.terms import HAS_A_SAY, REACH

_OWN = "its own"
_BELOW = dict(
    zip([f"{n} below" for n in range(1, REACH + 1)], (BLUE, ORANGE, GREEN, RED, SKY), strict=True)
)
_EXPLANATIONS = {RULE: BLUE, f"closest {LOOK_BACK}": ORANGE, TRUE_ADDITION: GREY}
_PANELS_IN_A_ROW = 6


def rule_chart(vote_table: pd.DataFrame, score_table: pd.DataFrame) -> Chart:
    """Of one model. A rule that fits badly has no votes to show."""
    panels = [votes(vote_table)] if len(vote_table) else []
    return alt.vconcat(*panels, scores({"the model": score_table})).resolve_scale(
        color="independent"
    )


def votes(table: pd.DataFrame) -> Chart:
    table = _labelled(table[table.place - table.column <= REACH])
    return (
        alt.Chart(table[["panel", "source", "column_sum", "vote"]])
        .mark_line()
        .encode(
            x=alt.X(
                "column_sum:Q",
                title="the column's sum",
                axis=alt.Axis(values=[0, 9, 18]),
                scale=alt.Scale(domain=[0, 18], nice=False),
            ),
            y=alt.Y("vote:Q", title="vote for a carry"),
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
    table["questions"] += " questions"
    keys = ["questions", "explanation"]
    table = table.melt([*keys, "run"], ["recall", "precision"], "score", "share")
    means = table.groupby([*keys, "score"]).share.mean().reset_index()
    table["_offset"] = side_by_side(table.explanation, list(_EXPLANATIONS), table.run)
    means["_offset"] = side_by_side(means.explanation, list(_EXPLANATIONS))
    base = layered(seed=table, mean=means.assign(run="the mean")).encode(
        x=alt.X("score:N", title=None, sort=["recall", "precision"], axis=alt.Axis(labelAngle=0)),
        xOffset=alt.XOffset("_offset:Q", scale=alt.Scale(domain=[0, 1])),
        color=colour("explanation", _EXPLANATIONS),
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


def _labelled(table: pd.DataFrame) -> pd.DataFrame:
    distances = table.place - table.column
    return table.assign(
        panel="place " + table.place.astype(str),
        source=[f"{distance} below" if distance else _OWN for distance in distances],
    )


def _by_place(table: pd.DataFrame) -> alt.Facet:
    """High places first, as a number is written."""
    return alt.Facet("panel:N", sort=list(table.sort_values("place").panel.unique()[::-1]))


def _by_column(table: pd.DataFrame) -> alt.Color:
    present = set(table.source)
    colours = {name: tint for name, tint in ({_OWN: INK} | _BELOW).items() if name in present}
    return colour("source", colours, "column")
