import numpy as np
import pytest
import torch

from carrylens.exchange.formats import completed
from carrylens.model.config import ModelConfig, weight_shapes
from carrylens.model.handbuilt import build_adder
from carrylens.model.layout import Layout
from carrylens.runs.saving import save_model


@pytest.fixture
def noisy_run(tmp_path):
    """A 2-digit run whose every weight is random, so that none can be left out unseen."""

    def build(**settings):
        shape = {"layers": 1, "heads": 2, "d_model": 12, "d_head": 5, "d_mlp": 14}
        shape |= {"vocabulary": 12, "outputs": 10, "context": 9}
        config = ModelConfig(Layout.parse("standard", 2), **shape | settings)
        rng = np.random.default_rng(0)
        weights = {
            name: torch.tensor(rng.normal(name.endswith(".w"), 0.3, size), dtype=torch.float32)
            for name, size in weight_shapes(config).items()
        }
        return save_model(completed(config, weights), "noise", tmp_path / "noisy")

    return build


@pytest.fixture(scope="session")
def adder():
    """Two digits, all right."""
    return build_adder(digits=2).model
