"""The report: one HTML file with nothing to fetch, and its figures as SVG."""

from collections import Counter
from collections.abc import Mapping, Sequence
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from carrylens import tasks
from carrylens.addition import carries
from carrylens.claims.finding import Finding
from carrylens.claims.order_study import is_order_study
from carrylens.claims.own import SECTION as OWN_SECTION
from carrylens.claims.parts import RANGES, VERDICTS, Part, shown
from carrylens.claims.rule import SECTION as RULE_SECTION
from carrylens.files import write_atomic
from carrylens.measurements import tables
from carrylens.measurements.results import Group
from carrylens.order import drops
from carrylens.questions import Questions, written
from carrylens.reporting.drawing import Drawer
from carrylens.reporting.explorer import explorer_data
from carrylens.reporting.order_study.sections import QUESTIONS, figures_by_finding
from carrylens.reporting.sections import figures, other_way
from carrylens.runs.lists import setting_text
from carrylens.runs.settings import recipe_settings

EXAMPLE = "24652+24349"  # every task shows, and a cascade of two
MAX_RECIPES_DRAWN = 6


def write_report(
    path: Path,
    findings: Sequence[Finding],
    groups: Sequence[Group],
    unfinished: Sequence[str],
    formats: Sequence[str] = (),
    explored: Mapping[str, Any] | None = None,
) -> None:
    """`formats` are those in which the figures are saved besides SVG, and `explored` is the
    model that the page runs."""
    with Drawer(path.parent / "figures", formats) as drawer:
        page = _page(findings, groups, unfinished, explored, drawer)
        write_atomic(path, drawer.filled_in(page))


def _page(
    findings: Sequence[Finding],
    groups: Sequence[Group],
    unfinished: Sequence[str],
    explored: Mapping[str, Any] | None,
    drawer: Drawer,
) -> str:
    environment = Environment(
        loader=PackageLoader("carrylens.reporting", "."),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.tests["table"] = lambda content: isinstance(content, pd.DataFrame)
    environment.globals.update(
        groups=groups,
        unfinished=unfinished,
        stale=sorted({table.name for group in groups for table in group.stale}),
        own_findings=[finding for finding in findings if finding.section == OWN_SECTION],
        version=version("carrylens"),
        setting_text=setting_text,
        settings=lambda group: recipe_settings(group.recipe),
        svg=drawer.start,
        shown=shown,
        strip=_strip,
    )
    if is_order_study(groups):
        return environment.get_template("order.html.jinja").render(
            findings=[finding for finding in findings if finding.section != OWN_SECTION],
            questions=QUESTIONS,
            figures=figures_by_finding(groups),
            level=drops.LEVEL,
            leading_level=drops.LEADING_LEVEL,
            window=drops.WINDOW,
        )
    of_paper = [f for f in findings if f.section not in (OWN_SECTION, RULE_SECTION)]
    counts = Counter(finding.verdict for finding in of_paper)
    return environment.get_template("report.html.jinja").render(
        findings=of_paper,
        rule_findings=[finding for finding in findings if finding.section == RULE_SECTION],
        counts={verdict: counts[verdict] for verdict in VERDICTS},
        scores=lambda run: run[tables.ACCURACY].iloc[0],
        example=_example(),
        figures=lambda group: figures(group, groups),
        explorer=explorer_data(explored, groups),
        source=lambda name: Markup((Path(__file__).parent / name).read_text(encoding="utf-8")),
        other_way=other_way,
        median_accuracy=lambda g: np.median([run.accuracy for run in g.runs]),
        max_drawn=MAX_RECIPES_DRAWN,
    )


def _example() -> dict[str, list[object]]:
    """The rows of a worked sum, high place first."""
    question = Questions.parse(EXAMPLE, 5)
    a, b = EXAMPLE.split("+")
    return {
        "place": list(range(5, -1, -1)),
        "a": ["", *a],
        "b": ["", *b],
        "answer": list(written(carries.answer(question))[0]),
        "depth": carries.depth(question)[0, ::-1].tolist(),
        "task": [tasks.DIGIT_TASKS[task] for task in carries.digit_task(question)[0, ::-1]],
    }


def _strip(part: Part) -> dict[str, object]:
    """Where a part's marks go on a line from 0 to 100."""
    values = [part.low, part.high, part.threshold, *part.seeds.values()]
    least, most = RANGES.get(part.unit, (min(0, *values), max(values)))

    def at(value: float) -> float:
        return round(100 * (value - least) / (most - least or 1), 1)

    return {
        "seeds": sorted({at(value) for value in part.seeds.values()}),
        "passing": (at(part.threshold), 100) if part.at_least else (0, at(part.threshold)),
        **{key: at(getattr(part, key)) for key in ("low", "high", "effect")},
    }
