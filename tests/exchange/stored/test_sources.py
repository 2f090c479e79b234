"""Folders of checkpoints."""

import warnings

import pytest
import torch

import carrylens
from carrylens import InputError, InputWarning
from carrylens.evidence.finding import find
from carrylens.evidence.results import Group
from carrylens.exchange.stored.sources import checkpoint_files
from carrylens.experiments.paper.claims import CLAIMS

pytestmark = pytest.mark.filterwarnings("ignore::carrylens.support.errors.InputWarning")


def folder_of(tmp_path, names):
    for name in names:
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).touch()
    return tmp_path


@pytest.mark.parametrize(
    "names",
    [
        ["20.pth", "100.pth"],
        ["adder_s7_20.pth", "adder_s7_100.pth"],
        ["weights20.pth", "weights100.pth"],
        ["step20_lr0.1.pth", "step100_lr0.01.pth"],
        ["step_20.ckpt", "step_0.1k.ckpt"],
        ["run7_ckpt_000020.PT", "run7_ckpt_000100.PT", "notes.txt", "._run7_ckpt_000020.PT"],
        ["epoch=1-step=20-loss=0.52.pt", "epoch=5-step=100-loss=0.01.pt"],
        ["ckpt-20/model.safetensors", "ckpt-100/model.safetensors", "ckpt-20/optimizer.pt"],
    ],
)
def test_steps_come_from_names(tmp_path, names):
    found = checkpoint_files(folder_of(tmp_path, names))
    assert list(found.items()) == [(20, tmp_path / names[0]), (100, tmp_path / names[1])]


def test_a_file_without_a_step_is_left_out_with_a_warning(tmp_path):
    with pytest.warns(InputWarning, match="left out.*best"):
        assert list(checkpoint_files(folder_of(tmp_path, ["1.pt", "2.pt", "best.pt"]))) == [1, 2]


@pytest.mark.parametrize(
    ("names", "cause"),
    [
        (["notes.txt"], "holds no"),
        (["best.pt", "last.pt"], "cannot tell"),
        (["s1_10.pt", "s2_20.pt"], "cannot tell"),
        (["a_10.pt", "b_10.pt", "a_20.pt"], "cannot tell"),
        (["run2_10.pt", "run2_final.pt"], "cannot tell"),
        (["seed0.pt", "seed1.pt"], "cannot tell"),
        (["model_s1.pth", "model_s2.pth"], "looks like a seed"),
        (["run1/model.pt", "run2/model.pt"], "looks like a seed"),
        (["seed1_step10.pt", "seed2_step20.pt"], "looks like a seed"),
        (["wd0.1.pt", "wd0.3.pt"], "or a setting"),
        (["model-00001-of-00002.bin", "model-00002-of-00002.bin"], "in shards"),
        (["run.json", "1.pt"], "is a run already"),
    ],
)
def test_an_ambiguous_folder_is_refused(tmp_path, names, cause):
    with pytest.raises(InputError, match=cause):
        checkpoint_files(folder_of(tmp_path, names))


@pytest.fixture
def history(adder, tmp_path):
    """Checkpoints in which the adder wakes around step 300."""

    def save(steps):
        (folder := tmp_path / "checkpoints").mkdir()
        for step in steps:
            awake = torch.tensor((step - 300) / 20).sigmoid() / 4
            torch.save(
                adder.weights | {"unembed.W_U": adder.weights["unembed.W_U"] * awake},
                folder / f"step_{step}.pth",
            )
        return folder

    return save


@pytest.fixture
def verdicts(measure, results_of):
    def by_id(run):
        tables = measure(run, ["heldout", "answers", "curves", "changes", "mastery"])
        return {
            c.id: find(c, [Group("run", 2, None, (results_of("run", tables),))]) for c in CLAIMS
        }

    return by_id


def test_a_folder_is_a_run_with_a_history(verdicts, history, tmp_path):
    folder = history(range(0, 601, 20))
    run = carrylens.import_run(folder, out=tmp_path / "run")
    assert (run.step, run.checkpoints) == (600, tuple(range(0, 601, 20)))
    changes = carrylens.phases(run).changes.set_index("curve").step
    assert 200 < changes["place 0"] < 300  # the loss falls before the logits are half grown
    found = verdicts(run)
    assert found["digit-phases"].verdict == "refuted"  # they all wake together
    assert "fixed set" in found["grokking"].sentence


@pytest.mark.usefixtures("no_doubts")
def test_too_few_checkpoints_refute_nothing(verdicts, history, tmp_path):
    folder = history([0, 200, 600])
    run = carrylens.import_run(folder, out=tmp_path / "run")
    assert carrylens.import_run(folder, out=tmp_path / "run") == run
    with pytest.warns(InputWarning, match="too few or too far apart"):
        carrylens.phases(run)
    found = verdicts(run)
    assert found["digit-phases"].verdict == "not_tested"
    assert "too few" in found["digit-phases"].sentence


@pytest.mark.usefixtures("no_doubts")
def test_a_history_that_starts_late_dates_nothing(verdicts, history, tmp_path):
    found = verdicts(carrylens.import_run(history([500, 600]), out=tmp_path / "run"))
    assert "already mastered" in found["units-first"].sentence


def test_one_bad_checkpoint_is_named_and_nothing_is_stored(history, noisy_run, tmp_path):
    folder = history([0, 600])
    torch.save(noisy_run(heads=5).model().weights, folder / "step_5.pth")
    with pytest.raises(InputError, match=r"step_5\.pth and .* different shapes"):
        carrylens.import_run(folder, out=tmp_path / "run")
    assert not (tmp_path / "run").exists()


def test_checkpoints_that_state_different_settings_are_no_history(history, tmp_path):
    folder = history([0, 600])
    (folder / "step_0.json").write_text('{"act_fn": "gelu"}')
    with pytest.raises(InputError, match="activation is gelu in one and relu in the other"):
        carrylens.import_run(folder, out=tmp_path / "run")


def test_a_folders_config_reaches_the_checkpoints_below_it(adder, tmp_path):
    for step in (1, 2):
        (tmp_path / "in" / f"step_{step}").mkdir(parents=True)
        torch.save(adder.weights, tmp_path / "in" / f"step_{step}" / "model.pt")
    (tmp_path / "in" / "config.json").write_text('{"final_rms": true}')
    with pytest.raises(InputError, match="final_rms"):
        carrylens.import_run(tmp_path / "in", out=tmp_path / "run")


def test_two_runs_with_plain_numbers_for_names_get_a_warning(adder, tmp_path):
    width = adder.config.d_model
    # Reordering the residual stream gives another model that adds.
    other = {
        name: weight.roll(width // 2, weight.shape.index(width))
        if width in weight.shape
        else weight
        for name, weight in adder.weights.items()
    }
    (folder := tmp_path / "in").mkdir()
    torch.save(adder.weights, folder / "model_1.pt")
    torch.save(other, folder / "model_2.pt")
    with pytest.warns(InputWarning, match="probably two runs"):
        carrylens.import_run(folder, out=tmp_path / "two")
    torch.save(adder.weights, folder / "model_2.pt")
    with warnings.catch_warnings(action="error"):
        carrylens.import_run(folder, out=tmp_path / "one", activation="relu")
