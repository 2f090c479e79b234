import pytest

from carrylens.analysis.results import Group, Results
from carrylens.claims import CLAIMS
from carrylens.claims.finding import find
from carrylens.runs.recipe import Recipe


@pytest.fixture(scope="session")
def finding_of():
    """The finding on the claim with an id, from some groups."""
    claims = {claim.id: claim for claim in CLAIMS}
    return lambda id, *groups: find(claims[id], groups)


@pytest.fixture(scope="session")
def group_of():
    """A group from each seed's tables, and the settings of its recipe."""

    def group(seeds, name="planted", **settings):
        recipe = Recipe(**settings)
        runs = [Results(f"{name}-{i}", i, "complete", tables) for i, tables in enumerate(seeds)]
        return Group(name, recipe.digits, recipe, tuple(runs))

    return group
