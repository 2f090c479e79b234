import pytest

from carrylens.curves.readers.reading import read_curves


@pytest.fixture
def points():
    """Each curve's steps and values, by name."""

    def points(source):
        return {c.name: (c.steps.tolist(), c.values.tolist()) for c in read_curves(source)}

    return points
