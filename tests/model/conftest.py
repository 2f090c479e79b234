import numpy as np
import pytest
import torch

from carrylens.arithmetic.addition.carries import answer
from carrylens.arithmetic.addition.samplers import uniform
from carrylens.model.config import ModelConfig, weight_shapes
from carrylens.model.layout import Layout
from carrylens.model.transformer import Model


@pytest.fixture(scope="session")
def random_model():
    """Biases and norms are random too: at their starting values, leaving one out goes unseen."""

    def build(seed=0, layout="standard", dtype=torch.float64, **settings):
        layout = Layout.parse(layout, 2)
        shape = {"layers": 1, "heads": 3, "d_model": 10, "d_head": 4, "d_mlp": 14, "outputs": 10}
        shape |= {"vocabulary": layout.vocabulary, "context": len(layout.slots) + 2}
        config, rng = ModelConfig(layout, **shape | settings), np.random.default_rng(seed)
        weights = {
            name: torch.tensor(rng.normal(name.endswith(".w"), config.d_model**-0.5, size))
            for name, size in weight_shapes(config).items()
        }
        return Model(config, {name: weight.to(dtype) for name, weight in weights.items()})

    return build


@pytest.fixture(scope="session")
def draw():
    return lambda count, seed=0, digits=2: uniform(np.random.default_rng(seed), count, digits)


@pytest.fixture(scope="session")
def batch(draw):
    """Tokens and true digits."""

    def build(model, count, seed=0):
        questions = draw(count, seed, model.config.digits)
        digits = answer(questions)
        tokens = model.config.layout.tokens(questions, digits)
        return torch.from_numpy(tokens), torch.from_numpy(digits).long()

    return build


@pytest.fixture(scope="session")
def batches(batch):
    """Tokens and true digits for several steps, which are their first axis."""

    def build(model, count, steps):
        tokens, digits = zip(*(batch(model, count, step) for step in range(steps)), strict=True)
        return torch.stack(tokens), torch.stack(digits)

    return build
