"""The report: one HTML file with nothing to fetch, and its figures as SVG."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from functools import partial
from importlib.metadata import version
from pathlib import Path
from typing import Any

import pandas as pd
from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from carrylens.claims.finding import Finding
from carrylens.claims.order_study import is_order_study
from carrylens.claims.own import SECTION as OWN_SECTION
from carrylens.claims.parts import VERDICTS, shown
from carrylens.files import write_atomic
from carrylens.measurements import tables
from carrylens.measurements.results import Group
from carrylens.operations.choices import CHOICES, MIXED
from carrylens.reporting import cards, naming, outline, story
from carrylens.reporting.drawing import Drawer
from carrylens.reporting.explorer import explorer_data
from carrylens.reporting.figure import DETAILS, Placed
from carrylens.reporting.glossary import glossary, linked
from carrylens.reporting.order_study.headlines import order_headlines
from carrylens.reporting.order_study.sections import QUESTIONS, place_order_figures
from carrylens.reporting.sections import figures
from carrylens.reporting.seeds import seed_labels
from carrylens.reporting.worked import worked_rows
from carrylens.runs.lists import setting_text
from carrylens.runs.settings import recipe_settings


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
    of_order = is_order_study(groups)
    to_place = place_order_figures(groups) if of_order else outline.place_figures(groups, figures)
    with Drawer(path.parent / "figures", formats) as drawer:
        placed, charts = _start_drawing(to_place, drawer)
        templates = _templates(groups)
        templates.globals.update(
            unfinished=unfinished,
            own_findings=[finding for finding in findings if finding.section == OWN_SECTION],
            placed=placed,
            charts=charts,
        )
        if of_order:
            standard = [finding for finding in findings if finding.section != OWN_SECTION]
            order_page = templates.get_template("order.html.jinja")
            headlines = order_headlines(groups, standard)
            page = order_page.render(findings=standard, questions=QUESTIONS, headlines=headlines)
        else:
            page = _main_page(templates, findings, groups, explored)
        write_atomic(path, drawer.filled_in(page))


def _start_drawing(
    to_place: Iterable[Placed], drawer: Drawer
) -> tuple[list[Placed], dict[str, Markup]]:
    """Each chart is drawn while the next is built. Gives the figures, and the markers by file."""
    placed, markers = [], {}
    for own in to_place:
        placed.append(own)
        if not isinstance(own.figure.content, pd.DataFrame):
            markers[own.file] = drawer.start(own.figure.content, own.file, own.section == DETAILS)
        for label, chart in own.figure.more:
            file = f"{own.file}-{label}"
            markers[file] = drawer.start(chart, file, True)
    return placed, markers


def _templates(groups: Sequence[Group]) -> Environment:
    """With what both pages need."""
    templates = Environment(
        loader=PackageLoader("carrylens.reporting", "."),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    terms = glossary(is_order_study(groups), any(group.is_labelled for group in groups))
    templates.tests["table"] = lambda content: isinstance(content, pd.DataFrame)
    templates.filters["linked"] = partial(
        linked, terms=terms, names=[group.name for group in groups]
    )
    templates.globals.update(
        groups=groups,
        terms=terms,
        cards=cards,
        shown=shown,
        seed_labels={run: label for g in groups for run, label in seed_labels(g).items()},
        stale=sorted({table.name for group in groups for table in group.stale}),
        version=version("carrylens"),
        setting_text=setting_text,
        settings=lambda group: recipe_settings(group.recipe),
        source=lambda name: Markup((Path(__file__).parent / name).read_text(encoding="utf-8")),
    )
    return templates


def _main_page(
    templates: Environment,
    findings: Sequence[Finding],
    groups: Sequence[Group],
    explored: Mapping[str, Any] | None,
) -> str:
    not_papers = {OWN_SECTION, *(section.claims for section in outline.SECTIONS)}
    of_paper = [finding for finding in findings if finding.section not in not_papers]
    plain = [group for group in groups if not group.is_labelled]
    if not plain:  # no claim but a user's could be tested, which one sentence says
        findings = [finding for finding in findings if finding.section == OWN_SECTION]
    done = {operation for group in groups for operation in naming.operations(group)}
    operations = [operation for operation in CHOICES[MIXED] if operation in done]
    counts = Counter(finding.verdict for finding in of_paper)
    return templates.get_template("report.html.jinja").render(
        main=outline.main_first(groups)[0],
        findings=findings,
        of_paper=of_paper,
        plain=plain,
        operations=operations,
        counts={verdict: counts[verdict] for verdict in VERDICTS},
        outline=outline,
        story=story,
        scores=lambda run: run[tables.ACCURACY].to_dict("records"),
        examples={operation.noun: worked_rows(operation) for operation in operations},
        explorer=explorer_data(explored, groups),
    )
