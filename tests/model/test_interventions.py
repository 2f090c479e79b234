import numpy as np
import pytest
import torch
from torch.testing import assert_close

from carrylens.model import forward
from carrylens.model.fast.patching import neuron_patch
from carrylens.model.forward import logits, read
from carrylens.model.interventions import Intervention
from carrylens.model.transformer import KINDS, Model, plain_forward
from carrylens.support.errors import InputError

EXTRAS = {"layer_norm": True, "attention_bias": True, "output_bias": True}


def zeroed(model, name, rows):
    weight = model.weights[name].clone()
    weight[rows] = 0
    return Model(model.config, model.weights | {name: weight})


def activation(model, tokens, site):
    seen = {}
    everywhere = range(tokens.shape[1])
    plain_forward(
        model, tokens, everywhere, lambda layer, kind, x: seen.setdefault((layer, kind), x)
    )
    return seen[site]


@pytest.mark.parametrize(("layers", "layer"), [(1, 0), (2, 0), (2, 1)])
@pytest.mark.parametrize(
    ("kind", "weight"), [("z", "attn.W_O"), ("pattern", "attn.W_O"), ("mlp.post", "mlp.W_out")]
)
def test_zeroing_a_unit_is_zeroing_its_output_weights(
    random_model, draw, layers, layer, kind, weight
):
    model, questions = random_model(layers=layers, **EXTRAS), draw(20)
    found = logits(model, questions, [Intervention(kind, [0, 2], layer)])
    assert_close(found, logits(zeroed(model, f"blocks.{layer}.{weight}", [0, 2]), questions))
    assert not torch.allclose(found, logits(model, questions))


def test_zeroing_all_heads_leaves_the_output_bias(random_model, draw):
    model, questions = random_model(**EXTRAS), draw(20)
    (before,) = read(model, questions, [(0, "resid_pre")])
    (after,) = read(model, questions, [(0, "resid_mid")], [Intervention("z")])
    assert_close(after, before + model.weights["blocks.0.attn.b_O"])


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("replacement", ["zero", "mean", "donor"])
@pytest.mark.parametrize(("layers", "places"), [(1, None), (1, [1]), (2, None), (2, [2, 1])])
def test_an_intervention_is_an_edit_of_the_plain_pass(
    random_model, draw, batch, kind, replacement, layers, places
):
    model = random_model(layers=layers, **EXTRAS)
    layer, positions = layers - 1, model.config.layout.positions
    donors = activation(model, batch(model, 12, seed=1)[0], (layer, kind))
    zeros = donors.masked_fill(donors.isfinite(), 0)  # the future's scores stay at -inf
    new = {"zero": zeros, "mean": donors.mean(0, keepdim=True), "donor": donors}[replacement]

    def edit(at, name, x):
        if (at, name) == (layer, kind):
            x = x.clone()
            for p in range(x.shape[1]) if places is None else [positions[p] for p in places]:
                x[:, p, [0, 2]] = new[:, p, [0, 2]]
        return x

    source = None if replacement == "zero" else draw(12, seed=1)
    change = Intervention(kind, [0, 2], layer, places, replacement, source)
    tokens = batch(model, 12)[0]
    expected = plain_forward(model, tokens, range(tokens.shape[1]), edit)[:, list(positions)]
    assert_close(logits(model, draw(12), [change]), expected)
    assert_close(logits(model, draw(12), [change], [1]), expected[:, [1]])


def test_means_are_per_layer_and_per_position(random_model, draw):
    model, source = random_model(layers=2), draw(50, seed=1)
    sites = [(0, "mlp.post"), (1, "mlp.post")]
    changes = [Intervention(kind, None, i, None, "mean", source) for i, kind in sites]
    found = read(model, draw(3), sites, changes)
    for replaced, clean in zip(found, read(model, source, sites), strict=True):
        assert_close(replaced, clean.mean(0).expand_as(replaced))


@pytest.mark.parametrize("layers", [1, 2])
def test_chunks_do_not_change_the_result(random_model, draw, monkeypatch, layers):
    model, questions = random_model(layers=layers), draw(600)
    changes = [
        Intervention("z", [0], replacement="donor", source=draw(600, seed=1)),
        Intervention("mlp.post", [1, 2, 3], replacement="mean", source=draw(300, seed=2)),
    ]
    whole, intact = logits(model, questions, changes), logits(model, questions)
    chunks = forward._chunks

    def smallest(model, questions, places, *_):
        rows = list(chunks(model, questions, places, 1))
        assert len(rows) > 1
        return rows

    monkeypatch.setattr(forward, "_chunks", smallest)
    assert_close(logits(model, questions, changes), whole)
    assert_close(logits(model, questions), intact)


def test_only_the_part_along_the_directions_is_replaced(random_model, draw):
    model, site = random_model(), [(0, "resid_mid")]
    basis = torch.linalg.qr(model.weights["unembed.W_U"]).Q.T
    change = Intervention("resid_mid", replacement="donor", source=draw(9, 1), directions=basis[:2])
    (found,) = read(model, draw(9), site, [change])
    assert_close(found @ basis[:2].T, read(model, draw(9, 1), site)[0] @ basis[:2].T)
    assert_close(found @ basis[2:].T, read(model, draw(9), site)[0] @ basis[2:].T)


@pytest.mark.parametrize("layers", [1, 2])
def test_the_pass_after_an_exception_is_clean(random_model, draw, monkeypatch, layers):
    model, questions = random_model(layers=layers, **EXTRAS), draw(5)
    sites = [(0, "z"), (0, "resid_post")]  # read through the same pass that the change was in
    before = read(model, questions, sites)
    with monkeypatch.context() as patch:
        patch.setattr("carrylens.model.transformer.activate", lambda *_: 1 / 0)
        with pytest.raises(ZeroDivisionError):
            read(model, questions, sites, [Intervention("z")])
    assert_close(read(model, questions, sites), before, rtol=0, atol=0)
    assert not read(model, questions, sites, [Intervention("z")])[0].any()
    assert before[0].all()


@pytest.mark.parametrize("replacement", ["zero", "mean", "donor"])
@pytest.mark.parametrize("settings", [{}, {"output_bias": True}, EXTRAS, {"layers": 2}])
def test_neuron_patch_matches_interventions(random_model, draw, replacement, settings):
    model, questions, places = random_model(**settings), draw(15), [2, 0]
    source = {"zero": None, "mean": draw(40, 1), "donor": draw(15, 1)}[replacement]
    patch = neuron_patch(model, questions, places, replacement, source)
    for by_layer in ([[], []], [[9, 0, 4], []], [[13], [0, 5]]):
        by_layer = by_layer[: model.config.layers]
        neurons = [14 * layer + unit for layer, units in enumerate(by_layer) for unit in units]
        changes = [
            Intervention("mlp.post", units, layer, places, replacement, source)
            for layer, units in enumerate(by_layer)
        ]
        assert_close(patch(np.array(neurons, int)), logits(model, questions, changes, places))


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"kind": "heads"}, "unknown activation 'heads'"),
        ({"kind": "z", "units": [3]}, "no head 3"),
        ({"kind": "mlp.post", "units": [-1]}, "no neuron -1"),
        ({"kind": "resid_mid", "units": [10]}, "no dimension 10"),
        ({"kind": "z", "layer": 1}, "no layer 1"),
        ({"kind": "z", "places": [3]}, "no place 3"),
        ({"kind": "z", "replacement": "noise"}, "unknown replacement"),
        ({"kind": "z", "replacement": "mean"}, "need source questions"),
        ({"kind": "z", "directions": torch.eye(4)}, "not to heads"),
        ({"kind": "mlp.post", "directions": torch.eye(10)}, "rows of 14 numbers"),
        ({"kind": "resid_mid", "directions": torch.ones(10)}, "rows of 10 numbers"),
    ],
)
def test_a_bad_intervention_is_refused(random_model, draw, settings, cause):
    with pytest.raises(InputError, match=cause):
        logits(random_model(), draw(4), [Intervention(**settings)])


def test_unusable_questions_are_refused(random_model, draw):
    model = random_model()
    with pytest.raises(InputError, match="4 donors"):
        logits(model, draw(4), [Intervention("z", replacement="donor", source=draw(3))])
    with pytest.raises(InputError, match="adds 2 digits, not 3"):
        logits(model, draw(4, digits=3))
    with pytest.raises(InputError, match="no questions"):
        logits(model, draw(0))
    with pytest.raises(InputError, match="no places"):
        logits(model, draw(4), places=[])
