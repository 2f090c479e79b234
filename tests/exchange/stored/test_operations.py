"""Models that subtract, in files like those of quanta_maths."""

import json
import warnings

import pytest
import torch

import carrylens
from carrylens import InputError, InputWarning
from carrylens.exchange.stored.formats import with_all_biases

pytestmark = pytest.mark.filterwarnings("error::carrylens.support.errors.InputWarning")

SIGNED = "a0 op b0 12 sign c1 c0"
RELU = {"activation": "relu"}


@pytest.fixture(scope="module")
def mixed(tmp_path_factory):
    """One digit, which is quickly learnt by heart."""
    shape = {"digits": 1, "d_model": 32, "heads": 4, "d_mlp": 128}
    brief = {"steps": 1000, "evaluations": 2, "checkpoints": 2}
    out = tmp_path_factory.mktemp("mixed") / "run"
    run = carrylens.train("quick", operation="mixed", **shape, **brief, out=out, progress=False)
    assert carrylens.evaluate(run, questions=500).accuracy > 0.9
    return run


@pytest.fixture(scope="module")
def weights(mixed):
    return with_all_biases(mixed.model()).weights


def quanta(**config):
    usual = {"n_digits": 1, "act_fn": "relu", "mlp_slices": 1, "op_position_name": "P1"}
    return {"training_loss.json": {"Config": usual | config, "TrainingLoss": [2.3, 0.1]}}


@pytest.mark.parametrize(
    ("config", "flag", "operation", "layout"),
    [
        ({"perc_sub": 0, "perc_add": 100, "perc_mult": 0}, None, "add", "a0 10 b0 12 10 c1 c0"),
        ({"perc_sub": 100, "model_name": "sub_d1_l1_h4_t1K_s1"}, None, "subtract", SIGNED),
        ({"perc_sub": 80, "perc_add": 20, "perc_mult": 0}, None, "mixed", SIGNED),
        ({"model_name": "ins1_mix_d1_l1_h4_t1K_s1"}, None, "mixed", SIGNED),
        ({"task": "subtraction"}, None, "subtract", SIGNED),
        ({"perc_sub": 30, "perc_mult": 50}, "mixed", "mixed", SIGNED),
    ],
)
@pytest.mark.usefixtures("no_doubts")
def test_a_stated_operation_is_honoured(imported, weights, config, flag, operation, layout):
    found = imported(weights, quanta(**config), operation=flag).config.layout
    assert (found.operation, str(found)) == (operation, layout)


@pytest.mark.parametrize(
    ("config", "flags", "cause"),
    [
        ({"perc_sub": 30, "perc_mult": 50}, {}, "perc_mult=50.*no multiplication"),
        ({"perc_sub": 0, "model_name": "sub_d1_l1_h4"}, {}, "add by perc_sub=0.*subtract by"),
        ({"perc_sub": 120}, {}, "gives perc_sub as 120"),
        ({"operation": "x/y"}, {}, "operation='x/y'.*give --operation"),
        ({}, {"operation": "divide"}, "choose from add, subtract, mixed"),
        ({}, {"operation": "subtract", "layout": "a 11 b 12 c"}, "lacks sign.*wrap a function"),
        ({}, {"operation": "mixed", "layout": "a op b 11 sign c"}, "--sign-tokens"),
        ({}, {"layout": "a op b 12 sign c", "sign_tokens": (10, 40)}, "sign token 40"),
    ],
)
def test_what_cannot_be_honoured_is_refused(imported, weights, config, flags, cause):
    with pytest.raises(InputError, match=cause):
        imported(weights, quanta(**config), **flags)


def test_a_published_name_is_enough(weights, tmp_path):
    path = tmp_path / "ins1_mix_d1_l1_h4_t1K_s372001.pth"
    torch.save(weights, path)
    run = carrylens.import_run(path, out=tmp_path / "run", **RELU)
    assert [carrylens.ask(run, q).answer for q in ("3-7", "7-7", "7+7")] == ["-04", "+00", "+14"]


def test_an_unstated_operation_is_found_and_a_chosen_one_is_left_alone(imported, weights):
    with pytest.warns(
        InputWarning, match=f"of differences with --operation mixed --layout '{SIGNED}'"
    ):
        imported(weights, **RELU)
    with pytest.warns(InputWarning, match="--operation mixed"):  # it adds well as it is read
        imported(weights, layout="quanta-maths", **RELU)
    imported(weights, layout="quanta-maths", operation="add", **RELU)


def test_other_token_ids_are_renumbered(imported, mixed, weights):
    theirs = [12, 11, 10, *range(10)]  # our id for each of theirs: "=-+0123456789"
    moved = {"embed.W_E": weights["embed.W_E"][theirs]}
    for name, fill in (("unembed.W_U", 0), ("unembed.b_U", -1e4)):  # it never writes "="
        moved[name] = torch.nn.functional.pad(weights[name], (0, 1), value=fill)[..., theirs]
    ids = {"layout": "a op b 0 sign c", "zero_token": 3, "sign_tokens": (2, 1)}
    run = imported(weights | moved, operation="mixed", **ids, **RELU)
    questions = ["3-7", "9+8"]
    ours = carrylens.logits(mixed, questions)
    torch.testing.assert_close(carrylens.logits(run, questions)[..., :12], ours, atol=1e-4, rtol=0)


def test_exported_checkpoints_come_back_as_the_same_history(mixed, tmp_path):
    for step in (0, mixed.step):
        beside = carrylens.export(
            mixed, step=step, out=tmp_path / "all" / f"step{step}.safetensors"
        )
    assert json.loads(beside.read_text())["operation"] == "mixed"
    with warnings.catch_warnings(action="error"):
        run = carrylens.import_run(tmp_path / "all", out=tmp_path / "run", progress=False)
    assert run.config == mixed.config
    for table in ("heldout", "answers"):
        ours, again = (getattr(each, table)().query("step == 1000") for each in (mixed, run))
        assert again.operation.tolist() == ours.operation.tolist()
        assert again.loss.tolist() == pytest.approx(ours.loss.tolist(), abs=1e-4)
