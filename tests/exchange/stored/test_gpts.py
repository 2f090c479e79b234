"""Hugging Face's GPT-2 against the real library, minGPT, rotary forks, and the way to `wrap`."""

import textwrap

import pytest
import torch
import torch.nn.functional as F
from torch import nn

import carrylens
from carrylens import InputError
from carrylens.exchange.stored.formats import with_all_biases

pytestmark = [
    pytest.mark.usefixtures("no_doubts"),
    pytest.mark.filterwarnings("ignore::carrylens.support.errors.InputWarning"),
]

SUMS = carrylens.sample(20, digits=2)


def shaken(module):
    generator = torch.Generator().manual_seed(0)
    for weight in module.parameters():
        weight.data += 0.3 * torch.randn(weight.shape, generator=generator)
    return module.eval()


@torch.no_grad()
def assert_runs_like(run, forward):
    expected = forward(carrylens.tokens(run, SUMS))[:, run.config.layout.positions]
    torch.testing.assert_close(carrylens.logits(run, SUMS), expected, atol=1e-4, rtol=0)


@pytest.fixture(scope="module")
def gpt2():
    transformers = pytest.importorskip("transformers")

    def build(**options):
        shape = {"vocab_size": 12, "n_positions": 9, "n_embd": 12, "n_layer": 2, "n_head": 3}
        config = transformers.GPT2Config(bos_token_id=0, eos_token_id=0, **shape | options)
        return shaken(transformers.GPT2LMHeadModel(config))

    return build


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"tie_word_embeddings": False, "n_inner": 12, "activation_function": "relu"},
        {"scale_attn_weights": False},
        {"scale_attn_by_inverse_layer_idx": True},
    ],
)
def test_a_gpt2_folder_needs_no_flags(gpt2, options, tmp_path):
    model = gpt2(**options)
    model.save_pretrained(tmp_path / "saved")
    run = carrylens.import_run(tmp_path / "saved", out=tmp_path / "run")
    assert_runs_like(run, lambda tokens: model(tokens).logits)


def test_a_gpt2_body_takes_its_embedding_for_its_head_only_if_they_are_tied(gpt2, tmp_path):
    tied, untied = gpt2(), gpt2(tie_word_embeddings=False)
    tied.transformer.save_pretrained(tmp_path / "tied")
    run = carrylens.import_run(tmp_path / "tied", out=tmp_path / "run")
    assert_runs_like(run, lambda tokens: tied(tokens).logits)
    untied.transformer.save_pretrained(tmp_path / "untied")
    with pytest.raises(InputError, match=r"lacks the weight 'lm_head\.weight'"):
        carrylens.import_run(tmp_path / "untied", out=tmp_path / "other")


def test_a_trainers_folder_gives_a_history(gpt2, tmp_path):
    for step in (10, 20):
        gpt2().save_pretrained(tmp_path / "saved" / f"checkpoint-{step}")
    assert carrylens.import_run(tmp_path / "saved", out=tmp_path / "run").checkpoints == (10, 20)


def lines_offered(refusal):
    """The code in a refusal, up to the study."""
    lines = [line for line in str(refusal.value).splitlines() if line.startswith("    ")]
    return textwrap.dedent("\n".join(lines[:-1]))


def test_the_refusal_of_a_folder_shows_lines_that_work(gpt2, tmp_path):
    model = gpt2(layer_norm_epsilon=0.01)
    model.save_pretrained(tmp_path / "saved")
    with pytest.raises(InputError, match="layer_norm_epsilon") as refusal:
        carrylens.import_run(tmp_path / "saved", out=tmp_path / "run", digits=2)
    exec(lines_offered(refusal), names := {})
    assert_runs_like(names["run"], lambda tokens: model(tokens).logits)


def test_the_refusal_of_a_file_shows_lines_that_work(imported):
    def make():
        return nn.Sequential(nn.Embedding(12, 8), nn.Linear(8, 10))

    model = make()
    with pytest.raises(InputError, match="none of the formats") as refusal:
        imported({"step": 3, "net": model.state_dict()}, layout="a1 a0 10 b1 b0 11 c0 c1 c2")
    exec(lines_offered(refusal), names := {"MyModel": make})
    assert_runs_like(names["run"], model)
    assert names["run"].config.layout.positions == (5, 6, 7)


def test_mingpts_adder_needs_no_flags(gpt2, imported):
    """Its names are GPT-2's, in `nn.Linear`s. Its config names the shape, and gives no sizes."""
    model = gpt2(vocab_size=10, n_positions=6, n_embd=48, n_layer=3, tie_word_embeddings=False)
    state = {n: w.T if ".c_" in n and w.ndim == 2 else w for n, w in model.state_dict().items()}
    state["transformer.h.0.attn.bias"] = torch.ones(1, 1, 6, 6).tril()
    sizes = dict.fromkeys(["n_layer", "n_head", "n_embd", "vocab_size", "block_size"])
    config = {
        "system": {"seed": 1, "work_dir": "./out/adder"},
        "data": {"ndigit": 2},
        "model": {"model_type": "gpt-nano", **sizes, "attn_pdrop": 0.1},
        "trainer": {"device": "auto", "grad_norm_clip": 1.0, "betas": [0.9, 0.95]},
    }
    run = imported(state, {"config.json": config})
    assert str(run.config.layout) == "a1 a0 b1 b0 c0 c1 c2"
    assert_runs_like(run, lambda tokens: model(tokens).logits)


def test_the_mingpt_of_2020(gpt2, imported):
    model = gpt2(activation_function="gelu", tie_word_embeddings=False)
    body = model.transformer
    state = {"tok_emb.weight": body.wte.weight, "pos_emb": body.wpe.weight[None]}
    state |= {"head.weight": model.lm_head.weight, **body.ln_f.state_dict(prefix="ln_f.")}
    for number, block in enumerate(body.h):
        joined = block.attn.c_attn
        parts = zip(joined.weight.chunk(3, 1), joined.bias.chunk(3), strict=True)
        linears = dict(zip(["attn.query", "attn.key", "attn.value"], parts, strict=True))
        others = {
            "attn.proj": block.attn.c_proj,
            "mlp.0": block.mlp.c_fc,
            "mlp.2": block.mlp.c_proj,
        }
        linears |= {name: (part.weight, part.bias) for name, part in others.items()}
        for name, (weight, bias) in linears.items():
            state[f"blocks.{number}.{name}.weight"] = weight.T
            state[f"blocks.{number}.{name}.bias"] = bias
        state |= block.ln_1.state_dict(prefix=f"blocks.{number}.ln1.")
        state |= block.ln_2.state_dict(prefix=f"blocks.{number}.ln2.")
    assert_runs_like(imported(state, heads=3), lambda tokens: model(tokens).logits)


ROTARY = {"positional_embedding_type": "rotary", "rotary_dim": 4, "rotary_base": 50, "n_ctx": 9}
ANGLES = torch.arange(9)[:, None] * 50 ** -torch.tensor([0, 0.5, 0, 0.5])  # [position, dimension]


@pytest.fixture
def rotary_weights(noisy_run):
    """Attention-only, under HookedTransformer's names."""
    return with_all_biases(noisy_run(positions="rotary", d_head=6, d_mlp=0).model()).weights


def test_rotary_positions_that_pair_the_halves_of_a_head(rotary_weights, imported):
    def turned(x):
        other = torch.cat([-x[..., 2:4], x[..., :2]], -1)
        return torch.cat([x[..., :4] * ANGLES[:8].cos() + other * ANGLES[:8].sin(), x[..., 4:]], -1)

    def forward(tokens):
        w = rotary_weights
        x = w["embed.W_E"][tokens]
        q, k, v = (x[:, None] @ w[f"blocks.0.attn.W_{name}"] for name in "QKV")
        z = F.scaled_dot_product_attention(turned(q), turned(k), v, is_causal=True)
        return (x + (z @ w["blocks.0.attn.W_O"]).sum(1)) @ w["unembed.W_U"]

    state = rotary_weights | {"blocks.0.attn.rotary_sin": ANGLES.sin()}
    assert_runs_like(imported(state, {"config.json": ROTARY}), forward)


@pytest.mark.parametrize(
    ("config", "cause"),
    [
        ({}, "If its positions are rotary"),
        (ROTARY | {"rotary_base": 10_000}, "does not fit its rotary_dim and rotary_base"),
        (ROTARY | {"rotary_dim": 8}, "a head has 6 dimensions"),
        (ROTARY | {"rope_scaling": {"type": "linear", "factor": 2}}, "rope_scaling"),
        (ROTARY | {"rotary_pct": 0.5}, "rotary_pct"),
        (ROTARY | {"n_ctx": None}, "give --digits"),
        (ROTARY | {"attn_only": False}, "no weights of an MLP"),
    ],
)
def test_a_rotary_config_is_honoured_or_refused(rotary_weights, imported, config, cause):
    state = rotary_weights | {"blocks.0.attn.rotary_sin": ANGLES.sin()}
    with pytest.raises(InputError, match=cause):
        imported(state, {"config.json": config})
