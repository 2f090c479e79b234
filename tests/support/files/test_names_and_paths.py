"""Paths in what people share, odd names, and folders that cannot be written."""

import errno
import os
import shutil
from pathlib import Path

import pytest
import torch

import carrylens

STUDY = Path(__file__).parents[2] / "fixtures" / "study-format-1"


@pytest.fixture
def home(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path / "home" / "alice"))
    return Path.home()


def test_no_stored_file_names_the_user_or_goes_stale(home, tiny_run, contents, bare_studies):
    project = home / "project"
    parent = shutil.copytree(tiny_run.path, project / "parent")
    carrylens.train(out=project / "fork", start=parent, steps=40, progress=False)
    carrylens.study(out=project / "forks", start=parent, steps=40, progress=False)
    carrylens.study(parent, out=project / "given", progress=False)
    for name, content in contents(project).items():
        assert b"alice" not in content, name

    moved = project.rename(home.parent / "elsewhere")
    (forked,) = (moved / "forks" / "runs").iterdir()
    for fork in (moved / "fork", forked):
        assert carrylens.load_run(fork).start.run == (moved / "parent").resolve()
    assert len(carrylens.load_study(moved / "given").measure(lambda _: 1, progress=False)) == 1


def test_a_path_into_the_home_folder_names_no_user(
    home, tiny_run, tmp_path, contents, bare_studies
):
    parent, shared = shutil.copytree(tiny_run.path, home / "parent"), tmp_path / "shared"
    fork = carrylens.train(out=shared / "fork", start=parent, steps=40, progress=False)
    carrylens.study(parent, out=shared / "given", progress=False)
    assert not any(b"alice" in content for content in contents(shared).values())
    assert fork.start.run == parent.resolve()
    assert len(carrylens.load_study(shared / "given").measure(lambda _: 1, progress=False)) == 1


@pytest.mark.parametrize("name", ["red\x1b[31m", os.fsdecode(b"caf\xe9")])
def test_a_runs_name_stays_text(name, cli, tiny, tmp_path, bare_studies):
    run, exported = tmp_path / name, tmp_path / f"{name}.safetensors"
    commands = [
        ["train", *tiny, "--out", run],
        ["train", "--start", run, "--steps", 40, "--out", tmp_path / "fork"],
        ["ask", tmp_path / "fork", "1+1"],
        ["study", run, "--out", tmp_path / f"study {name}"],
        ["study", run, "--out", tmp_path / f"study {name}"],
        ["study", run, "--seeds-of", name, "--out", tmp_path / "refused"],
        ["export", run, "--out", exported],
        ["import", exported, "--out", tmp_path / "imported"],
        ["study", tmp_path / "imported", "--seeds-of", name, "--out", tmp_path / "declared"],
        ["evaluate", run / "missing"],
    ]
    done = [cli(*command) for command in commands]
    assert [each.status for each in done] == [0, 0, 0, 0, 0, 2, 0, 0, 0, 2]
    for each in done:
        assert (each.out + each.err).replace("\n", "").isprintable()
    study = carrylens.load_study(tmp_path / f"study {name}")
    assert len(study.measure(lambda _: 1, progress=False)) == 1


@pytest.mark.parametrize("code", [errno.EACCES, errno.EROFS])
def test_a_read_only_folder_is_named_with_the_way_out(code, cli, adder_run, monkeypatch):
    def read_only(path, mode="r", *others, opened=Path.open, **more):
        if not mode.startswith("r"):  # real permissions would not bind the superuser
            raise OSError(code, os.strerror(code), str(path))
        return opened(path, mode, *others, **more)

    monkeypatch.setattr(Path, "open", read_only)
    for command, folder in (("certify", adder_run.path), ("report", STUDY)):
        done = cli(command, folder)
        assert done.status == 2
        assert done.err == (
            f"error: cannot write {folder}: {os.strerror(code)}. Work on a copy in a folder that "
            "you may write to\n"
        )


def test_pytorch_running_out_of_memory_is_no_traceback(cli, tiny_run, monkeypatch):
    monkeypatch.setattr(
        "carrylens.instruments.behaviour.accuracy.evaluate", lambda *_: torch.empty(2**58)
    )
    done = cli("evaluate", tiny_run.path)
    assert done.status == 1
    assert done.err.startswith("error: out of memory")
