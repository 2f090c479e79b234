import numpy as np
import pytest

from carrylens.arithmetic.questions import Questions


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture(scope="session")
def every_question():
    def build(digits):
        grid = np.indices([10] * 2 * digits, np.int8).reshape(2, digits, -1)
        return Questions(grid[0].T, grid[1].T)

    return build
