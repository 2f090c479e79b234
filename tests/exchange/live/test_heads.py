"""A site that is named for heads gives the real heads, or is refused."""

import pytest
import torch
import torch.nn.functional as F
from torch import nn

import carrylens
from carrylens import InputError, Intervention

SUMS = carrylens.sample(12, digits=2)
WIDTH, HEADS = 16, 4


@pytest.fixture(autouse=True)
def seeded_and_unsearched(no_doubts):
    with torch.random.fork_rng():
        torch.manual_seed(0)
        yield


class Encoder(nn.Module):
    """With `batch_first`, and no hook on it, PyTorch runs each layer as one fused step."""

    def __init__(self, batch_first=True, bias=True):
        super().__init__()
        self.embed, self.out = nn.Embedding(12, WIDTH), nn.Linear(WIDTH, 12)
        layer = nn.TransformerEncoderLayer(WIDTH, HEADS, 8, batch_first=batch_first, bias=bias)
        self.body = nn.TransformerEncoder(layer, 2, enable_nested_tensor=False)
        self.axis = 1 if batch_first else 0
        for weight in self.parameters():
            weight.data += 0.2 * torch.randn_like(weight)

    def forward(self, tokens):
        mask = nn.Transformer.generate_square_subsequent_mask(tokens.shape[1])
        x = self.body(self.embed(tokens).movedim(1, self.axis), mask)
        return self.out(x).movedim(self.axis, 1)


def gathered(joined):
    """`[question, position, head, unit]`, from q, k and v side by side."""
    q, k, v = joined.unflatten(-1, (3, HEADS, -1)).unbind(2)
    scores = torch.einsum("bqhe,bkhe->bhqk", q, k) / q.shape[-1] ** 0.5
    mask = nn.Transformer.generate_square_subsequent_mask(joined.shape[1])
    return torch.einsum("bhqk,bkhe->bqhe", (scores + mask).softmax(-1), v)


@pytest.mark.parametrize(
    ("batch_first", "bias", "point"),
    [
        (True, True, "self_attn"),
        (False, True, "self_attn"),
        (True, False, "self_attn.out_proj:input"),
    ],
)
@torch.no_grad()
def test_the_heads_of_pytorchs_own_attention(batch_first, bias, point):
    module = Encoder(batch_first, bias).eval()
    run = carrylens.wrap(module, digits=2, sites={"z": f"body.layers.*.{point}"})
    tokens, first = carrylens.tokens(run, SUMS), module.body.layers[0].self_attn
    by_hand = gathered(F.linear(module.embed(tokens), first.in_proj_weight, first.in_proj_bias))
    torch.testing.assert_close(carrylens.activations(run, SUMS, "z", positions="all"), by_hand)

    intact = carrylens.logits(run, SUMS)
    ablated = carrylens.logits(run, SUMS, [Intervention("z", [1], 0), Intervention("z", [3], 1)])
    first.out_proj.weight[:, 4:8] = 0
    module.body.layers[1].self_attn.out_proj.weight[:, 12:] = 0
    torch.testing.assert_close(ablated, module(tokens)[:, run.config.layout.positions])
    assert (ablated - intact).abs().max() > 0.1


def test_gradients_pass_through_those_heads():
    module = Encoder()
    run = carrylens.wrap(module, digits=2, sites={"z": "body.layers.*.self_attn"})
    push = torch.zeros(HEADS, WIDTH // HEADS, requires_grad=True)
    changes = [Intervention("z", replacement="add", value=push), Intervention("z", [0], 1)]
    carrylens.logits(run, SUMS, changes).sum().backward()
    assert all(weight.grad is None for weight in module.parameters())

    first, second = (layer.self_attn.out_proj for layer in module.body.layers)
    second.weight.data[:, :4] = 0
    module.eval()(carrylens.tokens(run, SUMS))[:, run.config.layout.positions].sum().backward()
    expected = first.bias.grad @ first.weight
    torch.testing.assert_close(push.grad.flatten(), expected, atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize(
    ("sites", "heads", "cause"),
    [
        ({"z": "body.layers.*.self_attn"}, 2, "makes heads 4"),
        ({"v": "body.layers.*.self_attn"}, 4, "Only z can be had"),
        ({"z": "body.layers.*.self_attn:input"}, 4, "Only z can be had"),
        ({"z": "body.layers.*.self_attn.out_proj"}, 4, "Only z can be had"),
        ({"z": "body.layers.*.dropout1"}, 4, "after the output matrix"),
        ({"z": "body.layers.*"}, 4, "after the output matrix"),
    ],
)
def test_what_is_not_inside_pytorchs_attention_is_refused(sites, heads, cause):
    with pytest.raises(InputError, match=cause):
        carrylens.wrap(Encoder(), digits=2, sites=sites, heads=heads)


def test_an_attention_that_does_more_is_refused():
    class Doubled(nn.MultiheadAttention):
        def forward(self, x, *others, **keywords):
            return x + super().forward(x, *others, **keywords)[0], None

    module = Encoder(batch_first=False)
    module.body.layers[0].self_attn = Doubled(WIDTH, HEADS)
    with pytest.raises(InputError, match="does more"):
        carrylens.wrap(module, digits=2, sites={"z": "body.layers.0.self_attn"})


class BareMatrices(nn.Module):
    """Its output matrix is no submodule, and is cast before it is used."""

    def __init__(self):
        super().__init__()
        self.embed, self.matrix = nn.Embedding(12, WIDTH), nn.Parameter(torch.randn(4, 4, WIDTH))
        self.q, self.k, self.v, self.out = (nn.Linear(WIDTH, WIDTH) for _ in range(4))
        self.z, self.mixed = nn.Identity(), nn.Identity()

    def forward(self, tokens):
        x = self.embed(tokens)
        z = self.z(gathered(torch.cat([self.q(x), self.k(x), self.v(x)], -1)))
        return self.out(x + self.mixed(torch.einsum("bqhe,hed->bqd", z, self.matrix.type_as(z))))


def test_an_output_matrix_is_seen_without_a_submodule():
    module = BareMatrices()
    assert carrylens.wrap(module, digits=2, sites={x: x for x in "qkvz"}).config.heads == HEADS
    with pytest.raises(InputError, match="not go into its attention as 8 heads of 2"):
        carrylens.wrap(module, digits=2, sites={"v": "v"}, heads=8)
    for kind in "qz":
        with pytest.raises(InputError, match="after the output matrix"):
            carrylens.wrap(module, digits=2, sites={kind: "mixed"}, heads=HEADS)


@pytest.mark.parametrize("implementation", ["eager", "sdpa"])
def test_gpt2_has_its_heads_only_before_c_proj(implementation):
    transformers = pytest.importorskip("transformers")
    shape = {"vocab_size": 12, "n_embd": WIDTH, "n_layer": 2, "n_head": HEADS, "n_positions": 9}
    config = transformers.GPT2Config(**shape, attn_implementation=implementation)
    module = transformers.GPT2LMHeadModel(config)

    def wrapped(kind, point, heads=HEADS):
        sites = {kind: f"transformer.h.*.{point}"}
        return carrylens.wrap(module, digits=2, sites=sites, heads=heads)

    assert wrapped("z", "attn.c_proj:input").config.d_head == 4
    for point in ("attn", "attn.c_proj", "attn.resid_dropout", "ln_1", "ln_2:input", "mlp"):
        for kind in "vz":
            with pytest.raises(InputError, match="slices are not heads"):
                wrapped(kind, point)
    with pytest.raises(InputError, match="more than one of q, k and v"):
        wrapped("q", "attn.c_attn")
    with pytest.raises(InputError, match="has 4 heads, not 2"):
        wrapped("z", "attn.c_proj:input", heads=2)
