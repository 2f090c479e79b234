import pytest
import torch

from carrylens.model.config import ModelConfig, weight_shapes
from carrylens.model.layout import Layout
from carrylens.model.transformer import Model

# What each head reads, by the place that is being written. Place 3 is the sign.
READS = (
    {0: "a0", 1: "a1", 3: "a1"},
    {0: "b0", 1: "b1", 3: "b1"},
    {1: "a0", 3: "a0"},
    {1: "b0", 3: "b0"},
    {0: "sign", 1: "sign"},
)
TOKENS, SLOTS = 13, 10


def _neurons(sees_cascades):
    """Each as the place that it serves, the tokens that heads must bring, and what it writes.

    With a `borrows` of 1 or -1, it also needs that times b0 - a0 to be positive.
    """
    yield 2, {}, 0, 0
    for a in range(10):
        for b in range(10):
            for sign, way in ((10, 1), (11, -1)):
                digit = way * (a - b)
                yield 0, {0: a, 1: b, 4: sign}, 0, digit % 10
                yield 1, {0: a, 1: b, 4: sign}, 0, digit % 10
                yield 1, {0: a, 1: b, 4: sign}, way, (digit - 1) % 10
            yield 3, {0: a, 1: b}, 0, 11 if a < b else 10
            if a == b and sees_cascades:
                yield 3, {0: a, 1: b}, 1, 11


@pytest.fixture(scope="session")
def subtractor():
    """A 2-digit subtractor built by hand: heads 0 and 1 bring the digit's own column, 2 and 3 the
    column below, and 4 the sign. Unless it `sees_cascades`, equal top digits always give a plus."""

    def build(sees_cascades=True):
        layout, neurons = Layout.parse("standard", 2, "subtract"), list(_neurons(sees_cascades))
        # The stream holds the token, the position, what each head brings, and the logits.
        position, brought = TOKENS, TOKENS + SLOTS
        votes = brought + len(READS) * TOKENS
        config = ModelConfig(layout, 1, 5, votes + 12, TOKENS, len(neurons), TOKENS, 12, SLOTS)
        weights = {name: torch.zeros(shape) for name, shape in weight_shapes(config).items()}
        w = {name.split(".")[-1]: weight for name, weight in weights.items()}
        w["W_E"][:, :TOKENS] = torch.eye(TOKENS)
        w["W_pos"][:, position:brought] = torch.eye(SLOTS)
        w["W_U"][votes:] = 10 * torch.eye(12)
        for head, reads in enumerate(READS):
            w["W_K"][head, position:brought, :SLOTS] = torch.eye(SLOTS)
            w["W_V"][head, :TOKENS] = torch.eye(TOKENS)
            w["W_O"][head, :, brought + head * TOKENS :][:, :TOKENS] = torch.eye(TOKENS)
            for place in layout.places:
                slot = layout.slots.index(reads.get(place, "12"))
                w["W_Q"][head, position + layout.positions[place], slot] = 100
        for neuron, (place, tokens, borrows, written) in enumerate(neurons):
            needs = [position + layout.positions[place]]
            needs += [brought + head * TOKENS + token for head, token in tokens.items()]
            w["W_in"][needs, neuron] = 100
            w["b_in"][neuron] = -100 * len(needs) + (0 if borrows else 1)
            for head, way in ((2, -borrows), (3, borrows)):
                w["W_in"][brought + head * TOKENS :][:10, neuron] += 2 * way * torch.arange(10)
            w["W_out"][neuron, votes + written] = 1
        return Model(config, weights)

    return build
