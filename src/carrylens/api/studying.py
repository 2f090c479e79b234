"""A finished study, and the questions that can be put to it."""

import os
import warnings
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from numbers import Real
from pathlib import Path

import pandas as pd

from carrylens.api.arguments import PathLike, RunLike, open_run
from carrylens.api.comparing import Comparison
from carrylens.evidence.comparison import compare, settings_table
from carrylens.evidence.finding import Finding
from carrylens.evidence.own import OwnClaim
from carrylens.evidence.results import Group, Results
from carrylens.evidence.subject import Subject
from carrylens.evidence.tables import DROPS
from carrylens.experiments import EXPERIMENTS
from carrylens.reporting.charts.style import Chart, figure_formats
from carrylens.reporting.comparison.words import title_of
from carrylens.reporting.notebook import recipe_charts, study_charts
from carrylens.runs.run import Run
from carrylens.studies.experiment import Experiment, Plan
from carrylens.studies.own import claims as own_claims
from carrylens.studies.own.applying import ModelFunction
from carrylens.studies.own.measuring import Steps, measure_runs
from carrylens.studies.own.summary import require_columns, summarise
from carrylens.studies.stored.folder import PLAN
from carrylens.studies.stored.plan import read_plan
from carrylens.studies.stored.results import planned_groups, read_groups
from carrylens.studies.study import REPORT, conclude, conclude_again, save_conclusion
from carrylens.studies.tables import name_for, save_tidy, stored_table
from carrylens.support.errors import InputError, InputWarning, UnmeasurableError
from carrylens.support.files import marked, owning


@dataclass(eq=False)
class Study:
    """A finished study. `docs/experiments.md` shows its methods at work."""

    path: Path
    findings: tuple[Finding, ...] = field(repr=False)  # `judge` adds to them
    runs: pd.DataFrame = field(repr=False)  # a row per run, as in results.csv
    _local_runs: dict[str, Run] = field(default_factory=dict, repr=False)  # which no folder holds

    @property
    def report(self) -> Path:
        return self.path / REPORT

    @property
    def verdicts(self) -> pd.DataFrame:
        columns = ["id", "verdict", "sentence"]
        return pd.DataFrame([{key: getattr(f, key) for key in columns} for f in self.findings])

    def measure(
        self,
        function: ModelFunction,
        *,
        steps: Steps = None,
        jobs: int | None = None,
        progress: bool = True,
    ) -> pd.DataFrame:
        """Call `function(model)` for each run, at its last checkpoint, at `steps`, or at "all".

        The table has `run`, `recipe`, `seed` and `step`, and a column for each key of the dict that
        the function returns. It may also return a bare number, or a DataFrame for several rows.
        It is stored for `table` under the function's name, or a lambda's first column's.
        """
        plan = self._plan()
        table = measure_runs(self.path, plan.members, function, steps, jobs, progress)
        try:
            save_tidy(self.path, name_for(function, table, plan), marked(table))
        except (InputError, OSError) as error:  # the table itself is sound, and may have cost hours
            warnings.warn(f"the table is not stored: {error}", InputWarning, stacklevel=2)
        return table

    def table(self, name: str) -> pd.DataFrame:
        """One of the tables that the study measured, such as "changes", for all its runs."""
        return stored_table(self.path, self._plan(), name)

    def summarise(
        self,
        table: pd.DataFrame,
        column: str,
        *,
        by: str | Sequence[str] = (),
        baseline: str | None = None,
    ) -> pd.DataFrame:
        """For each recipe, the mean of a column over its seeds, with a 95 % interval.

        `by` names further columns to split by, such as "step". With the name of a recipe as
        `baseline`, it is the mean difference from that recipe's run with the same seed.
        """
        return summarise(self.runs, table, column, [by] if isinstance(by, str) else by, baseline)

    def compare(
        self,
        column: str = "step",
        *,
        by: str | Sequence[str] = (),
        table: pd.DataFrame | str | None = None,
        width: float = 85,
    ) -> Comparison:
        """A column against the settings that vary, as a figure for a paper and as a table.

        column: by default the step of each digit's drop. Without a `table`, any other is a column
            of `runs`, such as "accuracy".
        by: what goes along the axis, then in colour, and then in panels. The varied settings that
            it leaves out follow, and then the place.
        table: any table with a column `run`, or the name of one. Pick its rows to draw fewer.
        width: of the figure as a PDF, in millimetres. A journal's column has about 85.
        """
        if not isinstance(width, Real) or not 40 <= width <= 1000:
            raise InputError(f"width is in millimetres, from 40 to 1,000, not {width!r}")
        if table is None:
            table = DROPS.name if column == "step" else self.runs
        rows = self.table(table) if isinstance(table, str) else table
        groups, by = planned_groups(self._plan().members), [by] if isinstance(by, str) else list(by)
        settings = settings_table(groups)
        require_columns(self.runs, rows, column, [name for name in by if name not in settings])
        return Comparison(compare(groups, rows, column, by), title_of(column, rows), width)

    def judge(
        self,
        id: str,
        statement: str,
        measure: own_claims.Measure,
        *,
        at_least: float | None = None,
        at_most: float | None = None,
        unit: str = "share",
        recipe: str | None = None,
        baseline: str | None = None,
        control: own_claims.Measure | None = None,
        positive_control: RunLike | None = None,
        redraw: bool = True,
        jobs: int | None = None,
        progress: bool = True,
    ) -> Finding:
        """Give a claim of your own a verdict, by the study's rules, and add it to the report.

        measure: a function of a model. It returns a number, True or False, or an array with one
            of these for each question; or a dict or Series of such parts, which must all clear the
            bar. In place of a function, a Series with a value for each run's name will do.
        recipe: the one that the claim is about. Without it, the study's first decides, unless
            another gives the opposite verdict.
        baseline: a recipe to compare with. The bar is then for each run's value less that of the
            baseline's run with the same seed. A tie does not clear a bar of 0.
        control: a measurement that should not clear the bar. Nor should untrained models.
        positive_control: a model in which the claim is true by construction, and which should.
        redraw: False leaves the page as it is until the next `report`, which saves time.
        """
        own_claims.require_wording(id, statement, EXPERIMENTS)
        bar = own_claims.make_bar(at_least, at_most, unit, is_difference=baseline is not None)
        positive = None if positive_control is None else open_run(positive_control)
        of_models = not isinstance(measure, pd.Series)
        unmeasured = OwnClaim(id, statement, bar, of_models, {}, {}, None, recipe, baseline)
        members = self._plan().members
        claim = own_claims.measure_claim(
            self.path, members, unmeasured, measure, control, positive, unit, jobs, progress
        )
        with owning(self.path, PLAN):
            own_claims.save_own_claim(self.path, claim)
            found = conclude(self.path, read_plan(self.path, EXPERIMENTS))
            save_conclusion(self.path, found, redraw=redraw)
        self.findings, self.runs = found.findings, found.runs
        return next(finding for finding in self.findings if finding.id == id)

    def _plan(self) -> Plan:
        """With the finished runs alone."""
        plan, finished = read_plan(self.path, EXPERIMENTS), set(self.runs.run)
        members = [m for m in plan.members if m.name in finished]
        members = [replace(m, local_run=self._local_runs.get(m.name)) for m in members]
        return replace(plan, members=tuple(members))


def load_study(path: PathLike) -> Study:
    """Open a folder written by `study`. Nothing in it is changed."""
    folder = Path(path)
    conclusion = conclude(folder, read_plan(folder, EXPERIMENTS))
    if conclusion.unfinished:
        names = ", ".join(conclusion.unfinished)
        warnings.warn(f"not finished, and so left out: {names}", InputWarning, stacklevel=2)
    return Study(folder, conclusion.findings, conclusion.runs)


def report(folder: PathLike, *, figures: str | Sequence[str] = ()) -> Study:
    """Judge the claims and draw the report again, from a study's saved results.

    Tables that an older version measured are measured again, if their run is in the folder.
    Its figures are saved as SVG, and in the formats that `figures` names: "pdf", "png" or both.
    """
    path, formats = Path(folder), figure_formats(figures)
    found = conclude_again(path, read_plan(path, EXPERIMENTS), formats)
    return Study(path, found.findings, found.runs)


def charts(source: Study | RunLike, *, recipe: str | None = None) -> dict[str, Chart]:
    """The report's charts as Altair objects, by name: for a study, one recipe of it, or one run.

    A study of several recipes has those that compare them, and each one's as "RECIPE/NAME".
    A run is measured first, as a study would measure it.
    """
    if isinstance(source, str | os.PathLike) and (Path(source) / PLAN).exists():
        source = load_study(source)
    if isinstance(source, Study):
        plan = source._plan()
        experiment, (groups, _) = plan.experiment, read_groups(source.path, plan.members)
    else:
        experiment = EXPERIMENTS[0]
        groups = [_measured_alone(open_run(source), experiment)]
    chosen = [group for group in groups if recipe in (None, group.name)]
    if not chosen:
        raise InputError(f"give recipe= as one of {[group.name for group in groups]}")
    if stale := ", ".join(sorted({table.name for group in chosen for table in group.stale})):
        message = f"some charts show old numbers: another version of carrylens measured {stale}"
        warnings.warn(message, InputWarning, stacklevel=2)
    if recipe is None:
        return study_charts(experiment.whole_page, groups)
    return recipe_charts(experiment.whole_page, chosen[0], groups)


def _measured_alone(run: Run, experiment: Experiment) -> Group:
    subject = Subject(run, questions=experiment.questions)
    wanted = [m for m in experiment.all_tables if m.applies_to(run.recipe, run.has_history)]
    stored = {}
    for measurement in wanted:
        with suppress(UnmeasurableError):
            stored[measurement] = measurement.measure(subject)
    results = Results(run.name, run.seed, run.status, stored)
    return Group(run.name, run.config.digits, run.recipe, (results,))
