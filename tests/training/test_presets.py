"""The presets, and the optimiser step that they drive."""

from dataclasses import asdict

import pytest
import torch

import carrylens
from carrylens.model.transformer import Model, plain_forward
from carrylens.support.errors import InputError
from carrylens.training import data
from carrylens.training.optimiser import learning_rate, new_state, take_steps
from carrylens.training.presets import PRESETS, preset_recipe

CPU = torch.device("cpu")
SHARED = {"digits": 5, "layout": "standard", "layers": 1, "activation": "relu", "train_size": 0}
SHARED |= {"batch_size": 64, "weight_decay": 0.1, "beta1": 0.9, "beta2": 0.98}
SHARED |= {"warmup_steps": 10, "cooldown": 0, "curriculum": ""}
NANDA = {"d_model": 512, "heads": 4, "d_mlp": 2048, "outputs": 10, "lr": 1e-4, "steps": 3000}
NANDA |= {"layer_norm": False, "attention_bias": False, "output_bias": False, "sum9_batches": 0}
QUIRKE = {"d_model": 510, "heads": 3, "d_mlp": 2040, "outputs": 12, "lr": 8e-5, "steps": 5000}
QUIRKE |= {"layer_norm": True, "attention_bias": True, "output_bias": True}
QUIRKE |= {"sum9_batches": 0.2, "sum9_columns": 0.2}


@pytest.mark.parametrize(
    ("name", "published", "std", "unembed_std"),
    [("nanda", NANDA, 512**-0.5, 10**-0.5), ("quirke", QUIRKE, *[0.8 * 510**-0.5] * 2)],
)
def test_published_presets_match_their_sources_and_take_a_step(name, published, std, unembed_std):
    recipe = preset_recipe(name, {})
    assert {key: asdict(recipe)[key] for key in SHARED | published} == SHARED | published
    model = data.initial_model(recipe, 0)
    for key, weight in model.weights.items():
        if ".W_" in key:
            expected = unembed_std if key == "unembed.W_U" else std
            assert weight.std().item() == pytest.approx(expected, rel=0.05), key
        else:
            assert (weight == key.endswith(".w")).all(), key
    state, batch = new_state(model, CPU), next(data.batches(recipe, 0, 0))
    before, after = take_steps(state, recipe, 0, *(torch.stack([x, x]) for x in batch)).mean(1)
    assert after < before


def test_the_quick_preset_learns_to_add(tmp_path):
    """Rounding differs between machines, so the bars are those that any seed should clear."""
    run = carrylens.train("quick", out=tmp_path, evaluations=1, checkpoints=1, progress=False)
    scores = carrylens.evaluate(run, questions=5000)
    assert (run.step, run.config.digits) == (5000, 5)
    assert scores.accuracy > 0.85
    # A model that makes simple carries and no cascades would get 83 % of whole answers, and 0 here.
    assert scores.depths.query("depth == 2").accuracy.mean() > 0.5


@pytest.mark.parametrize("name", PRESETS)
def test_every_preset_is_valid_and_can_be_overridden(name):
    assert asdict(preset_recipe(name, {"steps": "7"})) == asdict(PRESETS[name]) | {"steps": 7}


def test_an_unknown_preset_is_refused():
    with pytest.raises(InputError, match=r"unknown preset 'fast'.*quick"):
        preset_recipe("fast", {})


def test_the_learning_rate_warms_holds_and_falls(tiny):
    recipe = tiny(lr=1, steps=10, warmup_steps=4, cooldown=0.4)
    expected = [0.25, 0.5, 0.75, 1, 1, 1, 1, 0.75, 0.5, 0.25]
    assert [learning_rate(recipe, step) for step in range(10)] == expected
    flat = tiny(lr=1, warmup_steps=0, cooldown=0)
    assert {learning_rate(flat, step) for step in range(40)} == {1}


@pytest.mark.parametrize("settings", [{}, {"layers": 2, "layer_norm": True, "output_bias": True}])
def test_steps_match_torch_adamw(tiny, settings):
    recipe = tiny(steps=12, lr=0.01, weight_decay=0.5, beta1=0.8, beta2=0.95, **settings)
    start = data.initial_model(recipe, 0)
    weights = {name: w.double().requires_grad_() for name, w in start.weights.items()}
    model = Model(start.config, weights)
    state = new_state(Model(start.config, {n: w.detach() for n, w in weights.items()}), CPU)
    optimiser = torch.optim.AdamW(weights.values(), betas=(0.8, 0.95), weight_decay=0.5)
    for step, (tokens, digits) in enumerate(data.batches(recipe, 0, 0)):
        out = plain_forward(model, tokens, [7, 6, 5])
        loss = torch.nn.functional.cross_entropy(out.mT, digits)
        optimiser.param_groups[0]["lr"] = learning_rate(recipe, step)
        optimiser.zero_grad()
        loss.backward()
        optimiser.step()
        found = take_steps(state, recipe, step, tokens[None], digits[None])
        torch.testing.assert_close(found.mean().to(loss), loss)
    torch.testing.assert_close(state.model.weights, weights)
