"""The phase changes of anyone's curves, as tables. `learning/` adds what only a run can tell."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass, field, fields

import numpy as np
import pandas as pd

from carrylens.curves.delay import delays
from carrylens.curves.detector import Change, Detection, Guess, Spike, detect
from carrylens.curves.names import ACCURACY, OTHER, kind_of, place_of
from carrylens.curves.reading import Curve
from carrylens.progress import progress_bar

POINTS = 300  # enough to draw a curve
QUIET_POINTS = 100_000  # so few are searched too soon to need a progress bar


@dataclass(frozen=True, eq=False)
class Phases:
    """The phase changes of some curves. Rows name theirs in `curve`."""

    names: tuple[str, ...]
    changes: pd.DataFrame  # step, onset, end, before, after, and intervals; for a run, task too
    spikes: pd.DataFrame  # step, peak, level
    curves: pd.DataFrame  # step, value: averaged down for drawing
    grokking: pd.DataFrame  # for each pair of a train and a test loss: fitted, generalised, delay
    digits: int | None = None  # set if the curves are a run's
    # Lasting turns for the worse, with the columns of a change.
    setbacks: pd.DataFrame = field(default_factory=lambda: _table(Change, {}))
    kinds: Mapping[str, str] = field(default_factory=dict)  # by name: loss, accuracy or other
    skipped: tuple[str, ...] = ()  # the curves that were not searched, being of kind other
    # By name: the file, folder, sheet or key that a curve is from, if the runs can share a panel.
    runs: Mapping[str, str] = field(default_factory=dict)


def curve_phases(
    curves: Sequence[Curve],
    *,
    search_all: bool = False,
    guesses: Mapping[str, Guess] | None = None,
    progress: bool = False,
) -> Phases:
    """Search the losses and accuracies. With `search_all`, the others too, as losses."""
    kinds = {curve.name: kind_of(curve.name) for curve in curves}
    searched = [curve for curve in curves if search_all or kinds[curve.name] != OTHER]
    found = _search(searched, guesses or {}, progress)
    return Phases(
        names=tuple(kinds),
        changes=_table(Change, {name: found[name].changes for name in found}),
        spikes=_table(Spike, {name: found[name].spikes for name in found}),
        curves=pd.concat([_thinned(curve) for curve in curves], ignore_index=True),
        grokking=delays(curves),
        setbacks=_table(Change, {name: found[name].setbacks for name in found}),
        kinds=kinds,
        skipped=tuple(name for name in kinds if name not in found),
        runs=_runs(searched),
    )


def _search(
    curves: Sequence[Curve], guesses: Mapping[str, Guess], progress: bool
) -> dict[str, Detection]:
    found: dict[str, Detection] = {}
    is_long = sum(len(curve.steps) for curve in curves) > QUIET_POINTS
    with progress_bar("searching curves", len(curves), progress and is_long) as update:
        for curve in curves:
            found[curve.name] = detect(
                curve.steps,
                curve.values,
                higher_is_better=kind_of(curve.name) == ACCURACY,
                guess=guesses.get(curve.name),
                on_progress=lambda share: update(len(found) + share, ""),
            )
            update(len(found), "")
    return found


def _runs(curves: Sequence[Curve]) -> dict[str, str]:
    shares_axis = len({curve.axis.unit for curve in curves}) == 1
    if shares_axis and all(curve.run for curve in curves):
        return {curve.name: curve.run for curve in curves}
    return {}


def with_places(table: pd.DataFrame) -> pd.DataFrame:
    """Add the column `place` to a table that names curves, so that it joins with any other."""
    if "curve" not in table:
        return table
    return table.assign(place=pd.array([place_of(name) for name in table.curve], dtype="Int64"))


def _table(
    row_type: type[Change | Spike], by_curve: Mapping[str, Iterable[Change | Spike]]
) -> pd.DataFrame:
    rows = [{"curve": name} | asdict(row) for name in by_curve for row in by_curve[name]]
    return pd.DataFrame(rows, columns=["curve", *(column.name for column in fields(row_type))])


def _thinned(curve: Curve) -> pd.DataFrame:
    """Means over stretches that grow with the step, as most happens early."""
    table = pd.DataFrame({"step": curve.steps, "value": curve.values})
    if len(table) > POINTS:
        progress = np.arange(len(table)) / len(table)
        table = table.groupby((np.sqrt(progress) * POINTS).astype(int)).mean()
    return table.assign(curve=curve.name)[["curve", "step", "value"]]
