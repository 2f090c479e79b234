"""`carrylens.sweep` from end to end, on recipes that train in a blink."""

import json
import shutil
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest

import carrylens
from carrylens import InputError, InputWarning, StudyError
from carrylens.runs.run import fingerprint
from carrylens.studies.own.functions import own_table

TINY = {"digits": 1, "d_model": 16, "heads": 2, "d_mlp": 32, "steps": 120, "cooldown": 0}
GRID = {"lr": [1e-5, 0.03]}  # the first learns nothing
LEARNER = "quick_lr=0.03-1"


def size(model):
    return {"size": model.weights["embed.W_E"].norm(), "accuracy": 7, "word": "=1+1", "id": "007"}


@pytest.fixture(scope="module", autouse=True)
def _in_this_process():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("carrylens.studies.workers.local._process", lambda: ThreadPoolExecutor(1))
        patch.setattr("carrylens.studies.workers.local._kill", ThreadPoolExecutor.shutdown)
        yield


def sweep(out, **changes):
    usual = TINY | {"grid": GRID, "seeds": 2, "jobs": 1, "progress": False}
    return carrylens.sweep(out=out, **usual | changes)


@pytest.fixture(scope="module")
def swept(tmp_path_factory):
    return sweep(tmp_path_factory.mktemp("sweep"), measure=size)


@pytest.fixture
def copy(swept, tmp_path):
    return shutil.copytree(swept.path, tmp_path / "copy")


def results(folder):
    return {file.relative_to(folder): file.read_bytes() for file in folder.glob("results/*/*.csv")}


def test_it_keeps_the_drops_and_the_accuracy_and_no_weights(swept):
    drops = swept.table("drops")
    assert list(drops) == ["run", "recipe", "seed", "lr", "place", "step", "dropped", "last"]
    assert list(drops.dropped) == list(drops.step.notna()) == [False] * 4 + [True] * 4
    assert set(drops["last"]) == {120}
    assert list(swept.runs.accuracy > 0.5) == [False, False, True, True]
    assert not [name for name in swept.runs if name.endswith("_step")]
    assert not list(swept.path.rglob("*.safetensors"))
    assert sum(file.stat().st_size for file in swept.path.glob(f"results/{LEARNER}/*")) < 2000
    page = swept.report.read_text("utf-8")
    assert "4 of 8 digits had not dropped" in page
    assert all(f'id="chart-compare-{name}"' in page for name in ("drops", "accuracy", "measure-1"))


def test_a_rebuilt_run_is_the_one_that_was_measured(swept, tmp_path, cli):
    done = cli("train", "--rebuild", swept.path / "results" / LEARNER, "--out", tmp_path)
    assert (done.status, "warning" in done.err) == (0, False)
    stored = json.loads((swept.path / "results" / LEARNER / "done.json").read_text())
    model = carrylens.load_run(tmp_path).model()
    assert fingerprint(model) == stored["weights"]
    assert swept.runs.set_index("run")["size"][LEARNER] == pytest.approx(float(size(model)["size"]))
    assert (
        cli("train", "--rebuild", swept.path / LEARNER, "--seed=1", "--out", tmp_path).status == 2
    )


@pytest.mark.usefixtures("no_page")
def test_stacked_seeds_agree_with_single_ones_but_for_rounding(swept, tmp_path):
    stacked = sweep(tmp_path / "stacked", stack=2, steps=20, measure=size)
    alone = sweep(tmp_path / "alone", steps=20, measure=size)
    assert list(stacked.runs["size"]) == pytest.approx(list(alone.runs["size"]), rel=1e-3)
    with pytest.warns(InputWarning, match="other weights"):
        carrylens.train(rebuild=stacked.path / LEARNER, out=tmp_path / "run", progress=False)


def test_a_users_columns_are_stored_and_hide_none_of_ours(swept):
    again = carrylens.load_study(swept.path)
    assert list(again.table("measure")) == [
        "run",
        "recipe",
        "seed",
        "lr",
        "size",
        "accuracy",
        "word",
        "id",
    ]
    assert set(again.runs.measure_accuracy) == {7}
    assert list(again.table("measure").iloc[0, -2:]) == ["=1+1", "007"]
    assert ",=1+1" not in (swept.path / "results.csv").read_text()


@pytest.mark.usefixtures("no_page")
def test_it_resumes_with_the_runs_that_it_lacks(swept, copy, capsys):
    shutil.rmtree(copy / "results" / LEARNER)
    (copy / "results" / "quick_lr=0.03-0" / "done.json").unlink()  # as a kill leaves it
    sweep(copy, measure=size)
    assert "2 reused, 2 trained" in capsys.readouterr().err
    assert results(copy) == results(swept.path)


@pytest.mark.parametrize(
    "changes", [{"measure": lambda model: 1}, {}, {"measure": size, "tables": "places"}]
)
def test_other_measurements_are_not_mixed_in(changes, swept, copy):
    with pytest.raises(InputError, match="Nothing was overwritten"):
        sweep(copy, **changes)
    assert results(copy) == results(swept.path)


def test_a_functions_fingerprint_follows_its_code_and_its_data():
    def version(count, scale="1"):
        names = {"questions": carrylens.sample(count, digits=1)}
        exec(f"def helper(): return {scale}\ndef f(m): return [helper() for _ in questions]", names)
        return own_table(names["f"]).version

    assert version(3) == version(3)
    assert len({version(3), version(4), version(3, scale="2")}) == 3


@pytest.mark.usefixtures("no_page")
def test_a_function_with_a_bug_stops_the_sweep_early_and_can_be_mended(tmp_path, monkeypatch):
    monkeypatch.setattr("carrylens.studies.workers.jobs.HOPELESS", 2)
    with pytest.raises(StudyError, match=r"(?s)ZeroDivisionError.*not tried"):
        sweep(tmp_path, seeds=6, steps=1, measure=lambda model: 1 / 0)
    assert list(sweep(tmp_path, seeds=6, steps=1, measure=lambda model: 1).runs.value) == [1] * 12


@pytest.mark.usefixtures("no_page")
def test_a_table_of_the_history_is_what_a_study_measures(swept, tmp_path):
    done = sweep(tmp_path, tables=["Mastery"], seeds=[1], grid={"lr": [0.03]}, evaluations=9)
    assert not list(tmp_path.rglob("*.safetensors"))
    assert done.runs.useforcecarry_step.between(10, 120).all()
    ours, theirs = (each.table("drops").query("run == @LEARNER").step for each in (done, swept))
    assert list(ours) == list(theirs)


@pytest.mark.usefixtures("no_page")
def test_a_seed_that_diverges_is_counted_and_never_drops(tmp_path):
    done = sweep(tmp_path, grid={"lr": [1e30]}, seeds=1, measure=size)
    assert list(done.runs.status) == ["diverged"]
    assert "size" not in done.runs  # it would be that of the untrained weights
    assert done.table("drops")["last"].max() < 120
    assert set(done.compare().table["median"]) == {np.inf}


def test_its_study_json_trains_it_again_elsewhere(swept, tmp_path, cli, no_page):
    file = tmp_path / "downloaded (1).JSON"
    stored = json.loads((swept.path / "study.json").read_text())
    stored["versions"][0]["torch"] = "1.0"
    file.write_text("\ufeff" + json.dumps(stored), "utf-8")
    done = cli("sweep", "--grid", file, "--out", tmp_path / "again", "--jobs=1")
    assert "made with torch 1.0" in done.err
    assert "does not hold the function" in done.err
    ours = {path: table for path, table in results(swept.path).items() if path.stem != "measure"}
    assert results(tmp_path / "again") == ours
    assert cli("sweep", "--grid", file, "--out", tmp_path / "other", "--seeds=3").status == 2

    stored["runs"][0]["seed"] = -5
    file.write_text(json.dumps(stored))
    assert "the seed must be" in cli("sweep", "--grid", file, "--out", tmp_path / "other").err
    stored["runs"][0]["name"] = "../../elsewhere"
    file.write_text(json.dumps(stored))
    assert "cannot be the name" in cli("study", "--grid", file, "--out", tmp_path / "other").err
    assert not (tmp_path / "other").exists()


def test_what_needs_its_models_says_how_to_get_them(swept, tmp_path):
    with pytest.raises(InputError, match="--rebuild"):
        swept.measure(size)
    with pytest.raises(InputError, match="keeps no models"):
        carrylens.study(start=swept, out=tmp_path)
    with pytest.raises(InputError, match="did you mean mastery"):
        sweep(tmp_path, tables="mastry")


def test_a_summary_of_drops_has_the_median_where_there_is_no_mean(swept):
    drops = swept.table("drops").query("place == 0")
    summary = swept.summarise(drops, "step")
    assert list(summary["median"]) == [np.inf, drops.step.median()]
    assert list(summary.censored) == [2, 0]


@pytest.mark.usefixtures("no_page")
def test_names_stand_side_by_side_with_their_losses(tmp_path):
    done = sweep(tmp_path, grid={"operation": ["add", "subtract", "mixed"]}, seeds=1, steps=12)
    places = done.table("drops").groupby("operation").place.agg(list).to_dict()
    assert places == {"add": [0, 1], "subtract": [0, 2], "mixed": [0, 1, 2]}
    chart = carrylens.charts(done)["compare-losses-operation"]
    drawn = pd.concat(map(pd.DataFrame, chart.datasets.values()))
    assert set(drawn.operation) == set(places)
