"""The patches on mixed models that were built by hand, and the three starts on real training."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from numpy.random import default_rng

import carrylens
from carrylens.arithmetic.operations.choices import CHOICES
from carrylens.experiments.subtraction.plan import ADDERS, DESIGNS
from carrylens.experiments.subtraction.trials import sharing, starts
from carrylens.model.by_operation import model_for
from carrylens.model.config import ModelConfig, weight_shapes
from carrylens.model.layout import Layout
from carrylens.model.scrambling import scrambled
from carrylens.model.transformer import Model
from carrylens.runs.recipe import Recipe
from carrylens.training.presets import PRESETS
from carrylens.training.trial import new_trial

TOKENS, SLOTS, PLUS, MINUS = 13, 10, 10, 11
A1, A0, OPERATOR, B1, B0, SIGN = 0, 1, 2, 3, 4, 6  # slots of "a1 a0 + b1 b0 = sign c2 c1 c0"
COPIED = (A1, B1, OPERATOR, SIGN)
# The stream holds the token, the position, a copy of each of those tokens, two numbers, and logits.
COPIES = TOKENS + SLOTS
X = COPIES + len(COPIED) * TOKENS
Y, VOTES = X + 1, X + 2


def mixed_model(shares):
    """It writes the tens of 2-digit sums and differences, and `shares` its heads or a direction.

    Shared heads bring a0 and b0 apart, so a carry lies along their sum and a borrow along their
    difference. For a shared direction, each operation has heads of its own, which put that in X.
    """
    # A head's slot, where it writes that digit and times what, and an operator that distracts it.
    bringers = [(A0, X, 1, None), (B0, Y, 1, None)]
    if shares == sharing.DIRECTION:
        bringers = [(A0, X, 1, MINUS), (B0, X, 1, MINUS), (A0, X, 1, PLUS), (B0, X, -1, PLUS)]
    # The operator, the sign, and what a, b and a carry each add to the digit.
    kinds = [(PLUS, PLUS, 1, 1, 1), (MINUS, PLUS, 1, -1, -1), (MINUS, MINUS, -1, 1, -1)]
    heads, layout = len(COPIED) + len(bringers), Layout.parse("standard", 2, "mixed")
    config = ModelConfig(layout, 1, heads, VOTES + 12, TOKENS, 600, TOKENS, 12, SLOTS)
    weights = {name: torch.zeros(shape) for name, shape in weight_shapes(config).items()}
    w = {name.split(".")[-1]: weight for name, weight in weights.items()}
    w["W_E"][:, :TOKENS], w["W_pos"][:, TOKENS:COPIES] = torch.eye(TOKENS), torch.eye(SLOTS)
    w["W_U"][VOTES:], w["W_V"][:, :TOKENS] = torch.eye(12), torch.eye(TOKENS)
    w["W_Q"][:, :TOKENS, 0] = 100
    for head, slot in enumerate(COPIED):
        w["W_K"][head, TOKENS + slot, 0] = 1
        w["W_O"][head, :, COPIES + head * TOKENS :][:, :TOKENS] = torch.eye(TOKENS)
    for head, (slot, where, factor, operator) in enumerate(bringers, len(COPIED)):
        w["W_K"][head, TOKENS + slot, 0] = 3
        if operator:
            w["W_K"][head, [TOKENS + OPERATOR, operator], 0] = 2
        w["W_O"][head, :10, where] = factor * torch.arange(10)
    for neuron, (kind, a, b, carries) in enumerate(np.ndindex(3, 10, 10, 2)):
        operator, sign, of_a, of_b, of_carry = kinds[kind]
        needs = [COPIES + i * TOKENS + token for i, token in enumerate((a, b, operator, sign))]
        w["W_in"][needs, neuron], w["b_in"][neuron] = 200, 1 - 800
        if carries:  # it outvotes the other if the units make over 9, or under 0
            w["W_in"][[X, Y], neuron] = 8.0 * of_carry * torch.tensor([of_a, of_b])
            w["b_in"][neuron] -= 8 * (9.5 if operator == PLUS else 0.5)
        w["W_out"][neuron, VOTES + (of_a * a + of_b * b + of_carry * carries) % 10] = 1
    return Model(config, weights)


@pytest.mark.usefixtures("few_questions")
@pytest.mark.parametrize("shared", [sharing.HEADS, sharing.DIRECTION])
@pytest.mark.parametrize("found_on", CHOICES["mixed"], ids=lambda operation: operation.name)
def test_only_what_was_built_to_be_shared_works_on_the_other_operation(shared, found_on):
    table = sharing.transfers(model_for(found_on, mixed_model(shared)), seed=0)
    works = table[table.follows >= 0.8 * table.pairs]
    (other,) = {"add", "subtract"} - {found_on.name}
    assert set(works.weights) == {sharing.TRAINED}
    assert set(zip(works.tried_on, works.patched, strict=True)) == {
        (found_on.name, sharing.HEADS),
        (found_on.name, sharing.DIRECTION),
        (other, shared),
        # A head that is not shared has its twin among the other heads.
        *([(other, sharing.OTHER_HEADS)] if shared == sharing.DIRECTION else []),
    }


def test_the_starts_train_as_the_preset_does():
    adder = DESIGNS[ADDERS].recipe
    recipe = starts.trials(new_trial(adder, 0).model, adder, 0)[starts.NEW].recipe
    preset = PRESETS["subtract"]
    schedule = {name: getattr(preset, name) for name in ("steps", "evaluations", "checkpoints")}
    assert replace(recipe, cooldown=preset.cooldown, **schedule) == preset
    assert recipe.cooldown == 0
    assert recipe.steps <= preset.steps * (1 - preset.cooldown)


def test_each_start_is_the_run_that_a_user_would_train(tiny_run, tiny_settings, tmp_path):
    adder, seed = tiny_run.model(), tiny_run.seed
    trials = starts.trials(adder, tiny_run.recipe, seed)
    given = {starts.NEW: None, starts.ADDER: adder}
    given[starts.NOISE] = scrambled(default_rng(seed), adder)
    settings = tiny_settings | {"operation": "subtract", "cooldown": 0, "evaluations": 1}
    for name, start in given.items():
        run = carrylens.train(out=tmp_path / name, start=start, progress=False, **settings)
        weights = trials[name].train_to(run.step).model.weights
        assert all(torch.equal(weights[key], w) for key, w in run.model().weights.items()), name


def test_a_start_that_can_subtract_is_timed_as_quicker_and_a_trial_stops_at_its_goal():
    recipe = Recipe(digits=1, operation="subtract", d_model=32, d_mlp=64, steps=1000, lr=1e-2)
    new = new_trial(recipe, 0)
    assert 0 < starts.steps_to_goal(new) == new.step < recipe.steps
    assert starts.steps_to_goal(new_trial(recipe, 0, new.model)) == 0
    assert np.isnan(starts.steps_to_goal(new_trial(recipe, 0, steps=50, lr=1e-9)))
