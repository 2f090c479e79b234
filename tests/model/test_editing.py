"""Interventions at token positions, with values of the user's own, and gradients through them."""

import math

import pytest
import torch
from torch.autograd import gradcheck
from torch.testing import assert_close

from carrylens.model import forward
from carrylens.model.forward import LOGITS, generate, logits, read, settled
from carrylens.model.interventions import Intervention
from carrylens.model.transformer import KINDS, Model, plain_forward
from carrylens.support.errors import InputError

EXTRAS = {"layer_norm": True, "attention_bias": True, "output_bias": True}
LENGTH = 8  # tokens that a 2-digit model reads; positions 7, 6 and 5 predict places 0, 1 and 2
SHAPES = [(1, 0), (2, 0), (2, 1)]  # layers, and the layer


def seen(model, questions, kind, layer=0, changes=(), **where):
    return read(model, questions, [(layer, kind)], changes, **where)[0]


def noise(*shape):
    return torch.randn(shape, generator=torch.Generator().manual_seed(0), dtype=torch.float64)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(("layers", "layer"), SHAPES)
def test_every_replacement_at_positions_is_an_edit_of_the_plain_pass(
    random_model, draw, batch, kind, layers, layer
):
    model = random_model(layers=layers, activation="gelu", **EXTRAS)  # so that no neuron is dead
    questions, source = draw(12), draw(12, seed=1)
    positions, units, everywhere = [6, 1, 3], [2, 0], range(LENGTH)
    cells = (slice(None), torch.tensor(positions)[:, None], torch.tensor(units))

    def plain(seed, edit):
        def tap(at, name, x):
            return edit(x.clone()) if (at, name) == (layer, kind) else x

        return plain_forward(model, batch(model, 12, seed)[0], everywhere, tap)

    kept = []
    for seed in (0, 1):
        plain(seed, lambda x: kept.append(x) or x)
    own, donors = kept
    assert_close(seen(model, questions, kind, layer, positions="all"), own)
    assert_close(seen(model, questions, kind, layer, positions=positions), own[:, positions])
    value = donors[cells] / 2
    for replacement, settings, new in [
        ("donor", {"source": source}, donors[cells]),
        ("mean", {"source": source}, donors[cells].mean(0)),
        ("given", {"value": value}, value),
        ("add", {"value": value}, own[cells] + value),
    ]:

        def edit(x, new=new):
            x[cells] = new
            return x

        change = Intervention(
            kind, units, layer, None, replacement, positions=positions, **settings
        )
        expected = plain(0, edit)[:, list(model.config.layout.positions)]
        assert not torch.allclose(expected, logits(model, questions))
        assert_close(logits(model, questions, change), expected)
        assert_close(logits(model, questions, settled(model, change, 12), [1]), expected[:, [1]])


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(("layers", "layer"), SHAPES)
def test_giving_back_what_was_read_changes_nothing(random_model, draw, kind, layers, layer):
    model, questions = random_model(layers=layers, **EXTRAS), draw(3)
    for where in [{}, {"places": [2, 0]}, {"positions": [7, 2]}, {"positions": "all"}]:
        value = seen(model, questions, kind, layer, **where)
        change = Intervention(kind, layer=layer, replacement="given", value=value, **where)
        assert_close(logits(model, questions, change), logits(model, questions))


def test_a_values_shape_says_where_it_goes_if_nothing_else_does(random_model, draw):
    model, questions = random_model(), draw(4)
    before = seen(model, questions, "resid_pre", positions="all")
    for value, touched in [
        (noise(10).tolist(), range(LENGTH)),
        (noise(4, 1, 10).numpy(), range(LENGTH)),
        (noise(LENGTH, 10), range(LENGTH)),
        (noise(3, 10), [7, 6, 5]),
    ]:
        change = Intervention("resid_pre", replacement="add", value=value)
        expected = before.clone()
        expected[:, list(touched)] += torch.as_tensor(value, dtype=torch.float64)
        assert_close(seen(model, questions, "resid_pre", 0, change, positions="all"), expected)


def test_a_value_goes_to_masked_units_and_along_directions(random_model, draw):
    model, questions, axis = random_model(), draw(4), torch.eye(10).double()
    before = seen(model, questions, "resid_mid")
    for settings in [
        {"units": (axis[1] + axis[4]).bool(), "value": [1, 4]},
        {"directions": 3 * axis[[1, 4]], "value": range(10)},
    ]:
        change = Intervention("resid_mid", replacement="add", **settings)
        assert_close(seen(model, questions, "resid_mid", 0, change), before + axis[1] + 4 * axis[4])


@pytest.mark.parametrize(
    "where",
    [
        {"units": [3, 1, 3], "places": [1, 1]},
        {"units": [0, 4], "directions": noise(2, 10)},
        {"units": [], "places": []},
    ],
)
def test_a_mean_worked_out_beforehand_is_the_same(random_model, draw, where):
    model = random_model(layers=2)
    change = Intervention("resid_mid", replacement="mean", source=draw(9, seed=1), **where)
    assert_close(logits(model, draw(4), settled(model, change, 4)), logits(model, draw(4), change))


def test_values_stay_with_their_questions_across_chunks(random_model, draw, monkeypatch):
    model, questions, donors = random_model(), draw(600), draw(600, seed=1)
    expected = logits(model, questions, Intervention("v", replacement="donor", source=donors))
    value = seen(model, donors, "v", positions="all")
    chunks = forward._chunks
    monkeypatch.setattr(forward, "_chunks", lambda *arguments: chunks(*arguments[:3], 1))
    found = logits(model, questions, Intervention("v", replacement="given", value=value))
    assert_close(found, expected)


@pytest.mark.parametrize("layers", [1, 2])
def test_greedy_answers_follow_the_edited_logits(random_model, draw, layers):
    model, questions = random_model(layers=layers, **EXTRAS), draw(30)
    changes = [
        Intervention("k", positions=[0, 4, 6], replacement="add", value=3 * noise(30, 3, 3, 4)),
        Intervention("resid_mid", replacement="add", value=noise(3, 10)),
        Intervention("scores", [1], layers - 1),
    ]
    said, _ = generate(model, questions, changes)
    assert (said != generate(model, questions)[0]).any()
    assert (read(model, questions, [LOGITS], changes, answers=said)[0].argmax(-1) == said).all()


def test_scores_are_queries_times_keys_and_edits_reach_the_pattern(random_model, draw):
    model, questions, shift = random_model(**EXTRAS), draw(3), noise(3, LENGTH, 3, LENGTH)
    q, k, scores = (seen(model, questions, kind, positions="all") for kind in ("q", "k", "scores"))
    mask = torch.full((LENGTH, LENGTH), -math.inf).triu(1)[:, None]
    assert_close(scores, torch.einsum("qphe,qkhe->qphk", q, k) / 2 + mask)
    change = Intervention("scores", replacement="add", value=shift)
    pattern = seen(model, questions, "pattern", 0, change, positions="all")
    assert_close(pattern, (scores + shift).softmax(-1))


@pytest.mark.parametrize("settings", [{}, {"replacement": "given", "value": 5.0}])
def test_flat_scores_attend_evenly_to_the_past_alone(random_model, draw, settings):
    change = Intervention("scores", **settings)
    pattern = seen(random_model(), draw(2), "pattern", 0, change, positions="all")
    even = torch.ones(LENGTH, LENGTH).tril().double() / torch.arange(1, LENGTH + 1)[:, None]
    assert_close(pattern, even[:, None].expand_as(pattern))


def test_a_score_of_minus_infinity_hides_a_position(random_model, draw):
    hide = torch.zeros(LENGTH).index_fill(0, torch.tensor(3), -math.inf)
    change = Intervention("scores", replacement="add", value=hide)
    pattern = seen(random_model(), draw(2), "pattern", 0, change)
    assert not pattern[..., 3].any()
    assert_close(pattern.sum(-1), torch.ones_like(pattern[..., 0]))


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"places": [0], "positions": [0]}, "not both"),
        ({"positions": [LENGTH]}, "no position 8: this model has 0 to 7"),
        ({"positions": [-1]}, "no position -1"),
        ({"positions": "every"}, 'whole numbers or "all"'),
        ({"positions": [0.5]}, "whole numbers"),
        ({"value": 1.0}, "no other takes one; this one is 'zero'"),
        ({"replacement": "add"}, "need a value"),
        ({"kind": "q", "directions": torch.eye(4)}, "not to heads"),
    ],
)
def test_a_bad_site_is_refused(random_model, draw, settings, cause):
    with pytest.raises(InputError, match=cause):
        logits(random_model(), draw(3), Intervention(**{"kind": "resid_mid"} | settings))


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"value": noise(3, 10)}, r"ambiguous.*\[3, 3, 10\]"),
        ({"value": noise(3, 10), "places": [1]}, r"does not fit.*\[3, 1, 10\]"),
        ({"value": noise(2, 3, 10)}, r"does not fit.*\[3, 3, 10\]"),
        ({"value": noise(3, 3, 10), "positions": "all"}, r"does not fit.*\[3, 8, 10\]"),
        ({"value": noise(10), "units": [0, 1]}, r"does not fit.*\[3, 8, 2\]"),
        ({"value": noise(1, 1, 1, 10)}, "does not fit"),
        ({"value": 1, "positions": [2, 2]}, "only once"),
        ({"value": [1, math.nan]}, "finite"),
        ({"value": -math.inf}, "finite"),
        ({"value": "up"}, "list of numbers"),
        ({"value": 0.125, "kind": "pattern"}, "position 6 see the future, at position 7"),
        ({"value": -math.inf, "kind": "scores"}, "all -inf"),
    ],
)
def test_a_bad_value_is_refused(random_model, draw, settings, cause):
    settings = {"kind": "resid_mid", "replacement": "given"} | settings
    with pytest.raises(InputError, match=cause):
        logits(random_model(), draw(3), Intervention(**settings))


@pytest.mark.parametrize("kind", ["resid_pre", "k", "scores", "z", "mlp.post"])
@pytest.mark.parametrize("layers", [1, 2])
def test_gradients_of_a_value_match_finite_differences(random_model, draw, kind, layers):
    model, questions = random_model(layers=layers, activation="gelu", **EXTRAS), draw(2)

    def run(value):
        change = Intervention(kind, positions=[6, 2], replacement="given", value=value)
        return read(model, questions, [LOGITS], change, gradients=True)[0]

    value = seen(model, questions, kind, positions=[6, 2]).nan_to_num(neginf=0).requires_grad_()
    assert gradcheck(run, [value], fast_mode=True)


@pytest.mark.parametrize("rows", [noise(2, 10), torch.eye(10).double()[:2]])
def test_gradients_of_directions_and_weights_match_finite_differences(random_model, draw, rows):
    model, questions = random_model(layers=2, activation="gelu", **EXTRAS), draw(3)

    def run(directions, embedding):
        changes = [
            Intervention("resid_mid", None, 1, None, "donor", draw(3, 1), directions),
            Intervention("z", [0], replacement="mean", source=draw(5, 2)),
        ]
        changed = Model(model.config, model.weights | {"embed.W_E": embedding})
        return read(changed, questions, [LOGITS], changes, gradients=True)[0]

    inputs = [x.clone().requires_grad_() for x in (rows, model.weights["embed.W_E"])]
    assert gradcheck(run, inputs, fast_mode=True)


def test_there_is_a_graph_only_where_one_is_wanted(random_model, draw):
    model, questions = random_model(dtype=torch.float32), draw(3)
    assert not read(model, questions, [LOGITS], gradients=True)[0].requires_grad
    model.weights["embed.W_E"].requires_grad_()
    assert read(model, questions, [LOGITS], gradients=True)[0].requires_grad
    assert not read(model, questions, [(0, "z")])[0].requires_grad
    with torch.no_grad():
        assert not read(model, questions, [(0, "z")], gradients=True)[0].requires_grad


def test_an_intervention_follows_tensors_that_an_optimiser_moves(random_model, draw):
    model, directions = random_model(), noise(1, 10).requires_grad_()
    change = Intervention("resid_mid", directions=directions)
    logits(model, draw(3), change)
    directions.data.copy_(torch.eye(10)[:1] * 2)
    expected = logits(model, draw(3), Intervention("resid_mid", [0]))
    assert_close(logits(model, draw(3), change), expected)
