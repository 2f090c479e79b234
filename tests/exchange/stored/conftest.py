import itertools
import json

import numpy as np
import pytest
import torch

import carrylens
from carrylens.exchange.stored.formats import completed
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


@pytest.fixture
def imported(tmp_path):
    """Save `content` as model.pt, with JSON files beside it, and import it into a new folder."""
    numbers = itertools.count()

    def save_and_import(content, beside=None, **flags):
        torch.save(content, tmp_path / "model.pt")
        for name, document in (beside or {}).items():
            (tmp_path / name).write_text(json.dumps(document))
        out = tmp_path / f"run{next(numbers) or ''}"
        return carrylens.import_run(tmp_path / "model.pt", out=out, **flags)

    return save_and_import
