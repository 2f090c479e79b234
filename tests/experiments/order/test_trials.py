"""The order study's instruments, each against something known by another route."""

from collections import Counter
from itertools import product
from math import log

import numpy as np
import pytest
import torch

import carrylens
from carrylens.experiments.order.trials import looks, rivals, steering
from carrylens.experiments.order.trials.information import information
from carrylens.model.handbuilt import build_adder
from carrylens.model.layout import Layout
from carrylens.runs.recipe import make_recipe
from carrylens.training import drops as rule
from carrylens.training.data import initial_model
from carrylens.training.presets import PRESETS
from carrylens.training.trial import all_dropped, low_dropped, new_trial

QUICK = PRESETS["quick"]


def same_weights(one, other):
    return all(torch.equal(one.weights[name], other.weights[name]) for name in one.weights)


@pytest.mark.parametrize(
    "change", [{"data_seed": 7}, {"place_weights": (0, 1, 1)}, {"frozen": ("pos_embed.W_pos",)}]
)
def test_a_trial_and_its_fork_are_the_public_run_and_fork(change, tiny_settings, tmp_path):
    run = carrylens.train(out=tmp_path / "run", seed=3, **tiny_settings)
    fork = carrylens.train(out=tmp_path / "fork", start=run, start_step=10, **change)
    parent = new_trial(run.recipe, 3).train_to(10)
    forked = parent.fork(**change).train_to(30)
    assert same_weights(forked.model, fork.model())
    assert same_weights(parent.train_to(1000).model, run.model())  # the fork left it alone
    assert not same_weights(forked.model, run.model())
    np.testing.assert_allclose(forked.losses, fork.losses().drop(columns="step"), rtol=1e-6)


def test_a_graft_takes_the_named_weights_alone(tiny_run):
    trial, donor = new_trial(tiny_run.recipe, 5), tiny_run.model()
    grafted = trial.graft(donor, ["embed.W_E"]).model.weights
    for name, weight in grafted.items():
        assert torch.equal(weight, (donor if name == "embed.W_E" else trial.model).weights[name])
    assert same_weights(trial.model, initial_model(tiny_run.recipe, 5))


def test_planted_drops_are_found_and_a_noisy_plateau_has_none():
    rng, steps = np.random.default_rng(0), np.arange(600)[:, None]
    losses = np.where(steps < [400, 200, 9999, 90, 50], [2.31] * 4 + [0.69], [1.5] * 4 + [0])
    drops = rule.drop_steps(losses + rng.normal(0, 0.05, losses.shape))
    np.testing.assert_allclose(drops, [400, 200, np.inf, 90, 50], atol=1)
    assert (rule.winner(drops), rule.nth_low(drops, 3)) == (1, np.inf)
    assert rule.winner(np.array([7.0, 7, 9, 1, 1])) is None
    assert rule.winner(rule.drop_steps(losses[:5])) is None


def counted_information(layout, place):
    """Over every question, with Python's integers."""
    digits, column = layout.digits, min(place, layout.digits - 1)
    cases = [
        (
            a // 10**column % 10,
            (a + b) // 10**place % 10,
            tuple((a + b) // 10**seen % 10 for seen in layout.visible_places(place)),
        )
        for a, b in product(range(10**digits), repeat=2)
    ]

    def entropy(*kept):
        counts = Counter(tuple(case[i] for i in kept) for case in cases).values()
        return -sum(n / len(cases) * log(n / len(cases)) for n in counts)

    return entropy(0, 2) + entropy(1, 2) - entropy(0, 1, 2) - entropy(2)


@pytest.mark.parametrize("settings", [{}, {"layout": "reversed-answer"}, {"hidden_places": [1]}])
def test_information_is_what_counting_gives(settings):
    layout = make_recipe({"digits": 2, **settings}).model_config().layout
    for place in range(3):
        assert information(layout, place) == pytest.approx(
            counted_information(layout, place), abs=1e-9
        )


def test_information_matches_the_reference_figures():
    layout = Layout.parse("standard", 5)
    found = [information(layout, place) for place in (5, 4, 3)]
    assert found == pytest.approx([0.189, 0.245, 0.0038], rel=0.02)


def test_a_look_sees_the_hand_built_adder_add_and_an_untrained_model_not():
    adder, untrained = build_adder(digits=3).model, initial_model(QUICK, 0)
    assert (looks.outside(adder).loss < 0.1).all()
    assert (looks.outside(adder).lean > 1).all()
    assert looks.outside(untrained).lean.between(0.95, 1.05).all()
    assert (looks.inside(untrained).tuned[:4] < 0.1).all()


def test_variance_is_explained_by_what_sets_it_and_by_nothing_else():
    kinds, others = torch.from_numpy(np.random.default_rng(0).integers(19, size=(2, 2000)))
    assert looks._explained(torch.stack([kinds.sin(), kinds * 1.0], 1), kinds) > 0.999
    assert looks._explained(others[:, None] * 1.0, kinds) < 0.02
    assert looks._explained((kinds + others)[:, None] * 1.0, kinds) == pytest.approx(0.5, abs=0.05)


def test_alike_position_vectors_give_alike_queries():
    model = initial_model(QUICK, 0)
    assert looks.inside(model).like_low.abs().max() < 0.6
    vectors, at = model.weights["pos_embed.W_pos"], list(model.config.layout.positions)
    vectors[at[:4]], vectors[at[4]] = 5 * vectors[0], -5 * vectors[0]
    seen = looks.inside(model)
    assert (seen.like_low[:4] > 0.95).all()
    assert (seen.like_top[:4] < -0.95).all()


def test_no_early_look_is_taken_once_a_loss_has_moved():
    recipe = make_recipe({"head_start": 2})
    seen = looks.before_any_move(recipe, 0)
    assert seen.loss.min() >= looks.MOVED
    then = new_trial(recipe, 0).train_to(seen.step.max() + 10).model
    assert looks.outside(then).loss[:4].min() < looks.MOVED


def test_with_no_own_copies_training_is_as_usual():
    start = new_trial(make_recipe({"digits": 3, "steps": 30}), 0).train_to(15)
    usual = start.fork().train_to(30).losses
    together, apart = (
        rivals.with_own_copies(start, names).fork().train_to(30).losses
        for names in ([], ["unembed.W_U"])
    )
    np.testing.assert_allclose(together, usual, atol=1e-4)
    np.testing.assert_allclose(apart[:16], usual[:16], atol=1e-4)  # the copies start out equal
    assert np.abs(apart - usual).max() > 1e-3


def test_a_moved_carry_changes_the_two_leftmost_digits_alone():
    tokens, digits = next(rivals.batches_with_carry_from(QUICK, 0, 1))
    for row, said in zip(tokens.tolist(), digits.tolist(), strict=True):
        a, b = (int("".join(map(str, part))) for part in (row[:5], row[6:11]))
        carry = a // 10 % 10 + b // 10 % 10 >= 10
        wanted = (a // 10**4 + b // 10**4 + carry) * 10**4 + (a + b) % 10**4
        assert int("".join(map(str, said[::-1]))) == wanted
        assert row[12:] == said[:0:-1]


def test_the_main_effects_show_in_one_seed():
    """Each is several times larger than the spread between seeds or processors."""
    ordinary = new_trial(QUICK, 0).train_until(low_dropped(2)).drops
    assert rule.winner(ordinary) != 3
    assert rule.nth_low(ordinary, 2) > 1.3 * rule.nth_low(ordinary, 1) > 2 * rule.top(ordinary)
    ordered = new_trial(QUICK, 0, head_start=(3, 0, 2, 1)).train_until(all_dropped).drops
    assert rule.low(ordered).argsort().tolist() == [3, 0, 2, 1]
    aimed = new_trial(QUICK, 0, steering.with_every_head_aimed(initial_model(QUICK, 0)))
    assert aimed.train_until(all_dropped).drops.max() < rule.nth_low(ordinary, 1)
