"""The second routes, on planted truth and where there is nothing to find."""

from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
import torch

import carrylens
import history_routes as history
import model_routes as model
from carrylens.model.handbuilt import build_adder
from carrylens.runs.saving import save_model, save_models
from carrylens.training.data import initial_model
from carrylens.training.presets import PRESETS


@pytest.fixture(autouse=True)
def _smaller(monkeypatch):
    monkeypatch.setattr(model, "COUNT", 600)
    monkeypatch.setattr(model, "SEARCH_STEPS", 60)


@pytest.fixture(scope="module")
def adder(tmp_path_factory):
    return carrylens.handbuilt(out=tmp_path_factory.mktemp("adder"))


@pytest.fixture(scope="module")
def untrained(tmp_path_factory):
    return save_model(initial_model(PRESETS["quick"], 0), "", tmp_path_factory.mktemp("untrained"))


def test_neuron_counts(adder, untrained):
    found = model.neuron_counts(adder)
    assert (found["carry"], found["cascade only"]) == pytest.approx((45, 45), abs=3)  # quiet pairs
    assert (found["sum9 above"], found["sum9 own"]) == (0, 10)  # BaseAdd's ten pairs that make 9
    assert model.neuron_counts(untrained)["carry"] <= 2


def test_searched_zeroing(adder, untrained):
    found = model.searched_zeroing(adder)
    assert min(found[key] for key in found if key.endswith(("lost", "kept"))) > 0.95
    assert max(found["damage"], found["nonsense"]) < 0.25
    assert model.searched_zeroing(untrained)["lost"] < 0.25


def test_every_head_group(untrained, tmp_path):
    assert model.every_head_group(untrained)["some"] < 0.25
    adder = carrylens.handbuilt("no-usesum9", out=tmp_path)  # three heads, and Sum9 in none
    assert model.every_head_group(adder)["all"] == pytest.approx(0.5, abs=0.05)


def test_errors_by_sum(adder, monkeypatch):
    assert model.errors_by_sum(adder) == {"close": 0, "far": 0}

    def blind_to_ten(run, questions, logits=carrylens.logits):
        tens = torch.from_numpy((questions.a + questions.b)[:, 1] == 10)
        return torch.where(tens[:, None, None], -1, 1) * logits(run, questions)

    monkeypatch.setattr(carrylens, "logits", blind_to_ten)
    assert model.errors_by_sum(adder) == pytest.approx({"close": 0.5, "far": 0}, abs=0.06)


def losses(added, carried):
    steps = np.arange(1000)[:, None]
    return pd.DataFrame(np.where(steps < added, 2.3, np.where(steps < carried, 0.7, 0.05)))


def test_raw_order():
    upwards = history.raw_order(losses([100] * 5 + [0], [100, 200, 300, 400, 500, 600]))
    assert (upwards["units first"], upwards["low to high"]) == pytest.approx((1, 1))
    assert upwards["add spread"] < history.SMOOTHING
    assert upwards["carry before any add"] == 0
    downwards = history.raw_order(
        losses([600, 500, 400, 300, 200, 0], [600, 550, 450, 350, 250, 50])
    )
    assert (downwards["units rank"], downwards["low to high"]) == pytest.approx((6, -1))
    assert downwards["carry before any add"] == downwards["leftmost first"] == 1
    never = history.raw_order(losses([1000] * 6, [1000] * 6))
    assert never["units first"] == never["leftmost first"] == never["low to high"] == 0


def test_loss_delay():
    train, late, never = (losses(step, step)[0] - 0.01 for step in (50, 500, 1000))
    assert history.loss_delay(train, late) == {"generalises": 1, "times later": 10}
    assert history.loss_delay(train, train)["times later"] == 1
    assert history.loss_delay(train, never)["generalises"] == 0


def test_time_to_accuracy():
    def run(step):
        table = pd.DataFrame({"step": [100, 200], "split": "test"})
        return SimpleNamespace(step=300, answers=lambda: table.assign(accuracy=table.step >= step))

    ratios = [history.time_to_accuracy(run(step), run(100)) for step in (100, 200, 900)]
    assert [ratio["times the steps"] for ratio in ratios] == [1, 2, 3]


def growing(folder, *stages):
    """A history of the hand-built adder, in which the neurons of some tasks vote at each step."""
    built = build_adder()

    def model_at(step):
        votes = torch.tensor([task in stages[step] for task in built.neuron_tasks])[:, None]
        name, whole = "blocks.0.mlp.W_out", built.model
        return type(whole)(whole.config, whole.weights | {name: whole.weights[name] * votes})

    return save_models(model_at, range(len(stages)), "planted", folder, {})


ADD, CARRY, CASCADE = "BaseAdd", "UseForceCarry", "UseSum9"


def test_first_influence(tmp_path):
    paper = history.first_influence(
        growing(tmp_path / "a", [ADD], [ADD, CARRY], [ADD, CARRY, CASCADE])
    )
    assert paper["add first"] == paper["carry before cascade"] == 1
    reverse = history.first_influence(growing(tmp_path / "b", [CASCADE], [CASCADE, CARRY]))
    assert reverse["carry first"] == reverse["cascade before carry"] == 1


def test_readable_and_used(untrained, tmp_path):
    found = history.readable_and_used(growing(tmp_path, [ADD], [ADD, CARRY]))
    assert found["ForceCarry unused"] == found["ForceCarry ahead"] == 1
    nothing = history.readable_and_used(untrained)
    assert (nothing["Sum9 unused"], nothing["Sum9 ahead"]) == pytest.approx((0.5, 0), abs=0.07)
