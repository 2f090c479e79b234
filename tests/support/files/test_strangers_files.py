"""Every place that replaces or deletes a file, against a user's file of that name."""

import json
import re
import shutil
from pathlib import Path

import pandas as pd
import pytest
import torch
from PIL import Image

import carrylens
from carrylens import InputError, InputWarning
from carrylens.studies.workers.cluster import _packed, _store_run

# The modules that may delete, rename or open for writing, with the test that covers each.
DESTRUCTIVE = {
    "support/files.py": "test_nothing_is_touched_in_a_folder_that_is_not_ours",
    "training/on_disk/record.py": "test_a_users_files_in_our_run_survive",
    "training/repair.py": "test_a_users_files_in_our_run_survive",
    "training/on_disk/mending.py": "test_a_users_files_in_our_run_survive",
    "studies/workers/jobs.py": "test_a_users_files_in_our_study_survive",
    "studies/workers/cluster.py": "test_a_run_from_a_worker_replaces_nothing_of_the_users",
    "studies/stored/results.py": "test_a_users_files_in_our_study_survive",
}
OF_A_RUN = ["train.csv", "heldout.csv", "planted.json", "checkpoints/0000000.safetensors"]
OF_A_STUDY = ["results.csv", "report.html", "findings.json", "given.json", "figures/timeline.svg"]
NEAR_MISSES = [
    "dataset.tar.partial",
    "run.json.partial",
    "resume-notes.txt",
    "hardest.csv",
    ".mending/notes.txt",
]


def plant(folder, names, content="mine"):
    for name in names:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(content)


def survive(folder, names):
    return all((folder / name).read_text() == "mine" for name in names)


def test_every_module_that_can_destroy_a_file_is_tested_here():
    package = Path(carrylens.__file__).parent
    destroys = re.compile(r"\.unlink\(|rmtree\(|os\.re(move|name|place)|\.write_(text|bytes)\(")
    found = {
        path.relative_to(package).as_posix()
        for path in package.rglob("*.py")
        if destroys.search(path.read_text("utf-8"))
    }
    assert found - {"model/fast/compiling.py"} == set(DESTRUCTIVE)  # which has tests of its own
    assert all(test in globals() for test in DESTRUCTIVE.values())


@pytest.fixture
def writers(tiny_settings, tiny_run, tmp_path_factory, bare_studies):
    exported = tmp_path_factory.mktemp("exported") / "model.safetensors"
    carrylens.export(tiny_run, out=exported)
    module = torch.nn.Sequential(torch.nn.Embedding(12, 8), torch.nn.Linear(8, 12))
    return [
        lambda out: carrylens.train(out=out, progress=False, **tiny_settings),
        lambda out: carrylens.train(out=out, start=tiny_run, steps=40, progress=False),
        lambda out: carrylens.handbuilt(out=out, digits=1),
        lambda out: carrylens.import_run(exported, out=out),
        lambda out: carrylens.Tracker(module, out=out, digits=2, layout="standard"),
        lambda out: carrylens.study(out=out, seeds=1, progress=False, **tiny_settings),
        lambda out: carrylens.study(tiny_run, out=out, progress=False),
        lambda out: carrylens.report(out),
        lambda out: carrylens.certify(out),
    ]


@pytest.mark.filterwarnings("ignore::carrylens.InputWarning")
@pytest.mark.parametrize(
    "marker", [None, '{"name": "mine"}', '{"format": "csv"}', '{"format": 1}', "[1]", "notes", ""]
)
def test_nothing_is_touched_in_a_folder_that_is_not_ours(marker, writers, tmp_path, contents):
    plant(tmp_path, [*OF_A_RUN, *OF_A_STUDY, *NEAR_MISSES])
    if marker is not None:
        plant(tmp_path, ["run.json", "study.json"], marker)
    before = contents(tmp_path)
    for write in writers:
        with pytest.raises(InputError):
            write(tmp_path)
        assert contents(tmp_path) | {".lock": b""} == before | {".lock": b""}


@pytest.mark.parametrize("name", ["dataset.tar.partial", ".lock"])
def test_one_file_is_enough_to_make_a_folder_someone_elses(name, cli, tiny, tmp_path, contents):
    plant(tmp_path, [name])
    done = cli("train", *tiny, "--out", tmp_path)
    assert (done.status, contents(tmp_path)) == (2, {name: b"mine"})
    assert name in done.err


def test_a_users_study_file_is_not_ours_though_our_runs_lie_beside_it(
    cli, tiny, tmp_path, contents
):
    cli("train", *tiny, "--out", tmp_path / "runs" / "quick-0")
    plant(tmp_path, ["study.json"], '{"name": "mine"}')
    plant(tmp_path, OF_A_STUDY)
    before = contents(tmp_path)
    done = cli("study", *tiny, "--seeds", 1, "--out", tmp_path)
    assert (done.status, contents(tmp_path)) == (2, before)
    assert "carrylens did not write" in done.err


@pytest.mark.filterwarnings("ignore::carrylens.InputWarning")
def test_a_users_files_in_our_run_survive(tiny_run, tiny_settings, tmp_path):
    run = shutil.copytree(tiny_run.path, tmp_path / "run")
    plant(run, NEAR_MISSES)
    (run / ".carrylens-partial-0123").write_text("left by a kill")
    (run / "train.csv").write_text("step")
    carrylens.train(out=run, progress=False, **tiny_settings)  # mends
    carrylens.train(out=run, progress=False, **tiny_settings | {"steps": 40})  # goes further
    assert survive(run, NEAR_MISSES)
    assert not list(run.glob(".carrylens-*"))


def test_a_run_from_a_worker_replaces_nothing_of_the_users(tiny_run, tmp_path):
    files = _packed(tiny_run.path)
    plant(tmp_path, [".new/notes.txt", "taken/train.csv"])
    _store_run(files, tmp_path / "new")
    plant(tmp_path / "new", NEAR_MISSES)
    _store_run(files, tmp_path / "new")
    with pytest.raises(InputError, match="other files"):
        _store_run(files, tmp_path / "taken")
    assert survive(tmp_path, [".new/notes.txt", "taken/train.csv"])
    assert survive(tmp_path / "new", NEAR_MISSES)


def test_a_users_files_in_our_study_survive(tmp_path, bare_studies):
    adder = carrylens.wrap(lambda a, b: a + b, digits=2, name="adder")
    study = carrylens.study(adder, out=tmp_path, progress=False)
    names = [*NEAR_MISSES, "results/adder/mine.csv", "figures/mine.svg"]
    plant(tmp_path, names)
    plant(tmp_path, ["claims/notes.json"], '{"to do": []}')
    study = carrylens.study(adder, out=tmp_path, progress=False)
    with pytest.raises(InputError, match=r"did not write .*notes\.json"):
        study.judge("notes", "It holds.", pd.Series({"adder": 1.0}), at_least=0.5)
    assert survive(tmp_path, names)
    assert json.loads((tmp_path / "claims/notes.json").read_text()) == {"to do": []}
    (tmp_path / "results/adder/mine.csv").unlink()
    assert carrylens.load_study(tmp_path).runs.accuracy[0] == 1


@pytest.mark.parametrize("ending", [".svg", ".png", ".pdf"])
def test_a_plot_replaces_only_a_plot_of_ours(ending, tmp_path):
    path, first = tmp_path / f"plot{ending}", carrylens.phases([3.0, 2.0, 1.0])
    carrylens.plot(first, out=path)
    ours = path.read_bytes()
    carrylens.plot(carrylens.phases([5.0, 9.0, 1.0, 0.5]), out=path)
    assert path.read_bytes() != ours
    if ending == ".png":
        Image.open(path).verify()
    for theirs in (b"mine", ours + b"edited"):
        path.write_bytes(theirs)
        with pytest.raises(InputError, match="left as it is"):
            carrylens.plot(first, out=path)
        assert path.read_bytes() == theirs


def test_csv_replaces_only_tables_of_ours(cli, tiny_run, adder_run, tmp_path, contents):
    mixed = Path(__file__).parents[2] / "fixtures" / "mixed-run-format-1"
    for run in (tiny_run.path, mixed, adder_run.path):
        assert cli("evaluate", run, "--questions", 100, "--csv", tmp_path).status == 0
    places = tmp_path / "evaluate-places.csv"
    pd.read_csv(places).assign(notes="odd").to_csv(places, index=False)
    before = contents(tmp_path)
    done = cli("evaluate", tiny_run.path, "--questions", 100, "--csv", tmp_path)
    assert (done.status, contents(tmp_path)) == (2, before)
    assert "evaluate-places.csv" in done.err


@pytest.mark.parametrize("name", ["model.safetensors", "model.json"])
def test_export_replaces_nothing(name, tiny_run, tmp_path, contents):
    plant(tmp_path, [name, f"{name}.partial"])
    before = contents(tmp_path)
    with pytest.raises(InputError, match="left as it is"):
        carrylens.export(tiny_run, out=tmp_path / "model.safetensors")
    assert contents(tmp_path) == before
    (tmp_path / name).unlink()
    carrylens.export(tiny_run, out=tmp_path / "model.safetensors")
    assert survive(tmp_path, [f"{name}.partial"])


def test_a_damaged_plan_with_nothing_beside_it_is_still_restored(
    tiny_settings, tmp_path, bare_studies
):
    carrylens.study(out=tmp_path, seeds=1, progress=False, **tiny_settings)
    shutil.rmtree(tmp_path / "results")
    whole = (tmp_path / "study.json").read_bytes()
    (tmp_path / "study.json").write_bytes(whole[:100])
    with pytest.warns(InputWarning, match="written again"):
        carrylens.study(out=tmp_path, seeds=1, progress=False, **tiny_settings)
    assert (tmp_path / "study.json").read_bytes() == whole
