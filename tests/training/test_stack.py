"""Seeds stacked in one batched call, against the same seeds alone."""

from dataclasses import replace

import numpy as np
import pytest
import torch

from carrylens.runs.run import load_run
from carrylens.training import data, loop
from carrylens.training.loop import train_run, train_runs

needs_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA GPU")


def stack(recipe, folder, seeds, **options):
    return train_runs(recipe, {seed: folder / str(seed) for seed in seeds}, "tiny", **options)


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=needs_gpu)])
@pytest.mark.parametrize(
    "settings",
    [{}, {"layer_norm": True, "attention_bias": True}, {"layers": 2}, {"train_size": 50}],
)
def test_a_seed_does_not_depend_on_its_batch_mates(tiny, tmp_path, settings, device):
    recipe = tiny(**settings | {"steps": 10})
    alone = train_run(recipe, 1, tmp_path / "alone", "tiny")
    for mates in ([0, 1, 2], [1, 7]):
        runs = stack(recipe, tmp_path / str(mates), mates, device=device)
        same, other = runs[mates.index(1)], runs[-1]
        assert same.checkpoint_path(0).read_bytes() == alone.checkpoint_path(0).read_bytes()
        np.testing.assert_allclose(same.losses(), alone.losses(), rtol=1e-4)
        np.testing.assert_allclose(same.heldout().loss, alone.heldout().loss, rtol=1e-3)
        assert not np.allclose(other.losses(), alone.losses(), rtol=1e-2)


def test_a_stack_killed_between_two_saves_finishes_every_seed(tiny, tmp_path, monkeypatch):
    recipe, saves, save = tiny(steps=10), [], loop.save
    whole = stack(recipe, tmp_path / "whole", [0, 1, 2])

    def dying(*arguments):
        if len(saves) == 11:
            raise KeyboardInterrupt
        saves.append(save(*arguments))

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):  # noqa: PT012
        patch.setattr(loop, "SAVE_SECONDS", 0)
        patch.setattr(loop, "CALL_SECONDS", 0)
        patch.setattr(loop, "save", dying)
        stack(recipe, tmp_path / "killed", [0, 1, 2])
    assert [load_run(tmp_path / "killed" / seed).step for seed in "012"] == [4, 4, 3]
    for resumed, run in zip(stack(recipe, tmp_path / "killed", [0, 1, 2]), whole, strict=True):
        np.testing.assert_allclose(resumed.losses(), run.losses(), rtol=1e-4)


def test_a_seed_that_diverges_leaves_its_batch_mates_alone(tiny, tmp_path, monkeypatch):
    recipe, initial = tiny(steps=10), data.initial_model
    healthy = stack(recipe, tmp_path / "healthy", [0, 1])
    monkeypatch.setattr(
        data, "initial_model", lambda r, s: initial(r if s else replace(r, init_scale=1e30), s)
    )
    sick, well = stack(recipe, tmp_path / "mixed", [0, 1])
    assert (sick.status, well.status) == ("diverged", "complete")
    assert well.losses().equals(healthy[1].losses())
