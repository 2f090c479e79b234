"""What a file says about its model is honoured or refused, never ignored."""

import json
import re
import warnings

import numpy as np
import pytest
import safetensors.torch
import torch

import carrylens
from carrylens import InputError, InputWarning

pytestmark = [
    pytest.mark.usefixtures("no_doubts"),
    pytest.mark.filterwarnings("ignore::carrylens.support.errors.InputWarning"),
]

SUMS = carrylens.sample(20, digits=2)
CAUSAL = torch.ones(9, 9).tril()


@pytest.fixture
def weights(noisy_run):
    return (
        noisy_run(layers=2, layer_norm=True, attention_bias=True, output_bias=True).model().weights
    )


def attention(run, layer):
    return carrylens.activations(run, SUMS, "pattern", layer=layer)


@pytest.mark.parametrize(
    ("config", "divisors"),
    [
        ({"attn_scale": 7.0}, [7, 7]),
        ({"attn_scale": np.sqrt(5)}, [5**0.5, 5**0.5]),
        ({"attn_scale": 7.0, "use_attn_scale": False}, [1, 1]),
        ({"attn_scale": 3, "scale_attn_by_inverse_layer_idx": True}, [3, 6]),
    ],
)
def test_another_attention_scale_is_honoured(imported, weights, config, divisors):
    # With no heads' output, each layer sees the same input whatever the scale.
    weights["blocks.0.attn.W_O"].zero_()
    usual, scaled = imported(weights), imported({"model": weights, "cfg": config})
    for layer, divisor in enumerate(divisors):
        expected = (attention(usual, layer).log() * 5**0.5 / divisor).softmax(-1)
        torch.testing.assert_close(attention(scaled, layer), expected, atol=1e-5, rtol=0)


@pytest.mark.parametrize(
    "config",
    [
        {"attn_scores_soft_cap": 50.0},
        {"output_logits_soft_cap": 30},
        {"final_rms": True},
        {"use_local_attn": True, "window_size": 7, "attn_types": ["global", "local"]},
        {"window_size": 4},
        {"attention_dir": "bidirectional"},
        {"positional_embedding_type": "shortformer"},
        {"normalization_type": "RMS"},
        {"normalization_type": None},
        {"eps": 1e-6},
        {"layer_norm_epsilon": 1e-6, "lr": 1e-3},
        {"attn_scale": 0},
        {"attn_scale": float("nan")},
        {"attn_scale": torch.ones(2)},
        {"n_heads": 2.5},
        {"n_layers": 3},
        {"rope_theta": 10_000},
        {"clip_qkv": 8.0},
        {"use_softmax": False},
        {"alibi_decay": 0.5},  # `decay` alone is a training setting
        {"frobnicate": 3},
    ],
    ids=lambda config: next(iter(config)),
)
def test_an_option_that_we_lack_is_refused_by_name(imported, weights, config, tmp_path):
    with pytest.raises(InputError, match=rf"{next(iter(config))}(=| as )"):
        imported({"model": weights, "config": config})
    assert not (tmp_path / "run").exists()


@pytest.mark.parametrize(
    "config",
    [
        {"attn_scale": -1.0, "attn_scores_soft_cap": -1.0, "final_rms": False, "n_heads": -1},
        {"positional_embedding_type": "standard", "rotary_base": 10_000, "NTK_by_parts_factor": 8},
        {"use_local_attn": False, "window_size": 4},
        {"use_local_attn": True, "window_size": 8, "attn_types": ["local", "local"]},
        {"use_local_attn": True, "window_size": 2, "attn_types": ["global", "global"]},
        {"lr": 1e-3, "eps": 1e-8, "betas": (0.9, 0.98), "wandb_project": "adders"},
        {"n_heads": "2", "d_head": 5, "sliding_window": None, "dtype": torch.float32},
    ],
)
def test_harmless_options_change_nothing(imported, weights, config):
    model = imported({"model": weights, "config": config}).model()
    assert all(model.weights[name].equal(weight) for name, weight in weights.items())


def test_an_option_can_be_waived_as_its_refusal_says(imported, adder):
    saved = {"model": adder.weights, "cfg": {"curriculum": "easy", "flavour": 2}}
    with pytest.raises(InputError) as refusal:
        imported(saved)
    names = re.findall(r"--ignore-option (\S+)", str(refusal.value))
    assert names == ["curriculum", "flavour"]
    assert imported(saved, ignore_options=names).config == adder.config
    with pytest.raises(InputError, match="flavour"):
        imported(saved, ignore_options="curriculum")


GELU = {"act_fn": "gelu"}


@pytest.mark.parametrize(
    ("inside", "beside"),
    [
        ({"cfg": GELU}, {}),
        ({"hyper_parameters": {"cfg": GELU}}, {}),
        ({"config": {"model": GELU}}, {}),
        ({"config": json.dumps(GELU)}, {}),
        ({"act_type": "GeLU", "grad_norms": [1.0]}, {}),
        ({"config": {"lr": 0.1}}, {"config.json": GELU}),
        ({}, {"model.json": {"score": 0.9, "weight_norm": [1, 2]}, "config.json": GELU}),
        ({}, {"training_loss.json": [2.3, 1.0], "config.json": GELU}),
        ({}, {"model.json": {"n_digits": 2}, "config.json": {"cfg": GELU}}),
    ],
)
def test_a_config_is_found_wherever_it_is(imported, adder, inside, beside):
    with warnings.catch_warnings(action="error"):
        assert imported({"model": adder.weights} | inside, beside).config.activation == "gelu"


def test_a_config_in_the_notes_of_safetensors_is_found(adder, tmp_path):
    path = tmp_path / "model.safetensors"
    weights = {name: weight.contiguous() for name, weight in adder.weights.items()}
    safetensors.torch.save_file(weights, path, {"format": "pt", "config": json.dumps(GELU)})
    assert carrylens.import_run(path, out=tmp_path / "run").config.activation == "gelu"


def test_an_export_is_not_scaled_again_by_the_config_it_came_from(imported, weights, tmp_path):
    run = imported(weights, {"config.json": {"attn_scale": 7.0}})
    carrylens.export(run, out=tmp_path / "ours.safetensors")
    with pytest.warns(InputWarning, match=r"attn_scale=7\.0 in config\.json is overruled"):
        again = carrylens.import_run(tmp_path / "ours.safetensors", out=tmp_path / "again")
    assert carrylens.logits(again, SUMS).equal(carrylens.logits(run, SUMS))


def test_a_norm_without_weights_is_put_down_to_folding(imported, adder):
    with pytest.raises(InputError, match=r"probably folded.*'LNPre'"):
        imported(adder.weights, {"config.json": {"normalization_type": "LN"}})


@pytest.mark.parametrize(
    ("name", "mask"),
    [
        ("blocks.0.attn.mask", CAUSAL.bool()),
        ("blocks.0.attn.mask", torch.empty(0, 0)),
        ("blocks.0.attn.causal_mask", CAUSAL.log()),  # 0 and -inf
        ("mask", CAUSAL.log()[None, None]),
        ("attn_mask", CAUSAL == 0),
    ],
)
def test_a_causal_mask_is_dropped(imported, adder, name, mask):
    assert imported(adder.weights | {name: mask}).config == adder.config


@pytest.mark.parametrize(
    ("name", "mask", "cause"),
    [
        ("blocks.0.attn.mask", CAUSAL.triu(-3), "is not the causal mask"),
        ("blocks.0.attn.mask", torch.ones(9, 9), "is not the causal mask"),
        ("blocks.0.mlp.mask", torch.ones(7), "no weight called blocks.0.mlp.mask"),
        ("blocks.0.attn.offsets", CAUSAL.log(), "no weight called blocks.0.attn.offsets"),
    ],
)
def test_any_other_mask_is_refused(imported, adder, name, mask, cause):
    with pytest.raises(InputError, match=cause):
        imported(adder.weights | {name: mask})
