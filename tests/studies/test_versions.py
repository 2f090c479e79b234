"""A measurement's version: what happens to the tables that another version stored."""

import json
import shutil
from dataclasses import replace
from pathlib import Path

import pandas as pd
import pytest

import carrylens
from carrylens.evidence import tables
from carrylens.evidence.subject import Subject
from carrylens.experiments import EXPERIMENTS
from carrylens.experiments.paper import PAPER
from carrylens.studies.stored.plan import read_plan
from carrylens.support.errors import InputError, InputWarning
from carrylens.support.files import read_table

FORMAT_1 = Path(__file__).parents[1] / "fixtures" / "study-format-1"

pytestmark = pytest.mark.usefixtures("no_workers")


@pytest.fixture
def outdated(tiny_study, tmp_path):
    """A study whose second run has a wrong `mastery` table, from the version before this one."""
    folder = shutil.copytree(tiny_study.path, tmp_path / "study")
    results = folder / "results" / "quick-1"
    pd.read_csv(results / "mastery.csv").assign(step=7).to_csv(results / "mastery.csv", index=False)
    stored = json.loads((results / "versions.json").read_text())
    stored["versions"]["mastery"] -= 1
    (results / "versions.json").write_text(json.dumps(stored))
    return folder


@pytest.mark.parametrize("command", ["study", "report"])
def test_a_stale_table_alone_is_measured_again_and_the_user_is_told(
    command, outdated, tiny_settings, same_as_tiny_study, no_page
):
    before = {path: path.stat().st_mtime_ns for path in outdated.glob("results/*/*.csv")}
    again = {
        "report": lambda: carrylens.report(outdated),
        "study": lambda: carrylens.study(out=outdated, seeds=2, progress=False, **tiny_settings),
    }
    with pytest.warns(InputWarning, match="tables: mastery. They are being measured again"):
        again[command]()
    written = [path for path, time in before.items() if path.stat().st_mtime_ns != time]
    assert written == [outdated / "results" / "quick-1" / "mastery.csv"]
    same_as_tiny_study(outdated)


def test_no_verdict_rests_on_a_stale_table_that_cannot_be_measured_again(outdated, no_page):
    shutil.rmtree(outdated / "runs")
    with pytest.warns(InputWarning, match="tables: mastery. Their runs cannot be read"):
        sentences = carrylens.report(outdated).verdicts.set_index("id").sentence
    assert "another version of carrylens measured (mastery)" in sentences["digit-phases"]
    assert "another version" not in sentences["forcecarry-neurons"]


def test_a_table_that_lacks_a_declared_column_is_named(tiny_study, tmp_path):
    folder = shutil.copytree(tiny_study.path, tmp_path / "study")
    file = folder / "results" / "quick-0" / "places.csv"
    pd.read_csv(file).drop(columns="loss").to_csv(file, index=False)
    with pytest.raises(InputError, match=r"places\.csv lacks the column loss"):
        carrylens.report(folder)


def test_a_measurement_must_make_the_columns_that_it_declares(tiny_run):
    with pytest.raises(RuntimeError, match="declares the columns"):
        replace(tables.ANSWERS, columns=("step",)).measure(Subject(tiny_run))


def test_the_stored_study_of_format_1_opens_whole(tmp_path):
    with pytest.warns(InputWarning, match="Another version"):
        done = carrylens.report(shutil.copytree(FORMAT_1, tmp_path / "study"))
    accuracy = pd.read_csv(FORMAT_1 / "results" / "quick-0" / "accuracy.csv").accuracy[0]
    assert done.runs.accuracy.tolist() == [pytest.approx(accuracy)]
    page = done.report.read_text(encoding="utf-8")
    assert "When each digit is learnt" in page
    assert "Which neurons respond to a task" in page
    assert "Their charts show the old numbers" in page


def test_a_measurement_whose_numbers_changed_has_a_new_version(tmp_path, no_page):
    """Those still at version 1 must give what the stored study of format 1 holds."""
    (member,) = read_plan(FORMAT_1, EXPERIMENTS).members
    folder = shutil.copytree(FORMAT_1, tmp_path / "study")
    settings = json.loads((FORMAT_1 / "study.json").read_text())["recipes"]["quick"]
    with pytest.warns(InputWarning, match="being measured again"):
        carrylens.study(out=folder, seeds=1, progress=False, **settings)
    for measurement in PAPER.all_tables:
        file = Path("results", member.name, f"{measurement.name}.csv")
        if measurement.version == 1 and (FORMAT_1 / file).exists():
            # Sizes are compared, as a principal component's sign is arbitrary.
            old, new = (
                read_table(s / file).select_dtypes("number").abs() for s in (FORMAT_1, folder)
            )
            pd.testing.assert_frame_equal(new, old, atol=0.01, obj=measurement.name)
