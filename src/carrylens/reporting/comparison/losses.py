"""Each digit's loss over training, for the values of one setting side by side."""

import altair as alt
import pandas as pd

from carrylens.reporting.charts.notes import noted
from carrylens.reporting.charts.style import Chart, own_step_axes, step_axis
from carrylens.reporting.comparison.chart import ON_SCREEN, colour_of

MAX_SEEDS_DRAWN = 8
_HIGHEST = 3  # a loss far above a guess's would flatten all the rest


def loss_chart(losses: pd.DataFrame, setting: str, steps: int) -> Chart:
    """`losses` has `run`, `step`, `place`, `loss` and the setting, and one recipe to each value."""
    keys = [setting, "place", "step"]
    runs = losses.drop_duplicates("run").groupby(setting).run
    seeds = losses[losses.run.isin(runs.head(MAX_SEEDS_DRAWN))]
    # The record of a seed that diverged is shorter, and has other steps than the rest.
    cells = losses.groupby(keys, sort=False).loss.agg(["median", "size"]).reset_index()
    medians = cells[cells["size"] > cells[setting].map(runs.size()) / 2]
    medians = medians.rename(columns={"median": "loss"}).assign(run="median")
    rows = pd.concat([seeds, medians])[["run", *keys, "loss"]]
    rows = rows.assign(_hue=rows[setting], _panel="place " + rows.place.astype(str))

    lines = alt.Chart().encode(
        x=step_axis(steps),
        y=alt.Y("loss:Q", title="training loss", scale=alt.Scale(domain=[0, _HIGHEST], clamp=True)),
        color=colour_of(losses[setting], ON_SCREEN),
        detail="run:N",
    )
    panel = alt.layer(
        lines.transform_filter(alt.datum.run != "median").mark_line(strokeWidth=0.8, opacity=0.5),
        lines.transform_filter(alt.datum.run == "median").mark_line(strokeWidth=2.2),
    ).properties(width=280, height=170)
    order = [f"place {place}" for place in sorted(rows.place.unique())]
    chart = own_step_axes(panel.facet(alt.Facet("_panel:N", sort=order), data=rows, columns=3))
    most = runs.size().max()
    which = f", for the first {MAX_SEEDS_DRAWN} of {most}" if most > MAX_SEEDS_DRAWN else ""
    cut = f"Losses over {_HIGHEST} are drawn at {_HIGHEST}." if rows.loss.max() > _HIGHEST else ""
    return noted(chart, f"A thin line is a seed{which}. A thick line is the median of all.", cut)
