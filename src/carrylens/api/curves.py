"""Public functions on curves. A file of curves needs no PyTorch, so runs are imported late."""

import io
import os
import re
import warnings
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeGuard, cast

from carrylens.curves.direction import KINDS
from carrylens.curves.names import kind_of_file, listed, place_of
from carrylens.curves.phases import CROWDED, NO_DIRECTION, Phases, curve_phases, with_places
from carrylens.curves.readers.cells import is_list
from carrylens.curves.readers.formats import is_run
from carrylens.curves.readers.reading import read_curves
from carrylens.support.errors import InputError, InputWarning

if TYPE_CHECKING:
    from numpy.typing import ArrayLike

    from carrylens.api.arguments import PathLike, RunLike
    from carrylens.api.comparing import Comparison
    from carrylens.instruments.rule.rule import Rule
    from carrylens.reporting.charts.style import Chart

    CurveData = ArrayLike | Mapping[Any, Any] | Sequence[Any]

_NAMELESS = re.compile(r"value|curve \d+", re.IGNORECASE)


def phases(
    source: "RunLike | CurveData",
    *,
    column: str | Sequence[str] = (),
    better: str | None = None,
    progress: bool = True,
) -> Phases:
    """Phase changes, setbacks and spikes in a run's digits, or in anyone's curves.

    `source` is a run; a file of curves or a folder of logs, or a list of those; or a DataFrame,
    a Series, an array, a list of records, or a dict of any of these.

    `column` is one or more names, in which `*` and `?` are wildcards. Only those curves are read,
    and each is searched whatever its kind.

    `better` is "higher" or "lower". It holds for the curves that `column` picks, or without that,
    for those whose names do not say.
    """
    patterns = [column] if isinstance(column, str) else list(column or ())
    if isinstance(source, Iterator) and not isinstance(source, io.IOBase):  # as from `Path.glob`
        source = list(source)
    _refuse_several_runs(source)
    if isinstance(source, list | tuple) and len(source) == 1 and _is_path(source[0]):
        source = source[0]
    if _holds_curves(source):
        found = _curve_phases(source, patterns, better, progress)
    else:
        found = _run_phases(cast("RunLike", source), patterns, better, progress)
    # The tables alone would look complete.
    for caveat in (CROWDED, NO_DIRECTION):
        if names := [name for name, own in found.caveats.items() if caveat in own]:
            warnings.warn(f"{listed(names)}: {caveat}", InputWarning, stacklevel=2)
    if all(place_of(name) is None for name in found.names):
        return found
    return replace(
        found,
        curves=with_places(found.curves),
        changes=with_places(found.changes),
        setbacks=with_places(found.setbacks),
        spikes=with_places(found.spikes),
        gradual=with_places(found.gradual),
    )


def _refuse_several_runs(source: object) -> None:
    if not isinstance(source, Mapping | list | tuple):
        return
    first = next(iter(source.values() if isinstance(source, Mapping) else source), None)
    # By its module, as importing `Run` and `Tracker` would import PyTorch.
    if type(first).__module__.startswith(("carrylens.runs.", "carrylens.exchange.")):
        raise InputError(
            "runs and trackers are read one at a time. To compare several, give the train.csv in "
            "the folder of each"
        )


def _is_path(source: object) -> TypeGuard["PathLike"]:
    return isinstance(source, str | os.PathLike)


def _holds_curves(source: object) -> bool:
    """Whether it is anyone's curves, and not a run or a model."""
    if _is_path(source):
        return not is_run(Path(source))
    return isinstance(source, Mapping) or is_list(source)


def _curve_phases(
    source: object, patterns: Sequence[str], better: str | None, progress: bool
) -> Phases:
    curves = read_curves(source, patterns)
    if better is None and _is_path(source) and all(_NAMELESS.fullmatch(c.name) for c in curves):
        said = kind_of_file(Path(source).stem)  # as in val_acc.npy
        better = next((side for side, kind in KINDS.items() if kind == said), None)
    return curve_phases(curves, picked=bool(patterns), better=better, progress=progress)


def _run_phases(
    source: "RunLike", patterns: Sequence[str], better: str | None, progress: bool
) -> Phases:
    from carrylens.api.arguments import open_run
    from carrylens.instruments.learning.phases import (
        TOO_COARSE,
        may_hide_changes,
        phases_by_operation,
    )

    run = open_run(source)
    if not run.has_history and len(run.logged_losses()):
        return _curve_phases(run.path / "logged.csv", patterns, better, progress)
    if better not in (None, "lower"):
        raise InputError("a run's curves are losses, in which lower is better; leave out --better")
    found = phases_by_operation(run, patterns, progress)
    if run.recipe is None and may_hide_changes(found.curves, found.changes, run.config.digits):
        advice = ". A Tracker's checkpoints are its scorings, which `every` sets"
        message = f"the {TOO_COARSE}{advice if run.tracked_steps else ''}"
        warnings.warn(message, InputWarning, stacklevel=3)
    return found


def plot(phases: "Phases | Rule | Comparison", *, out: "PathLike | None" = None) -> "Chart":
    """An Altair chart of curves and their changes, of a rule's votes, or of a comparison.

    `out` is an SVG, PNG or PDF file to save.
    """
    from carrylens.reporting.charts.style import save_chart, standalone

    if not isinstance(phases, Phases):
        chart = _chart_of_result(phases)
    elif phases.digits is None:
        from carrylens.reporting.charts.phase_chart import file_chart

        chart = file_chart(phases)
    else:
        from carrylens.reporting.charts.curve_charts import run_chart

        chart = run_chart(phases, phases.digits)
    if out is not None:
        save_chart(chart, Path(out))
    return standalone(chart)


def _chart_of_result(rule: "Rule | Comparison") -> "Chart":
    from carrylens.api.comparing import Comparison
    from carrylens.instruments.rule.rule import Rule
    from carrylens.reporting.charts.rule_charts import rule_chart

    if isinstance(rule, Comparison):
        return rule.chart
    if not isinstance(rule, Rule):
        raise InputError(f"plot takes what phases or rule returns, not a {type(rule).__name__}")
    return rule_chart(rule.votes, rule.scores, rule.layout.operations)
