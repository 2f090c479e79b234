"""Positions, values, gradients and `evaluate`, through the public functions."""

import pytest
import torch
from torch.testing import assert_close

import carrylens
from carrylens import InputError, Intervention
from carrylens.instruments.behaviour import accuracy
from carrylens.model import forward
from carrylens.model.transformer import Model
from carrylens.runs.run import Run

SUMS = carrylens.sample(250, digits=3)
DONORS = carrylens.sample(250, digits=3, seed=1)


def test_activations_are_chosen_as_an_intervention_chooses_them(adder_run):
    whole = carrylens.activations(adder_run, SUMS, "k", positions="all")
    assert whole.shape[:3] == (250, 11, 6)
    where = {"positions": torch.tensor([9, 0]), "units": [3, 1]}
    part = carrylens.activations(adder_run, SUMS, "k", **where)
    assert part.equal(whole[:, [9, 0]][:, :, [3, 1]])
    same = Intervention("k", replacement="given", value=part, **where)
    assert carrylens.activations(adder_run, SUMS, "k", same, positions="all").equal(whole)
    assert carrylens.activations(adder_run, SUMS, "k", places=[1]).equal(whole[:, [9]])
    with pytest.raises(InputError, match="not both"):
        carrylens.activations(adder_run, SUMS, "k", places=[1], positions="all")
    with pytest.raises(InputError, match="no head 6"):
        carrylens.activations(adder_run, SUMS, "k", units=[6])


def test_an_operand_is_swapped_at_its_own_position(adder_run):
    hundreds = carrylens.activations(adder_run, "700+000", "v", positions=[0])
    change = Intervention("v", positions=[0], replacement="given", value=hundreds)
    assert carrylens.ask(adder_run, "111+111", change).answer[-2:] == "22"
    assert carrylens.ask(adder_run, "111+111", change).answer[1] == "8"


def test_the_gradient_of_the_neurons_is_their_way_to_the_logits(adder_run):
    post = carrylens.activations(adder_run, SUMS, "mlp.post").requires_grad_()
    given = Intervention("mlp.post", replacement="given", value=post)
    carrylens.logits(adder_run, SUMS, given)[:, :, 7].sum().backward()
    weights = adder_run.model().weights
    to_seven = weights["blocks.0.mlp.W_out"] @ weights["unembed.W_U"][:, 7]
    assert_close(post.grad, to_seven.expand_as(post))


@pytest.mark.usefixtures("few_questions")
@pytest.mark.filterwarnings("ignore::carrylens.support.errors.InputWarning")
@pytest.mark.parametrize("settings", [{"d_model": 160}, {"layers": 2, "layer_norm": True}])
def test_weights_that_require_gradients_hinder_nothing(
    tiny_settings, tmp_path, monkeypatch, settings
):
    settings = tiny_settings | settings | {"digits": 1, "steps": 2, "evaluations": 1}
    run, stored = carrylens.train(out=tmp_path, progress=False, **settings), Run.model

    def learning(self, step=None):
        model = stored(self, step)
        return Model(model.config, {n: w.requires_grad_() for n, w in model.weights.items()})

    monkeypatch.setattr(Run, "model", learning)
    steer = Intervention("resid_mid", replacement="add", value=torch.ones(1, requires_grad=True))
    assert carrylens.logits(run, "1+1").requires_grad
    carrylens.evaluate(run, questions=10, interventions=steer)
    carrylens.ask(run, "1+1", steer)
    for name in ("neurons", "ablate", "knockouts", "circuit", "probes", "mistakes"):
        getattr(carrylens, name)(run)


def test_own_questions_are_scored_and_no_others(adder_run):
    off = Intervention("z", [2], places=[1])  # the head with ForceCarry
    scores = carrylens.evaluate(adder_run, questions=["7+7", "1+1", "70+70"], interventions=off)
    assert (scores.questions, scores.wrong, scores.distribution) == (3, 1, "given")
    assert scores.places.accuracy.tolist() == [1, 2 / 3, 1, 1]
    assert scores.depths[["place", "depth", "count", "accuracy"]].to_numpy().tolist() == [
        [0, 0, 3, 1],
        [1, 0, 2, 1],
        [1, 1, 1, 0],
        [2, 0, 2, 1],
        [2, 1, 1, 1],
        [3, 0, 3, 1],
    ]


def test_drawn_questions_are_scored_under_the_intervention_at_every_depth(adder_run):
    off = Intervention("z", [2], places=[1])
    scores = carrylens.evaluate(adder_run, questions=2000, interventions=[off])
    assert scores.low < 0.55 < scores.high
    assert scores.depths.query("accuracy < 1")[["place", "depth"]].to_numpy().tolist() == [[1, 1]]


@pytest.mark.parametrize("replacement", ["donor", "given", "mean"])
def test_evaluate_agrees_with_logits_across_its_chunks(adder_run, monkeypatch, replacement):
    settings = {"source": DONORS}
    if replacement == "given":
        settings = {"value": carrylens.activations(adder_run, DONORS, "z", units=[2], places=[1])}
    change = Intervention("z", [2], places=[1], replacement=replacement, **settings)
    right = carrylens.logits(adder_run, SUMS, change).argmax(-1) == carrylens.expected(SUMS)
    means, mean = [], forward._mean
    monkeypatch.setattr(forward, "_mean", lambda *given: means.append(1) or mean(*given))
    monkeypatch.setattr(accuracy, "_AT_ONCE", 83)  # the last chunk has one question
    scores = carrylens.evaluate(adder_run, questions=SUMS, interventions=change)
    assert 0 < scores.wrong == (~right.all(1)).sum()
    assert carrylens.evaluate(adder_run, questions=250, interventions=change).wrong > 0
    assert len(means) == (2 if replacement == "mean" else 0)


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"questions": SUMS, "seed": 0}, "with your own, drop them"),
        ({"questions": "1+1", "distribution": "uniform"}, "with your own, drop them"),
        ({"questions": []}, "no questions"),
        ({"questions": 1e3}, "whole number"),
        ({"questions": carrylens.sample(3)}, "adds 3 digits, not 5"),
        ({"interventions": Intervention("z", replacement="donor", source=SUMS)}, "200000 donors"),
    ],
)
def test_what_evaluate_cannot_honour_is_refused(adder_run, settings, cause):
    with pytest.raises(InputError, match=cause):
        carrylens.evaluate(adder_run, **settings)
