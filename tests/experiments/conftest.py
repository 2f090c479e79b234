import pytest

from carrylens.evidence.finding import find
from carrylens.evidence.verdicts import judged
from carrylens.experiments.paper import PAPER

BY_ID = {claim.id: claim for claim in PAPER.all_claims}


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
