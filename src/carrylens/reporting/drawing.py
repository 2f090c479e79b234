"""Draw a page's charts in a second process, while the first builds the next ones.

Vega takes about as long to draw a chart as Altair takes to describe it. A thread would not do, as
the converter holds Python's global lock while it works.
"""

import re
import signal
from collections.abc import Sequence
from concurrent.futures import BrokenExecutor, Future
from pathlib import Path

import loky
from markupsafe import Markup

from carrylens.errors import StudyError
from carrylens.reporting.style import Chart, chart_spec, save_drawing, start_drawing

_IDLE_SECONDS = 60  # so that the process ends by itself if its parent is killed


class Drawer:
    """Saves each chart in a folder as SVG and in the other `formats`. Use it in a `with`."""

    def __init__(self, folder: Path, formats: Sequence[str]) -> None:
        self.folder, self.formats = folder, [*sorted(set(formats) - {"svg"}), "svg"]
        self.charts: list[dict[Path, Future[str | bytes]]] = []  # each one's files, the SVG last
        self.process = loky.ProcessPoolExecutor(
            1,
            timeout=_IDLE_SECONDS,
            initializer=signal.signal,
            initargs=(signal.SIGINT, signal.SIG_IGN),  # Ctrl-C is for the parent to answer
        )

    def __enter__(self) -> "Drawer":
        return self

    def __exit__(self, _: object, error: BaseException | None, __: object) -> None:
        self.process.shutdown(kill_workers=error is not None)
        if isinstance(error, BrokenExecutor):
            raise StudyError(
                "the process that draws the charts was killed, perhaps for lack of memory"
            ) from None

    def start(self, chart: Chart, *names: str) -> Markup:
        """Gives a marker to stand in the page. Users' text is escaped there, so none is like it."""
        file, spec = self.folder / re.sub(r"[^\w-]+", "_", "-".join(names)), chart_spec(chart)
        paths = [file.with_suffix(f".{format}") for format in self.formats]
        self.charts.append({path: start_drawing(self.process, spec, path) for path in paths})
        return Markup(f"<!-- chart {len(self.charts) - 1} -->")

    def filled_in(self, page: str) -> str:
        """Wait for every chart, save its files, and put its SVG in place of its marker."""
        svgs = []
        for files in self.charts:
            *_, svg = [save_drawing(drawing.result(), path) for path, drawing in files.items()]
            svgs.append(str(svg))
        return re.sub(r"<!-- chart (\d+) -->", lambda marker: svgs[int(marker[1])], page)
