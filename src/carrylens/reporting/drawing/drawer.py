"""Draw a page's charts in a second process, while the first builds the next ones.

Vega takes about as long to draw a chart as Altair takes to describe it. A thread would not do, as
the converter holds Python's global lock while it works.
"""

import base64
import gzip
import re
import signal
from collections.abc import Sequence
from concurrent.futures import BrokenExecutor, Future
from dataclasses import dataclass
from pathlib import Path

import loky
from markupsafe import Markup

from carrylens.reporting.charts.style import Chart, chart_spec, start_drawing
from carrylens.reporting.drawing import svg
from carrylens.reporting.drawing.chart_data import POINTER, as_csv, with_pointers
from carrylens.reporting.drawing.narrow import narrow
from carrylens.reporting.drawing.signature import signed
from carrylens.support.errors import StudyError
from carrylens.support.files import write_atomic

_IDLE_SECONDS = 60  # so that the process ends by itself if its parent is killed


@dataclass(frozen=True)
class _Drawing:
    file: Path  # without its ending
    csv: str
    wide: Future[str | bytes]
    narrow: Future[str | bytes] | None  # None if the chart is folded away
    exports: dict[str, Future[str | bytes]]  # by ending


class Drawer:
    """Saves each chart in a folder as SVG and in the other `formats`. Use it in a `with`."""

    def __init__(self, folder: Path, formats: Sequence[str]) -> None:
        self.folder, self.endings = folder, [f".{name}" for name in set(formats) - {"svg"}]
        self.drawings: list[_Drawing] = []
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

    def start(self, chart: Chart, name: str, is_folded: bool) -> Markup:
        """Gives a marker to stand in the page. Users' text is escaped there, so none is like it."""
        spec = chart_spec(chart)
        pointing = with_pointers(spec)
        drawing = _Drawing(
            file=self.folder / re.sub(r"[^\w-]+", "_", name),
            csv=as_csv(spec),
            wide=start_drawing(self.process, pointing, ".svg"),
            narrow=None if is_folded else start_drawing(self.process, narrow(pointing), ".svg"),
            exports={ending: start_drawing(self.process, spec, ending) for ending in self.endings},
        )
        self.drawings.append(drawing)
        return Markup(f"<!-- chart {len(self.drawings) - 1} -->")

    def filled_in(self, page: str) -> str:
        """Wait for every chart, save its files, and put it in place of its marker."""
        charts = [_finished(drawing) for drawing in self.drawings]
        return re.sub(r"<!-- chart (\d+) -->", lambda marker: charts[int(marker[1])], page)


def _finished(drawing: _Drawing) -> str:
    """A picture that is folded away, or is for phones, is packed to a tenth of its size."""
    for ending, export in drawing.exports.items():
        write_atomic(drawing.file.with_suffix(ending), signed(export.result(), ending))
    wide = svg.lightened(str(drawing.wide.result()))
    write_atomic(drawing.file.with_suffix(".svg"), signed(svg.renamed(wide, POINTER, None), ".svg"))

    name = drawing.file.name
    if drawing.narrow is None:
        pictures = _packed("picture", _picture("only", wide))
        pictures += f"<noscript>This chart is in figures/{name}.svg.</noscript>"
    else:
        for_phones = svg.lightened(str(drawing.narrow.result()))
        pictures = _picture("wide", wide) + _packed("picture", _picture("narrow", for_phones))
    return f'<div class="chart" data-file="{name}">{pictures}{_packed("data", drawing.csv)}</div>'


def _picture(kind: str, drawn: str) -> str:
    width, pointing = svg.width_of(drawn), svg.renamed(drawn, POINTER, "data-row")
    attributes = f'class="picture {kind}" style="--width:{width}px" role="img" aria-label="Chart"'
    return f"<div {attributes}>{pointing}</div>"


def _packed(kind: str, text: str) -> str:
    """`charts.js` unpacks it. With no time stamp, the same study gives the same page."""
    content = base64.b64encode(gzip.compress(text.encode(), mtime=0)).decode()
    return f'<script type="text/plain" class="packed-{kind}">{content}</script>'
