"""Public functions on curves. A file of curves needs no PyTorch, so runs are imported late."""

import os
import warnings
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from carrylens.curves.names import place_of
from carrylens.curves.phases import Phases, curve_phases, with_places
from carrylens.curves.reading import read_curves
from carrylens.errors import InputWarning

if TYPE_CHECKING:
    from carrylens.api.arguments import PathLike, RunLike
    from carrylens.reporting.style import Chart


def phases(source: "RunLike", *, column: str | Sequence[str] = ()) -> Phases:
    """Phase changes, setbacks and spikes in a run's digits, or in a file of curves.

    `column` is one or more names, in which `*` and `?` are wildcards. Only those curves are read,
    and each is searched whatever its kind.
    """
    patterns = [column] if isinstance(column, str) else list(column or ())
    if isinstance(source, str | os.PathLike) and not Path(source).is_dir():
        found = _file_phases(Path(source), patterns)
    else:
        found = _run_phases(source, patterns)
    if all(place_of(name) is None for name in found.names):
        return found
    return replace(
        found,
        curves=with_places(found.curves),
        changes=with_places(found.changes),
        setbacks=with_places(found.setbacks),
        spikes=with_places(found.spikes),
    )


def _file_phases(path: Path, patterns: Sequence[str]) -> Phases:
    return curve_phases(read_curves(path, patterns), search_all=bool(patterns))


def _run_phases(source: "RunLike", patterns: Sequence[str]) -> Phases:
    from carrylens.api.arguments import open_run
    from carrylens.learning.phases import TOO_COARSE, may_hide_changes, run_phases

    run = open_run(source)
    if not run.has_history and len(run.logged_losses()):
        return _file_phases(run.path / "logged.csv", patterns)
    found = run_phases(run, patterns)
    if run.recipe is None and may_hide_changes(found.curves, found.changes, run.config.digits):
        warnings.warn(f"the {TOO_COARSE}", InputWarning, stacklevel=3)
    return found


def plot(phases: Phases, *, out: "PathLike | None" = None) -> "Chart":
    """An Altair chart of curves and their changes. `out` is an SVG, PNG or PDF file to save."""
    from carrylens.reporting.style import save_chart, standalone

    if phases.digits is None:
        from carrylens.reporting.phase_chart import file_chart

        chart = file_chart(phases)
    else:
        from carrylens.reporting.curve_charts import run_chart

        chart = run_chart(phases, phases.digits)
    if out is not None:
        save_chart(chart, Path(out))
    return standalone(chart)
