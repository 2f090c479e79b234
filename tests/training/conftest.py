import pytest

from carrylens.runs.recipe import make_recipe


@pytest.fixture(scope="session")
def tiny():
    """A recipe that trains in a moment, with any setting overridden."""
    shape = {"digits": 2, "d_model": 8, "heads": 2, "d_mlp": 16}
    schedule = {"steps": 40, "batch_size": 16, "cooldown": 0.7, "evaluations": 3, "checkpoints": 4}
    return lambda **settings: make_recipe(shape | schedule | settings)
