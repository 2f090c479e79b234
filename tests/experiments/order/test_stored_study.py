"""An order study that was stored before study.json named its experiment."""

import json
import shutil
from pathlib import Path

import pandas as pd
import pytest

import carrylens
from carrylens.experiments.order import ORDER
from carrylens.support.errors import InputError
from carrylens.support.files import read_table

STORED = Path(__file__).parents[2] / "fixtures" / "order-study-format-1"


@pytest.fixture
def folder(tmp_path):
    return shutil.copytree(STORED, tmp_path / "study")


def read(path):
    return json.loads(path.read_text())


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("[!.]*") if path.is_file()}


def test_it_opens_whole_as_the_order_experiment():
    assert "experiment" not in read(STORED / "study.json")
    study = carrylens.load_study(STORED)
    assert list(study.verdicts.id) == [claim.id for claim in ORDER.claims]
    then = {(found["id"], found["verdict"]) for found in read(STORED / "findings.json")["findings"]}
    assert then <= {(found.id, found.verdict) for found in study.findings}
    for name in read(STORED / "study.json")["runs"][0]["tables"]:
        stored = read_table(STORED / "results" / "quick-2000" / f"{name}.csv")
        pd.testing.assert_frame_equal(study.table(name)[stored.columns], stored, check_dtype=False)


@pytest.mark.parametrize(
    ("known", "unknown"),
    [('"recipes"', '"experiment": "division", "recipes"'), ('"rivals"', '"division"')],
)
def test_an_unknown_experiment_or_table_is_refused(known, unknown, folder, cli):
    plan = folder / "study.json"
    plan.write_text(plan.read_text().replace(known, unknown))
    before, done = contents(folder), cli("report", folder)
    assert done.status == 2
    assert "division" in done.err
    assert "upgrade carrylens" in done.err
    assert contents(folder) == before


@pytest.mark.usefixtures("no_workers")
@pytest.mark.parametrize(("preset", "experiment"), [("quick", "paper"), ("rule", "rule")])
def test_another_experiment_is_refused_in_its_folder(preset, experiment, folder):
    before = contents(folder)
    with pytest.raises(InputError, match=f"its experiment is order, not {experiment}"):
        carrylens.study(out=folder, preset=preset, seeds=[2000], progress=False)
    assert contents(folder) == before


def test_reading_one_table_opens_no_other(monkeypatch):
    study, opened, open_path = carrylens.load_study(STORED), set(), Path.open

    def noted(path, *arguments, **options):
        opened.add(path.name)
        return open_path(path, *arguments, **options)

    monkeypatch.setattr(Path, "open", noted)
    study.table("forks")
    assert {name for name in opened if name.endswith(".csv")} == {"forks.csv"}
