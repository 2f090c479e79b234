import pytest
import torch

import carrylens
from carrylens.experiments.order.trials.looks import outside
from carrylens.runs.recipe import make_recipe
from carrylens.support.errors import InputError
from carrylens.training.data import initial_model


def start(seed=0, **settings):
    return initial_model(make_recipe(settings), seed)


def test_only_the_first_layers_queries_and_keys_change():
    plain, aimed = start(layers=2).weights, start(layers=2, head_start=3).weights
    changed = {name for name in plain if not torch.equal(plain[name], aimed[name])}
    assert changed == {"blocks.0.attn.W_Q", "blocks.0.attn.W_K"}


@pytest.mark.parametrize(
    "shape", [{}, {"layer_norm": True}, {"layout": "reversed"}, {"d_model": 128, "init_scale": 0.5}]
)
@pytest.mark.parametrize("place", [0, 3])
def test_that_place_alone_looks_at_its_column(shape, place):
    attention = outside(start(head_start=place, **shape)).attention
    assert attention[place] > 0.6
    assert attention.drop(place).max() < 0.25


def test_in_an_order_each_place_looks_less_than_the_one_before():
    lean = outside(start(head_start=[2, 0, 3])).lean
    assert lean[2] > lean[0] > lean[3] > lean[1]


@pytest.mark.parametrize(
    ("given", "held"),
    [(3, 3), ("3", 3), ([3], 3), (0, 0), ("3,0", (3, 0)), ("none", None), ([], None), (None, None)],
)
def test_spellings_of_one_head_start_make_one_recipe(given, held):
    assert make_recipe({"head_start": given}).head_start == held


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"head_start": 5}, "column of their own are 0 to 4"),
        ({"head_start": -1}, "head_start cannot hold -1"),
        ({"head_start": 1.5}, "head_start cannot hold 1.5"),
        ({"head_start": True}, "True and False"),
        ({"head_start": {1, 2}}, "a set has no order"),
        ({"head_start": [1, 1]}, "place 1 twice"),
        ({"head_start": 1, "positions": "rotary"}, "needs learned positions"),
        ({"head_start": [0, 1, 2], "heads": 32}, "d_head"),
    ],
)
def test_an_impossible_head_start_is_refused(settings, cause):
    with pytest.raises(InputError, match=cause):
        make_recipe(settings)


@pytest.mark.parametrize("head_start", [0, (1, 0)])
def test_a_run_keeps_it_and_a_fork_cannot_change_it(head_start, tiny_settings, tmp_path):
    run = carrylens.train(out=tmp_path / "a", head_start=head_start, **tiny_settings)
    assert carrylens.load_run(run.path).recipe.head_start == head_start
    assert outside(run.model(0)).lean.idxmax() == run.recipe.head_starts[0]
    with pytest.raises(InputError, match="head_start is about new weights"):
        carrylens.train(out=tmp_path / "b", start=run, start_step=10, head_start=1)
