import itertools
import math
import random
from pathlib import Path

import numpy as np
import pytest
import torch

from carrylens.model.forward import logits
from carrylens.runs.run import load_run
from carrylens.runs.tensors import read_tensors, write_tensors
from carrylens.support.errors import DivergedError, InputError, InputWarning
from carrylens.training import data, loop
from carrylens.training.loop import train_run
from carrylens.training.machine import choose_device

needs_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA GPU")


class Killed(BaseException):
    pass


def train(recipe, out, seed=0, **options):
    return train_run(recipe, seed, out, "tiny", **options)


def contents(folder):
    files = [path for path in folder.rglob("*") if path.is_file() and path.name != ".lock"]
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in files}


@pytest.fixture
def interrupted(monkeypatch):
    """Train with a save at every step, and die after one of them."""

    def run(recipe, out, at, **options):
        def on_step(step, loss):
            if step == at:
                raise Killed

        with monkeypatch.context() as patch:
            patch.setattr(loop, "SAVE_SECONDS", 0)
            patch.setattr(loop, "CALL_SECONDS", 0)
            with pytest.raises(Killed):
                train(recipe, out, on_step=on_step, **options)

    return run


@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"train_size": 50, "layer_norm": True, "attention_bias": True},
        {"layers": 2, "layer_norm": True, "curriculum": "no-carry:20"},
    ],
)
def test_40_steps_equal_17_a_kill_and_23_more(tiny, tmp_path, interrupted, settings):
    recipe, steps = tiny(**settings), []
    train(recipe, tmp_path / "whole")
    interrupted(recipe, tmp_path / "killed", 17)
    stopped = load_run(tmp_path / "killed")
    assert (stopped.status, stopped.step, len(stopped.losses())) == ("training", 17, 17)
    run = train(recipe, tmp_path / "killed", on_step=lambda step, loss: steps.append(step))
    assert (steps[0], steps[-1]) == (18, 40)
    assert len(steps) < 23  # so the kill came between calls that the whole run does not have
    assert run.losses().step.tolist() == list(range(40))
    assert contents(tmp_path / "killed") == contents(tmp_path / "whole")
    assert not list(run.path.glob("resume-*"))


def test_a_kill_between_any_two_files_resumes_exactly(tiny, tmp_path, monkeypatch):
    recipe = tiny(digits=1, steps=3, evaluations=2)
    expected, rename = contents(train(recipe, tmp_path / "whole").path), Path.replace
    monkeypatch.setattr(loop, "SAVE_SECONDS", 0)
    monkeypatch.setattr(loop, "CALL_SECONDS", 0)

    def dies_at(count):
        calls = itertools.count()

        def replace(source, target):
            if next(calls) == count:
                raise Killed
            return rename(source, target)

        return replace

    # The first manifest, two checkpoints, two saves of five files and a last one of four.
    for count in range(17):
        with monkeypatch.context() as patch:
            patch.setattr(Path, "replace", dies_at(count))
            with pytest.raises(Killed):
                train(recipe, tmp_path / str(count))
        assert contents(train(recipe, tmp_path / str(count)).path) == expected, count


@pytest.mark.parametrize("name", ["resume-5.safetensors", "train.csv", "answers.csv"])
def test_a_damaged_unfinished_run_begins_again(tiny, tmp_path, interrupted, name):
    out = tmp_path / "damaged"
    interrupted(tiny(), out, 5)
    content = (out / name).read_bytes()
    cut = content.rindex(b"\n", 0, -1) + 1 if name.endswith("csv") else 100
    (out / name).write_bytes(content[:cut])
    with pytest.warns(InputWarning, match=name):
        train(tiny(), out)
    assert contents(out) == contents(train(tiny(), tmp_path / "whole").path)


@pytest.mark.parametrize("name", ["checkpoints/0000040.safetensors", "train.csv", "heldout.csv"])
@pytest.mark.parametrize("tail", [b"", bytes(50)], ids=["cut", "zeroed"])
def test_a_finished_runs_damaged_file_is_restored(tiny, tmp_path, name, tail):
    whole = contents(train(tiny(), tmp_path).path)
    (tmp_path / name).write_bytes(whole[name][:-50] + tail)
    with pytest.warns(InputWarning, match=name):
        train(tiny(), tmp_path)
    assert contents(tmp_path) == whole


def test_a_run_that_trains_otherwise_here_is_not_patched(tiny, tmp_path):
    run = train(tiny(), tmp_path)
    sound = run.checkpoint_path(run.checkpoints[-2])
    write_tensors(sound, {name: 1.001 * w for name, w in read_tensors(sound).items()})
    run.checkpoint_path(40).write_bytes(b"")
    before = contents(tmp_path)
    with pytest.warns(InputWarning), pytest.raises(InputError, match=r"0000040.*move .* away"):
        train(tiny(), tmp_path)
    assert contents(tmp_path) == before


def test_a_finished_run_trains_nothing(tiny, tmp_path):
    run = train(tiny(steps=2), tmp_path)
    assert train(tiny(steps=2), tmp_path, on_step=lambda *_: pytest.fail("trained")) == run


def test_the_seed_alone_decides_and_global_state_is_untouched(tiny, tmp_path):
    def state():
        legacy = np.random.get_state()  # noqa: NPY002
        generators = (
            random.getstate(),
            legacy[1].tolist(),
            legacy[2],
            torch.get_rng_state().tolist(),
        )
        return generators, torch.get_num_threads()

    recipe, before = tiny(steps=3), state()
    first = train(recipe, tmp_path / "first", 7)
    assert state() == before
    other = train(recipe, tmp_path / "other", 8)
    assert not first.losses().equals(other.losses())
    assert contents(train(recipe, tmp_path / "again", np.int64(7)).path) == contents(first.path)


def test_the_record_holds_the_losses_of_the_stored_model(tiny, tmp_path):
    recipe = tiny()
    run = train(recipe, tmp_path)
    assert (run.checkpoints[0], run.checkpoints[-1]) == (0, 40)
    for step in run.checkpoints[:-1]:
        questions = data.last_seen(recipe, 0, step + 1, 16)
        totals = [sum(map(int, text.split("+"))) for text in questions.texts()]
        true = torch.tensor([[total // 10**place % 10 for place in range(3)] for total in totals])
        out = logits(run.model(step), questions)
        expected = torch.nn.functional.cross_entropy(out.mT, true, reduction="none").mean(0)
        np.testing.assert_allclose(run.losses().iloc[step, 1:], expected, rtol=1e-5)


def test_one_digit_addition_is_learnt(tiny, tmp_path):
    recipe = tiny(digits=1, d_model=32, d_mlp=64, steps=300, batch_size=64, lr=0.02, cooldown=0.3)
    accuracy = train(recipe, tmp_path).answers().accuracy
    assert accuracy.iloc[0] < 0.2
    assert accuracy.iloc[-1] > 0.9


@pytest.mark.parametrize("steps", [1, 40])
def test_a_diverged_run_stops_and_is_kept(tiny, tmp_path, steps):
    for _ in range(2):
        with pytest.raises(DivergedError, match=r"diverged at step \d+"):
            train(tiny(lr=1e30, weight_decay=1e30, steps=steps), tmp_path)
    run = load_run(tmp_path)
    assert run.status == "diverged"
    assert np.isfinite(run.losses()).all(axis=None)
    assert math.isfinite(run.heldout().loss.iloc[0])
    assert all(weight.isfinite().all() for weight in run.model().weights.values())


@pytest.mark.parametrize(
    ("settings", "seed", "cause"),
    [({"lr": 0.5}, 0, "lr is 0.003 there, not 0.5"), ({}, 1, "the seed is 0 there, not 1")],
)
def test_other_settings_overwrite_nothing(tiny, tmp_path, settings, seed, cause):
    before = contents(train(tiny(steps=2), tmp_path).path)
    with pytest.raises(InputError, match=cause):
        train(tiny(steps=2, **settings), tmp_path, seed)
    assert contents(tmp_path) == before


def test_a_second_writer_is_refused(tiny, tmp_path):
    def intrude(step, loss):
        before = contents(tmp_path)
        with pytest.raises(InputError, match="another carrylens process"):
            train(tiny(steps=1), tmp_path)
        assert contents(tmp_path) == before

    assert train(tiny(steps=1), tmp_path, on_step=intrude).status == "complete"


@pytest.mark.parametrize(
    ("settings", "options", "cause"),
    [
        ({}, {"seed": -1}, "the seed must be"),
        ({}, {"seed": 1.5}, "the seed must be"),
        ({}, {"threads": 0}, "threads must be"),
        ({}, {"device": "mps"}, "unknown device"),
        ({}, {"device": "cuda:"}, "unknown device"),
        ({}, {"device": "cuda:99"}, "no cuda:99 device"),
        ({"digits": 1, "train_size": 700}, {}, "only 100 distinct 1-digit questions"),
    ],
)
def test_a_refused_run_leaves_no_folder(tiny, tmp_path, settings, options, cause):
    with pytest.raises(InputError, match=cause):
        train(tiny(**settings), tmp_path / "run", **options)
    assert not (tmp_path / "run").exists()


@pytest.mark.parametrize(("gpus", "expected"), [(0, "cpu"), (1, "cuda")])
def test_auto_never_picks_mps(monkeypatch, gpus, expected):
    monkeypatch.setattr(torch.backends.mps, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "is_available", lambda: gpus > 0)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: gpus)
    assert choose_device("auto").type == expected


@needs_gpu
@pytest.mark.parametrize("settings", [{}, {"layer_norm": True}, {"layers": 2}])
def test_cuda_follows_the_cpu_across_a_kill(tiny, tmp_path, interrupted, settings):
    recipe = tiny(**settings)
    on_cpu = train(recipe, tmp_path / "cpu")
    interrupted(recipe, tmp_path / "cuda", 17, device="cuda")
    on_gpu = train(recipe, tmp_path / "cuda", device="cuda")
    np.testing.assert_allclose(on_gpu.losses(), on_cpu.losses(), rtol=1e-2)
    np.testing.assert_allclose(on_gpu.heldout().loss, on_cpu.heldout().loss, rtol=1e-2)
    assert {weight.device.type for weight in on_gpu.model().weights.values()} == {"cpu"}
