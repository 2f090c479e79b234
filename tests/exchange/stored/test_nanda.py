import numpy as np
import pytest
import torch

from carrylens.arithmetic.addition import carries, samplers
from carrylens.arithmetic.questions import Questions, written
from carrylens.exchange.stored.checkpoints import read_checkpoint
from carrylens.exchange.stored.importing import ImportFlags, make_model
from carrylens.model.forward import generate, logits
from carrylens.model.transformer import digit_loss
from carrylens.support.errors import InputError


def read(path, layout="standard", heads=None):
    return make_model(read_checkpoint(path), ImportFlags(layout, heads))


def nanda_weights(layers=1, d_model=6):
    """Two digits, and two heads of four."""
    shapes = {"embed.W_E": (d_model, 12), "pos_embed.W_pos": (9, d_model)}
    shapes["unembed.W_U"] = (d_model, 10)
    block = {f"attn.W_{x}": (2, 4, d_model) for x in "QKV"} | {"attn.W_O": (d_model, 8)}
    block |= {"mlp.W_in": (8, d_model), "mlp.b_in": (8,)}
    block |= {"mlp.W_out": (d_model, 8), "mlp.b_out": (d_model,)}
    shapes |= {f"blocks.{i}.{name}": s for i in range(layers) for name, s in block.items()}
    generator = torch.Generator().manual_seed(0)
    weights = {name: torch.randn(shape, generator=generator) / 2 for name, shape in shapes.items()}
    return weights | {"blocks.0.attn.mask": torch.ones(9, 9).tril()}


def nanda_forward(weights, layers, tokens, activation=torch.relu):
    """With his axes: positions are columns, and matrices act from the left."""
    x = weights["embed.W_E"][:, tokens] + weights["pos_embed.W_pos"].T
    for layer in range(layers):
        w = {n.split(".")[-1]: t for n, t in weights.items() if n.startswith(f"blocks.{layer}.")}
        scores = (w["W_Q"] @ x).mT @ (w["W_K"] @ x) / 2 - 1e10 * torch.ones(9, 9).triu(1)
        x = x + w["W_O"] @ torch.cat(list(w["W_V"] @ x @ scores.softmax(-1).mT))
        x = x + w["W_out"] @ activation(w["W_in"] @ x + w["b_in"][:, None]) + w["b_out"][:, None]
    return x.T @ weights["unembed.W_U"]


@pytest.fixture
def saved(tmp_path):
    def save(content):
        torch.save(content, tmp_path / "model.pth")
        return tmp_path / "model.pth"

    return save


# At a width of 8 several matrices are square, and a missed transpose fits all the same.
@pytest.mark.parametrize(("layers", "d_model"), [(1, 6), (2, 8)])
@pytest.mark.parametrize("prefix", ["", "_orig_mod.", "module.", "module._orig_mod."])
@pytest.mark.parametrize("wrapped", [False, True])
def test_an_import_computes_the_same_function(saved, layers, d_model, prefix, wrapped):
    weights = nanda_weights(layers, d_model)
    content = {prefix + name: weight for name, weight in weights.items()}
    model = read(saved({"model": content, "losses": np.ones(3)} if wrapped else content))
    expected = nanda_forward(weights, layers, [5, 7, 10, 6, 8, 11, 1, 2, 5])[[7, 6, 5]]
    found = logits(model, Questions.parse("57+68", 2))[0]
    torch.testing.assert_close(found, expected, atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize("key", ["config", "cfg"])
def test_his_config_gives_the_activation(saved, key):
    config = {"act_type": "GeLU", "num_layers": 1, "num_heads": 2, "use_ln": False, "p": 113}
    config |= {"lr": 1e-3, "fn_name": "add", "frac_train": 0.3, "num_epochs": 9, "save_every": 3}
    config |= {"stopping_thresh": -1, "batch_style": "full", "take_metrics_every_n_epochs": 5}
    weights = nanda_weights()
    model = read(saved({"model": weights, key: config}))
    expected = nanda_forward(weights, 1, [5, 7, 10, 6, 8, 11, 1, 2, 5], torch.nn.functional.gelu)
    found = logits(model, Questions.parse("57+68", 2))[0]
    torch.testing.assert_close(found, expected[[7, 6, 5]], atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize("name", [name for name in nanda_weights() if "mask" not in name])
def test_a_missing_weight_is_named(saved, name):
    weights = nanda_weights()
    del weights[name]
    with pytest.raises(InputError, match=f"lacks the weight '{name}'"):
        read(saved(weights))


@pytest.mark.parametrize(
    ("name", "value", "cause"),
    [
        ("blocks.0.ln1.w", torch.ones(6), "no weight called blocks.0.ln1.w"),
        ("blocks.0.mlp.b_out", torch.full([6], torch.nan), "b_out holds NaN"),
        ("blocks.0.mlp.b_out", torch.ones(6, dtype=torch.long), "not a floating-point"),
        ("blocks.0.mlp.b_out", torch.ones(6, device="meta"), "has no data"),
        ("blocks.0.mlp.b_out", torch.ones(1).expand(10**9), "more numbers than the file holds"),
        ("blocks.0.mlp.W_in", torch.ones(6, 8), r"W_in has shape \[6, 8\].*\[8, 6\]"),
        ("embed.W_E", torch.ones(6), "impossible shape"),
        ("embed.W_E", torch.ones(6, 11), "vocabulary of at least 12"),
    ],
    ids=["extra", "nan", "integers", "meta", "expanded", "transposed", "flat", "few-tokens"],
)
def test_a_bad_weight_is_named(saved, name, value, cause):
    with pytest.raises(InputError, match=cause):
        read(saved(nanda_weights() | {name: value}))


def test_options_that_contradict_the_weights_are_refused(saved):
    path = saved(nanda_weights())
    with pytest.raises(InputError, match="has 2 heads, not 3"):
        read(path, heads=3)
    with pytest.raises(InputError, match="context of at least 11"):
        read(path, "a2 a1 a0 10 b2 b1 b0 11 c3 c2 c1 c0")


def test_a_pickled_object_runs_no_code(saved, tmp_path):
    class Config:
        def __reduce__(self):
            return open, (str(tmp_path / "ran"), "w")

    path = saved({"model": nanda_weights(), "config": Config()})
    with pytest.raises(InputError, match=r"(?s)pickled Python object.*torch\.save"):
        read(path)
    assert not (tmp_path / "ran").exists()


def test_files_without_a_model_are_refused(saved, tmp_path):
    with pytest.raises(InputError, match="holds no model weights"):
        read(saved({"train_losses": [2.3, 1.0]}))
    path = saved(nanda_weights())
    whole = path.read_bytes()
    for content, cause in [
        (whole[:-200], "truncated"),
        (b"a,b\n", "not a PyTorch"),
        (b"", "empty"),
    ]:
        path.write_bytes(content)
        with pytest.raises(InputError, match=cause):
            read(path)
    with pytest.raises(InputError, match="does not exist"):
        read(tmp_path / "gone.pth")


@pytest.fixture(scope="module")
def public_model(public_data):
    return read(public_data / "5_digit_addition_infinite.pth")


def test_the_public_models_accuracy(public_model):
    questions = samplers.uniform(np.random.default_rng(0), 20_000, 5)
    out, true = logits(public_model, questions), torch.from_numpy(carries.answer(questions)).long()
    accuracy = (out.argmax(-1) == true).all(1).double().mean().item()
    assert accuracy == pytest.approx(0.9798, abs=0.003)  # three standard errors
    assert digit_loss(out, true).mean().item() == pytest.approx(0.011, abs=0.002)


@pytest.mark.parametrize(
    ("place", "depth", "expected", "margin"),
    [
        (3, 0, 0.997, 0.004),
        (3, 1, 1, 0.002),
        (3, 2, 0.988, 0.01),
        (3, 3, 0.47, 0.04),
        (2, 2, 0.9, 0.03),
    ],
)
def test_the_public_models_accuracy_by_depth(public_model, place, depth, expected, margin):
    questions = samplers.with_depth(np.random.default_rng(0), 2000, 5, place, depth)
    said = logits(public_model, questions, places=[place])[:, 0].argmax(-1).numpy()
    assert (said == carries.answer(questions)[:, place]).mean() == pytest.approx(
        expected, abs=margin
    )


def test_the_public_models_greedy_answers(public_model):
    answers = {
        "33333+88888": "122221",
        "22662+22342": "045004",
        "11111+88888": "099099",
        "00550+00450": "000900",
        "99999+00001": "099900",
    }
    assert written(generate(public_model, Questions.parse(answers, 5))[0]) == [*answers.values()]
