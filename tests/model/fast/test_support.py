"""A setting that no shortcut was written for is never silently ignored."""

import json
from dataclasses import dataclass, fields, replace

import numpy as np
import pytest
import torch

from carrylens.model.config import ModelConfig
from carrylens.model.fast import patching
from carrylens.model.fast.engine.calls import can_run
from carrylens.model.fast.folded import can_fold
from carrylens.model.transformer import Model
from carrylens.proof.tables import require_provable
from carrylens.runs.recipe import Recipe
from carrylens.runs.run import fingerprint
from carrylens.runs.saving import save_model
from carrylens.runs.settings import recipe_settings
from carrylens.support.errors import InputError


@dataclass(frozen=True)
class LaterConfig(ModelConfig):
    sinks: int = 0


@dataclass(frozen=True)
class LaterRecipe(Recipe):
    head_start: int = 0


def later(model, **setting):
    known = {field.name: getattr(model.config, field.name) for field in fields(ModelConfig)}
    return Model(LaterConfig(**known, **setting), model.weights)


def test_an_unknown_setting_is_refused_or_takes_the_plain_pass(random_model, draw, monkeypatch):
    model = random_model(dtype=torch.float32)
    local = later(model, sinks=3)
    assert not can_run(local)
    assert not can_fold(local.config)
    with pytest.raises(InputError, match="this one has sinks=3"):
        require_provable(local)
    assert fingerprint(local) != fingerprint(model)

    def scores(model):
        patch = patching.neuron_patch(model, draw(5), [1], "mean", draw(9, 1))
        digits = torch.tensor([[0] * 5, [1] * 5])
        return patch(np.array([0, 3])), patching.neuron_gradients(model, draw(5), 1, *digits)

    expected = scores(model)
    shortcuts = ["forward.engine_logits", "forward.folded_forward"]
    for shortcut in [*shortcuts, "fast.patching.folded_forward", "fast.patching._OneLayerPatcher"]:
        monkeypatch.setattr(f"carrylens.model.{shortcut}", lambda *_: pytest.fail("a shortcut"))
    torch.testing.assert_close(scores(local), expected)


def test_at_its_default_a_later_setting_changes_nothing(random_model):
    model = random_model(dtype=torch.float32)
    assert can_run(later(model))
    require_provable(later(model))
    assert fingerprint(later(model)) == fingerprint(model)


def test_a_later_setting_is_stored_only_where_it_is_used(random_model, tmp_path):
    def stored(model, name):
        save_model(model, "test", tmp_path / name)
        return json.loads((tmp_path / name / "run.json").read_text())["config"]

    model = random_model()
    plain = stored(model, "plain")
    assert stored(later(model), "default") == plain
    assert stored(later(model, sinks=3), "used") == plain | {"sinks": 3}
    assert recipe_settings(LaterRecipe()) == recipe_settings(Recipe())
    assert recipe_settings(LaterRecipe(head_start=3))["head_start"] == 3


def test_a_large_vocabulary_takes_the_plain_pass(random_model):
    model = random_model(dtype=torch.float32)
    large = Model(replace(model.config, vocabulary=50_257), model.weights)
    assert not can_run(large)
    assert not can_fold(large.config)
