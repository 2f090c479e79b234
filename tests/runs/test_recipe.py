import numpy as np
import pytest

from carrylens.runs.recipe import Recipe, make_recipe
from carrylens.support.errors import InputError


def test_text_and_numpy_numbers_are_converted():
    recipe = make_recipe({"lr": "3e-4", "layer_norm": "true", "steps": np.int64(12)})
    assert recipe == Recipe(lr=3e-4, layer_norm=True, steps=12)
    assert type(recipe.steps) is int


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"steps": 0}, "steps cannot be 0: it must be greater than 0"),
        ({"steps": -5}, "steps cannot be -5"),
        ({"steps": 2.5}, "steps cannot be 2.5"),
        ({"heads": 0}, "heads cannot be 0"),
        ({"lr": "fast"}, "lr cannot be 'fast'"),
        ({"lr": float("nan")}, "lr cannot be nan"),
        ({"weight_decay": float("inf")}, "weight_decay cannot be inf"),
        ({"cooldown": float("nan")}, "cooldown cannot be nan"),
        ({"beta2": 1}, "beta2 cannot be 1"),
        ({"unembed_std": -1}, "unembed_std cannot be -1"),
        ({"sum9_batches": 20}, "sum9_batches cannot be 20"),
        ({"heads": 3}, "3 heads do not divide a d_model of 64"),
        ({"digits": 257}, "from 1 to 256, not 257"),
        ({"outputs": 9}, "outputs of at least 10"),
        ({"activation": "swish"}, "unknown activation 'swish'"),
        ({"layout": "a0 10 b0 11 c1 c0"}, "the layout has 1 digits, but digits is 5"),
        ({"d_model": 100_000}, "the limit is"),
        ({"curriculum": "easy:5"}, "the mixes are"),
        ({"train_size": 700, "curriculum": "no-carry:5"}, "cannot have a curriculum"),
        ({"step": 5}, "did you mean steps"),
        ({"zzz": 5}, "unknown setting 'zzz'; choose from"),
    ],
)
def test_a_bad_setting_is_refused_with_its_cause(settings, cause):
    with pytest.raises(InputError, match=cause):
        make_recipe(settings)
