"""Runs on disk. The stored runs of format 1 stand for users' runs: never make them again."""

import errno
import json
import os
import shutil
from dataclasses import replace
from pathlib import Path

import pandas as pd
import pytest
import torch

from carrylens.arithmetic.questions import Questions
from carrylens.model.forward import logits
from carrylens.model.layout import Layout
from carrylens.model.transformer import Model
from carrylens.runs.run import load_run, save_manifest
from carrylens.runs.saving import save_model
from carrylens.support.errors import InputError
from carrylens.support.files import owning, write_atomic
from carrylens.training.loop import train_run

STORED = Path(__file__).parents[1] / "fixtures" / "run-format-1"
FILES = ["run.json", "train.csv", "heldout.csv", "answers.csv", "checkpoints/0000020.safetensors"]


@pytest.fixture
def folder(tmp_path):
    return shutil.copytree(STORED, tmp_path / "run")


@pytest.fixture
def model():
    return load_run(STORED).model()


def contents(folder):
    return {p: p.read_bytes() for p in folder.rglob("*") if p.is_file() and p.name != ".lock"}


def read_all(folder):
    run = load_run(folder)
    return run.losses(), run.heldout(), run.answers(), [run.model(s) for s in run.checkpoints]


def edit_manifest(folder, edit):
    stored = json.loads((folder / "run.json").read_text())
    edit(stored)
    (folder / "run.json").write_text(json.dumps(stored))


def test_a_run_of_format_1_opens_whole():
    run = load_run(STORED)
    assert (run.status, run.step, run.seed, run.checkpoints) == ("complete", 20, 3, (0, 10, 20))
    assert (run.recipe.train_size, run.config) == (100, run.recipe.model_config())
    losses, heldout, answers, _ = read_all(STORED)
    assert list(losses) == ["step", "place_0", "place_1", "place_2"]
    assert losses.step.tolist() == list(range(20))
    assert heldout.groupby("step").size().to_dict() == {0: 8, 5: 8, 20: 8}
    assert {"place", "task", "count", "loss", "accuracy", "base_loss"} <= set(heldout)
    assert answers.split.tolist() == ["train", "test"] * 3


def test_a_run_of_format_1_gives_its_stored_logits(model):
    expected = json.loads((STORED / "expected-logits.json").read_text())
    found = logits(model, Questions.parse(expected, 2))
    torch.testing.assert_close(found, torch.tensor(list(expected.values())), atol=1e-4, rtol=0)


def test_a_run_that_version_0_1_left_unfinished_ends_as_it_would_have(tmp_path):
    folder = shutil.copytree(STORED.with_name("unfinished-run-format-1"), tmp_path / "run")
    uninterrupted = pd.read_csv(folder / "expected-train.csv")  # by that version
    left, steps = load_run(folder), []
    assert (left.status, left.step) == ("training", 17)
    run = train_run(left.recipe, left.seed, folder, "quick", on_step=lambda n, _: steps.append(n))
    assert (steps[0], run.step, run.status) == (18, 40, "complete")
    pd.testing.assert_frame_equal(run.losses(), uninterrupted, rtol=1e-4, check_dtype=False)
    assert run.answers().step.tolist() == [0, 10, 40]


def test_a_stored_fork_that_was_trained_further_opens_whole(tmp_path):
    run = load_run(STORED.with_name("fork-format-1"))
    assert (run.start.run, run.start.step, run.checkpoints) == (Path("/parent"), 2, (0, 2, 4, 6))
    stages = [(s.first_step, s.recipe.steps, s.recipe.data_seed) for s in run.stages]
    assert stages == [(0, 4, None), (2, 4, 5), (4, 6, 5)]
    assert (run.config.layout.hidden_places, run.recipe.place_weights) == ((1,), (2, 1))
    assert read_all(run.path)[0].step.tolist() == list(range(6))
    save_manifest(replace(run, path=tmp_path))
    assert load_run(tmp_path) == replace(run, path=tmp_path)


def test_a_manifest_round_trips(tmp_path):
    run = replace(load_run(STORED), path=tmp_path)
    save_manifest(run)
    assert load_run(tmp_path) == run


def test_a_setting_that_a_stored_run_lacks_takes_its_default(folder):
    edit_manifest(folder, lambda stored: stored["recipe"].pop("curriculum"))
    assert load_run(folder).recipe == load_run(STORED).recipe


def test_a_bare_model_round_trips_and_has_no_history(model, tmp_path):
    run = save_model(model, "somewhere", tmp_path / "new" / "run")
    assert load_run(run.path) == run == save_model(model, "somewhere", run.path)
    torch.testing.assert_close(run.model().weights, model.weights, atol=0, rtol=0)
    with pytest.raises(InputError, match="no training history"):
        run.losses()
    with pytest.raises(InputError, match=r"no checkpoint at step 5; there are \[0\]"):
        run.model(5)


def test_tied_weights_are_stored(model, tmp_path):
    tied = model.weights | {"blocks.0.ln2.w": model.weights["blocks.0.ln1.w"]}
    stored = save_model(Model(model.config, tied), "tied", tmp_path).model()
    torch.testing.assert_close(stored.weights, tied, atol=0, rtol=0)


@pytest.mark.parametrize("count", range(3))
def test_saving_a_model_can_be_repeated_after_a_full_disk(model, tmp_path, monkeypatch, count):
    outcomes = iter([True] * count + [False])

    def fsync(descriptor):
        if not next(outcomes):
            raise OSError("no space left")

    with monkeypatch.context() as patch:
        patch.setattr("os.fsync", fsync)
        with pytest.raises(OSError, match="no space left"):
            save_model(model, "somewhere", tmp_path)
    save_model(model, "somewhere", tmp_path)
    torch.testing.assert_close(load_run(tmp_path).model().weights, model.weights)


def test_a_failed_write_keeps_the_old_content(tmp_path, monkeypatch):
    write_atomic(tmp_path / "file", "old")
    monkeypatch.setattr("os.fsync", lambda descriptor: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        write_atomic(tmp_path / "file", "new")
    assert contents(tmp_path) == {tmp_path / "file": b"old"}


@pytest.mark.parametrize("name", FILES)
def test_a_missing_file_is_named(folder, name):
    (folder / name).unlink()
    with pytest.raises(InputError, match=Path(name).name):
        read_all(folder)


@pytest.mark.parametrize("name", FILES)
@pytest.mark.parametrize("kept", ["nothing", "half", "mid-number", "first line", "all but a line"])
def test_a_truncated_file_is_named(folder, name, kept):
    content = (folder / name).read_bytes()
    end = {
        "nothing": 0,
        "half": len(content) // 2,
        "mid-number": -3,
        "first line": content.find(b"\n") + 1,
        "all but a line": content.rfind(b"\n", 0, -1) + 1,
    }[kept]
    (folder / name).write_bytes(content[:end])
    with pytest.raises(InputError, match=f"{Path(name).name} is truncated"):
        read_all(folder)


@pytest.mark.parametrize(
    ("edit", "cause"),
    [
        (lambda stored: stored.update(format=2), "has format 2.*Upgrade carrylens"),
        (lambda stored: stored.pop("format"), "damaged"),
        (lambda stored: stored.pop("checkpoints"), "damaged"),
        (lambda stored: stored["config"].update(colour=1), "unknown setting config.colour"),
        (lambda stored: stored["recipe"].update(colour=1), "unknown setting recipe.colour"),
        (lambda stored: stored["recipe"].update(heads=3), "3 heads do not divide"),
        (lambda stored: stored["config"].update(layout=5), "damaged: config.layout"),
        (lambda stored: stored.update(step="soon"), "damaged: step.*Restore it from a copy"),
        (lambda stored: stored.update(status="done"), "damaged: status"),
        (lambda stored: stored["config"].update(d_mlp=9), "do not fit the shape"),
    ],
)
def test_a_bad_manifest_is_refused(folder, edit, cause):
    edit_manifest(folder, edit)
    with pytest.raises(InputError, match=cause):
        read_all(folder)


def test_what_is_not_a_run_gets_a_hint(tmp_path):
    (tmp_path / "runs").mkdir()
    (tmp_path / "model.pth").write_text("weights")
    hints = {"gone": "does not exist", "model.pth": "import it first", "runs": "no run.json"}
    for name, hint in (hints | {".": "a study keeps its runs in"}).items():
        with pytest.raises(InputError, match=hint):
            load_run(tmp_path / name)


def test_nothing_else_is_ever_overwritten(model, folder, tmp_path):
    run, bare = load_run(STORED), save_model(model, "somewhere", tmp_path / "bare").path
    edit_manifest(
        newer := shutil.copytree(STORED, tmp_path / "newer"), lambda s: s.update(format=2)
    )
    (tmp_path / "notes.txt").write_text("mine")
    before = contents(tmp_path)
    for out, when_saving, when_training in [
        (folder, "another run", "other settings"),
        (bare, "another run", "not trained here"),
        (newer, "format 2", "format 2"),
        (tmp_path, "other files", "other files"),
        (tmp_path / "notes.txt", "is a file", "is a file"),
    ]:
        with pytest.raises(InputError, match=when_saving):
            save_model(run.model(0), "elsewhere", out)
        with pytest.raises(InputError, match=when_training):
            train_run(run.recipe, 4, out, "quick")
    assert contents(tmp_path) == before


def test_a_folder_has_one_writer_at_a_time(model, tmp_path):
    with owning(tmp_path, "run.json"), pytest.raises(InputError, match="another carrylens process"):
        save_model(model, "somewhere", tmp_path)
    assert not contents(tmp_path)
    assert save_model(model, "somewhere", tmp_path).checkpoints == (0,)


def test_zeroed_weights_are_noticed_and_restored_by_storing_them_again(model, tmp_path):
    path = save_model(model, "somewhere", tmp_path).checkpoint_path(0)
    whole = path.read_bytes()
    path.write_bytes(whole[:-8] + bytes(8))
    with pytest.raises(InputError, match=r"0000000\.safetensors is damaged.*Repeat the command"):
        load_run(tmp_path).model()
    with pytest.raises(InputError, match="another run"):
        save_model(load_run(STORED).model(0), "elsewhere", tmp_path)
    save_model(model, "somewhere", tmp_path)
    assert path.read_bytes() == whole


def test_a_stored_run_opens_though_it_could_not_be_made_today(folder, model):
    signs = "a1 a0 8 b1 b0 9 c2 c1 c0"
    edit_manifest(folder, lambda stored: stored["recipe"].update(layout=signs, layers=300))
    edit_manifest(folder, lambda stored: stored["config"].update(layout=signs))
    assert load_run(folder).model().config.layout == Layout.parse(signs, 2)


@pytest.mark.parametrize(("code", "remedy"), [(errno.EFBIG, "ulimit"), (errno.ENOSPC, "free some")])
def test_a_failed_write_names_its_file_and_the_way_out(tmp_path, monkeypatch, code, remedy):
    def fsync(descriptor):
        raise OSError(code, os.strerror(code))

    monkeypatch.setattr("os.fsync", fsync)
    with pytest.raises(OSError, match=f"cannot write .*weights: {os.strerror(code)}; .*{remedy}"):
        write_atomic(tmp_path / "weights", "new")
