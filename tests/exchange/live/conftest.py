"""Model classes as users write them, unlike ours."""

import pytest
import torch
from torch import nn

from carrylens.model.handbuilt import build_adder


class Block(nn.Module):
    def __init__(self, weights, heads):
        super().__init__()

        def linear(matrix, bias=None):
            layer = nn.Linear(*matrix.shape, bias=bias is not None)
            layer.weight.data = matrix.T.clone()
            if bias is not None:
                layer.bias.data = bias.clone()
            return layer

        self.heads = heads
        self.qkv = linear(torch.cat([w for x in "QKV" for w in weights[f"attn.W_{x}"]], 1))
        self.softmax, self.mix = nn.Softmax(-1), linear(weights["attn.W_O"].flatten(0, 1))
        self.mlp = nn.Sequential(
            linear(weights["mlp.W_in"], weights["mlp.b_in"]),
            nn.ReLU(inplace=True),
            linear(weights["mlp.W_out"], weights["mlp.b_out"]),
            nn.Dropout(0.5),
        )

    def forward(self, x):
        q, k, v = self.qkv(x).unflatten(-1, (3, self.heads, -1)).permute(2, 0, 3, 1, 4)
        mask = nn.Transformer.generate_square_subsequent_mask(x.shape[1])
        pattern = self.softmax(q @ k.mT / q.shape[-1] ** 0.5 + mask)
        x = x + self.mix((pattern @ v).transpose(1, 2).flatten(2))
        return x + self.mlp(x)


class Twin(nn.Module):
    """It computes what one of our models does, so the truth about its inside is known."""

    def __init__(self, model, last_only=False):
        super().__init__()
        w, self.last_only = model.weights, last_only
        self.tokens = nn.Embedding.from_pretrained(w["embed.W_E"].clone(), freeze=False)
        self.where = nn.Parameter(w["pos_embed.W_pos"].clone())
        self.out = nn.Parameter(w["unembed.W_U"].clone())
        self.stack = nn.ModuleList(
            Block({n.removeprefix(f"blocks.{layer}."): w[n] for n in w}, model.config.heads)
            for layer in range(model.config.layers)
        )

    def forward(self, tokens):
        x = self.tokens(tokens) + self.where[: tokens.shape[1]]
        for block in self.stack:
            x = block(x)
        return (x[:, -1:] if self.last_only else x) @ self.out, None


class Recurrent(nn.Module):
    def __init__(self, seed=0, width=16):
        super().__init__()
        with torch.random.fork_rng():
            torch.manual_seed(seed)
            self.embed, self.out = nn.Embedding(12, width), nn.Linear(width, 10)
            self.gru, self.drop = nn.GRU(width, width, batch_first=True), nn.Dropout(0.1)

    def forward(self, tokens):
        return self.out(self.drop(self.gru(self.embed(tokens))[0]))


@pytest.fixture(scope="session")
def twin():
    return Twin


@pytest.fixture(scope="session")
def recurrent():
    return Recurrent


@pytest.fixture(scope="session")
def twin_sites():
    return {
        "resid_pre": "stack.*:input",
        "pattern": "stack.*.softmax",
        "z": "stack.*.mix:input",
        "resid_mid": "stack.*.mlp:input",
        "mlp.pre": "stack.*.mlp.0",
        "mlp.post": "stack.*.mlp.1",
        "resid_post": "stack.*",
    }


@pytest.fixture(scope="session")
def adder():
    """Two digits, all right."""
    return build_adder(digits=2).model
