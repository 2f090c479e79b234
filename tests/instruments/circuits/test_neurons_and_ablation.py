"""Accuracy, selectivity and ablation, held to the hand-built adder."""

import numpy as np
import pytest

import carrylens
from carrylens.arithmetic.addition import samplers
from carrylens.arithmetic.addition.shares import look_back_accuracy
from carrylens.arithmetic.operations.families import Family
from carrylens.arithmetic.tasks import FORCE_CARRY, USE_FORCE_CARRY, USE_SUM9
from carrylens.exchange.layout_check import layout_doubt
from carrylens.instruments.behaviour.accuracy import ask, evaluate
from carrylens.instruments.circuits.ablation import ablate_units, ablation_table
from carrylens.instruments.circuits.knockouts import knockout_table
from carrylens.instruments.circuits.neurons import family_rng, neuron_table, select
from carrylens.model.forward import logits
from carrylens.model.handbuilt import DECOY, build_adder
from carrylens.model.interventions import Intervention
from carrylens.model.transformer import digit_loss
from carrylens.runs.recipe import Recipe
from carrylens.training.data import initial_model

ADDER, BLIND, SHUFFLED = (build_adder(v, 3) for v in ("plain", "no-usesum9", "shuffled"))
CARRY, CASCADE = Family(FORCE_CARRY, 1, 3), Family(USE_SUM9, 1, 3)


def neurons_of(built, task):
    return [neuron for neuron, its in enumerate(built.neuron_tasks) if its == task]


def test_a_model_blind_to_cascades_scores_as_look_back_1():
    scores = evaluate(BLIND.model, 25_000)
    assert scores.low < look_back_accuracy(3, 1) < scores.high < scores.low + 0.01
    assert (scores.depths.accuracy == (scores.depths.depth < 2)).all()
    assert scores.places.accuracy.tolist() == pytest.approx([1, 1, 0.955, 0.9505], abs=0.005)


def test_the_seed_chooses_the_questions_that_are_scored():
    first, again, other = (evaluate(BLIND.model, 1000, seed).loss for seed in (1, 1, 2))
    assert first == again != other


def test_ask_names_each_digits_task_and_shows_the_lost_carry():
    said = ask(BLIND.model, "55+45")
    assert (said.question, said.answer, said.expected) == ("055+045", "0000", "0100")
    assert said.places.task.tolist() == ["BaseAdd", "UseForceCarry", "UseSum9", "BaseAdd"]


@pytest.mark.parametrize(("family", "task"), [(CARRY, USE_FORCE_CARRY), (CASCADE, USE_SUM9)])
def test_contrast_finds_the_neurons_built_for_the_task(family, task):
    table = neuron_table(ADDER.model, [family]).set_index("method")
    assert set(table.neuron["contrast"]) <= set(neurons_of(ADDER, task))
    assert table.set_selectivity["contrast"].tolist() == pytest.approx([1] * 8)
    assert table.set_selectivity["random"].max() < 0.9


def test_no_neuron_is_selective_for_a_task_that_the_model_lacks():
    assert (neuron_table(BLIND.model, [CASCADE]).set_selectivity == 0).all()


def test_neurons_are_tested_on_questions_they_were_not_chosen_on():
    selection = select(ADDER.model, CASCADE, family_rng(CASCADE))
    chosen_on, held_out = set(selection.chosen_on[0].texts()), set(selection.held_out[0].texts())
    assert min(len(chosen_on), len(held_out)) > 100
    assert not chosen_on & held_out


def test_a_family_scores_the_same_alone_as_with_others():
    both = neuron_table(ADDER.model, [CARRY, CASCADE])
    alone = neuron_table(ADDER.model, [CASCADE])
    assert both[both.task == USE_SUM9].reset_index(drop=True).equals(alone)


def test_zeroing_the_cascade_neurons_loses_cascades_and_nothing_else():
    table = ablation_table(ADDER.model, [CASCADE], ["zero"])
    best = table[table.best].set_index("method")
    assert best.loc["contrast", ["too_low", "damage", "shallow_right"]].tolist() == [1, 0, 1]
    assert best.neurons["random"] == best.neurons["contrast"]
    assert best.too_low["random"] < 0.3
    assert (table[table["set_size"] == 0].right == 1).all()


@pytest.mark.parametrize(
    ("removed", "lost"), [(USE_FORCE_CARRY, [1, 0]), (USE_SUM9, [0, 1]), (DECOY, [0, 0])]
)
def test_each_group_of_neurons_loses_just_its_own_carries(removed, lost):
    neurons = neurons_of(SHUFFLED, removed)
    table = ablate_units(SHUFFLED.model, [CARRY, CASCADE], ["zero"], 0, [], neurons)
    assert table[table.ablation == "zero"].too_low.tolist() == lost
    assert (table.damage == 0).all()


def test_resampling_the_carry_head_keeps_the_carry_as_often_as_a_donor_has_one():
    head = ADDER.head_roles.index((FORCE_CARRY, 1))
    table = ablate_units(ADDER.model, [Family(FORCE_CARRY, 0, 3)], ["resample"], 0, [head], [])
    assert table.right.tolist() == pytest.approx([1, 0.45], abs=0.05)


@pytest.mark.parametrize("settings", [{"layers": 2}, {"layer_norm": True}])
def test_the_sweep_agrees_with_removing_the_same_neurons_by_name(settings):
    model = initial_model(Recipe(digits=3, d_model=16, d_mlp=16, **settings), 0)
    (first,) = neuron_table(model, [CARRY], 1).query("method == 'activation'").itertuples()
    swept = ablation_table(model, [CARRY], ["zero"], [1]).query("method == 'activation'")
    named = ablate_units(model, [CARRY], ["zero"], first.layer, [], [first.neuron])
    scores = ["right", "too_low", "damage"]
    assert not np.array_equal(*named[scores].to_numpy())
    assert swept[scores].to_numpy() == pytest.approx(named[scores].to_numpy(), abs=0.002)


def test_the_layout_is_doubted_for_a_weak_model_only():
    assert layout_doubt(ADDER.model) is None
    assert "none of the usual layouts" in layout_doubt(initial_model(Recipe(digits=3), 0))


@pytest.mark.parametrize("settings", [{}, {"layer_norm": True}, {"layers": 2}])
def test_each_knockout_is_that_intervention(settings):
    model = initial_model(Recipe(digits=2, d_model=8, d_mlp=3, **settings), 0)
    questions = samplers.uniform(np.random.default_rng(22), 50, 2)
    true = carrylens.expected(questions)
    for row in knockout_table(model, 50).itertuples():
        out = logits(
            model, questions, [Intervention("mlp.post", [row.neuron], row.layer, range(3))]
        )
        assert row.loss == pytest.approx(digit_loss(out, true).mean().item(), rel=1e-5)
        assert row.digit_accuracy == pytest.approx((out.argmax(-1) == true).double().mean().item())
