import pytest

from carrylens.claims import CLAIMS, RULE_CLAIMS
from carrylens.claims.finding import find
from carrylens.claims.verdicts import judged
from carrylens.measurements.results import Group
from carrylens.runs.recipe import Recipe

BY_ID = {claim.id: claim for claim in (*CLAIMS, *RULE_CLAIMS)}


@pytest.fixture(scope="session")
def finding_of():
    """The finding on the claim with an id, from some groups."""
    return lambda id, *groups: find(BY_ID[id], groups)


@pytest.fixture(scope="session")
def tables_read_by():
    """The names of the tables that the claims with these ids can see."""
    return lambda *ids: {"accuracy", *(t.name for id in ids for t in BY_ID[id].needs.tables)}


@pytest.fixture(scope="session")
def parts_passed():
    """The deciding parts that a group passes when the claim's judge is made to look at it."""

    def passed(id, *groups):
        evidence = BY_ID[id].judge(groups[0], groups)
        parts = () if isinstance(evidence, str) else map(judged, evidence.parts)
        return [part.name for part in parts if part.decides and part.verdict == "supported"]

    return passed


@pytest.fixture(scope="session")
def group_of(results_of):
    """A group from each seed's tables by name, and the settings of its recipe."""

    def group(seeds, name="planted", **settings):
        recipe = Recipe(**settings)
        runs = [results_of(f"{name}-{seed}", tables, seed) for seed, tables in enumerate(seeds)]
        return Group(name, recipe.digits, recipe, tuple(runs))

    return group
