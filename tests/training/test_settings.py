"""The settings for experiments on training, on every pass that trains or runs a model."""

import itertools
import json
from dataclasses import replace

import numpy as np
import pytest
import torch

import carrylens
from carrylens.arithmetic.addition.carries import answer
from carrylens.arithmetic.questions import Questions
from carrylens.instruments.circuits.interchange import Pairs
from carrylens.instruments.learning.generalisation import recall
from carrylens.model.fast.engine.calls import can_run
from carrylens.model.forward import LOGITS, read
from carrylens.runs.run import fingerprint, load_run
from carrylens.support.errors import InputError
from carrylens.training import data, optimiser, repair
from carrylens.training.loop import train_run, train_runs

PASSES = {"engine": {}, "folded": {"layers": 2}, "plain": {"folded": False}, "stacked": {}}
W_POS, W_IN = "pos_embed.W_pos", "blocks.0.mlp.W_in"


@pytest.fixture
def train(tiny, tmp_path):
    folders = (tmp_path / str(number) for number in itertools.count())

    def run(way="engine", seed=0, **settings):
        recipe = tiny(**{"steps": 10} | PASSES[way] | settings)
        if way == "stacked":
            return train_runs(recipe, {seed: next(folders), 99: next(folders)}, "tiny")[0]
        return train_run(recipe, seed, next(folders), "tiny")

    return run


def same(first, second):
    same_weights = fingerprint(first.model()) == fingerprint(second.model())
    return same_weights and first.losses().equals(second.losses())


@pytest.mark.parametrize("settings", [{}, {"train_size": 50}])
def test_data_seed_picks_the_questions_and_seed_the_weights(train, settings):
    plain, crossed = train(seed=3, **settings), train(seed=3, data_seed=7, **settings)
    assert same(plain, train(seed=3, data_seed=3, **settings))
    assert fingerprint(crossed.model(0)) == fingerprint(plain.model(0))
    assert not crossed.losses().equals(plain.losses())
    seen = data.last_seen(crossed.recipe, 3, 10, 100).texts()
    assert seen == data.last_seen(plain.recipe, 7, 10, 100).texts()


def test_repairs_and_recall_follow_the_data_seed(train):
    crossed = train(seed=3, data_seed=7)
    as_if = replace(crossed, seed=7, recipe=replace(crossed.recipe, data_seed=None))
    assert recall(crossed).equals(recall(as_if))
    assert not recall(crossed).equals(recall(replace(as_if, seed=3)))
    hard, batch = carrylens.sample(50, digits=2), next(data.batches(crossed.recipe, 3, 0))
    fed = [repair.fed_back(run, hard, 12, *batch)[0] for run in (crossed, as_if)]
    assert fed[0].equal(fed[1])


@pytest.mark.parametrize("way", PASSES)
def test_place_weights_of_1_change_nothing_and_losses_are_recorded_unweighted(train, way):
    plain, weighted = train(way), train(way, place_weights=[4, 0, 1])
    assert same(plain, train(way, place_weights=[1, 1, 1]))
    assert weighted.losses().iloc[0].equals(plain.losses().iloc[0])
    assert not weighted.losses().iloc[-1].equals(plain.losses().iloc[-1])


@pytest.mark.parametrize("way", PASSES)
def test_a_place_of_weight_0_teaches_nothing(train, way):
    """The position that predicts the units is read by no other, so its vector then stands still."""
    run = train(way, place_weights=[0, 1, 1], weight_decay=0)
    moved = (run.model().weights[W_POS] != run.model(0).weights[W_POS]).any(1)
    assert [bool(moved[position]) for position in run.config.layout.positions] == [0, 1, 1]


def test_the_passes_agree_with_all_the_settings_at_once(train, monkeypatch):
    settings = {"place_weights": [4, 0.5, 1], "hidden_places": [2], "frozen": [W_IN]}
    plain, stacked = (train(way, data_seed=5, **settings) for way in ("plain", "stacked"))
    monkeypatch.setattr(optimiser, "_autograd_step", lambda *_: pytest.fail("not the engine"))
    for run in (train(data_seed=5, **settings), stacked):
        torch.testing.assert_close(run.model().weights, plain.model().weights, atol=1e-4, rtol=0)


@pytest.mark.parametrize("way", PASSES)
def test_frozen_weights_keep_their_bytes_despite_decay(train, way):
    run = train(way, frozen=[W_POS, W_IN], weight_decay=1)
    first, last = run.model(0).weights, run.model().weights
    assert {name for name in first if first[name].equal(last[name])} == {W_POS, W_IN}


@pytest.mark.parametrize("layout", ["standard", "reversed-answer", "a b c"])
@pytest.mark.parametrize("layers", [1, 2])
def test_no_logit_depends_on_a_hidden_digit(train, layers, layout):
    run = train(layers=layers, layout=layout, hidden_places=[1])
    plain = train(layers=layers, layout=layout)
    assert run.model(0).weights[W_IN].equal(plain.model(0).weights[W_IN])
    assert can_run(run.model()) == (layers == 1)
    questions = carrylens.sample(20, digits=2)

    def depends_on(model, place, sites):
        other = answer(questions).copy()
        other[:, place] = (other[:, place] + 1) % 10
        altered = read(model, questions, sites, answers=other)[0]
        return not altered.equal(read(model, questions, sites)[0])

    written_first = 0 if layout == "reversed-answer" else 2
    # The engine where it can, then the folded pass, then the plain one.
    for sites in ([LOGITS], [LOGITS, (0, "z")], [LOGITS, (0, "resid_pre")]):
        assert not depends_on(run.model(), 1, sites)
        assert depends_on(run.model(), written_first, sites)
        assert depends_on(plain.model(), 1, sites)


def test_all_that_runs_a_model_knows_of_its_hidden_places(train, tmp_path):
    run = load_run(train(hidden_places=[2]).path)
    assert carrylens.tokens(run, "57+68").tolist() == [[5, 7, 10, 6, 8, 11, 11, 2]]
    assert next(data.batches(run.recipe, 0, 0))[0][:, 6].tolist() == [11] * 16
    shown = replace(run.config, layout=replace(run.config.layout, hidden_places=()))
    assert fingerprint(replace(run.model(), config=shown)) != fingerprint(run.model())

    pair = Pairs(1, Questions.parse("44+54", 2), Questions.parse("46+56", 2))  # 098 and 102
    assert pair.leaks(shown.layout).all()
    assert not pair.leaks(run.config.layout).any()

    config = carrylens.export(run, out=tmp_path / "model.safetensors")
    assert json.loads(config.read_text())["hidden_places"] == [2]
    with pytest.raises(InputError, match="hidden_places"):
        carrylens.import_run(tmp_path / "model.safetensors", out=tmp_path / "imported")


def test_checkpoints_may_be_listed(train):
    run = train(checkpoints=[7, 3])
    assert run.checkpoints == (0, 3, 7, 10)
    assert same(run, train())
    assert train(checkpoints=[]).checkpoints == (0, 10)


@pytest.mark.parametrize(
    ("name", "expected", "spellings"),
    [
        ("place_weights", (4, 1, 0), ["4,1,0", "[4, 1.0, 0]", "4 1 0", np.array([4, 1, 0])]),
        ("place_weights", (1, 2, 3), [range(1, 4), torch.arange(1, 4), list(np.arange(1, 4))]),
        ("hidden_places", (1, 2), ["2,1", "(1,2,)", {2, 1}, range(1, 3), np.array([1, 2, 2])]),
        ("hidden_places", (2,), ["2", 2, np.int64(2), "[2]"]),
        ("hidden_places", (), [None, "", "[]", "none"]),
        ("frozen", (W_POS,), [W_POS, f"[{W_POS}]", f'["{W_POS}"]']),
        ("frozen", (W_IN, W_POS), [f"{W_POS},{W_IN}", f"['{W_POS}', '{W_IN}']"]),
        ("checkpoints", (5,), ["[5]", "5,", [5], np.array([5])]),
        ("checkpoints", 5, ["5", " 5 ", 5, np.int64(5)]),
        ("data_seed", 5, ["5", np.int64(5)]),
    ],
)
def test_lists_as_people_give_them(tiny, name, expected, spellings):
    assert {getattr(tiny(**{name: spelling}), name) for spelling in spellings} == {expected}


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"place_weights": [1, 1]}, "needs 3 numbers"),
        ({"place_weights": [1, -1, 1]}, "place_weights cannot hold -1"),
        ({"place_weights": "1,nan,1"}, "place_weights cannot hold 'nan'"),
        ({"place_weights": "1,,1"}, "place_weights cannot hold ''"),
        ({"place_weights": [0, 0, 0]}, "all 0"),
        ({"place_weights": {0: 4, 1: 1, 2: 1}}, "must be a list"),
        ({"place_weights": {4, 2, 1}}, "no order"),
        ({"hidden_places": [3]}, "the places are 0 to 2"),
        ({"hidden_places": [-1]}, "hidden_places cannot hold -1"),
        ({"hidden_places": np.array([False, False, True])}, "not of True and False"),
        ({"frozen": ["W_pos"]}, r"did you mean pos_embed\.W_pos\?"),
        ({"frozen": ["blocks.1.mlp.W_in"]}, r"did you mean blocks\.0\.mlp\.W_in\?"),
        ({"checkpoints": [10, 41]}, "only 40 steps"),
        ({"checkpoints": [1.5]}, "checkpoints cannot hold 1.5"),
        ({"checkpoints": range(10**12)}, "at most 10,000"),
        ({"checkpoints": 0}, "checkpoints cannot be 0"),
        ({"data_seed": -1}, "data_seed cannot be -1"),
    ],
)
def test_a_bad_setting_is_named(tiny, settings, cause):
    with pytest.raises(InputError, match=cause):
        tiny(**settings)


def test_some_weight_must_be_left_to_train(tiny):
    with pytest.raises(InputError, match="every weight is frozen"):
        tiny(frozen=list(data.initial_model(tiny(), 0).weights))
