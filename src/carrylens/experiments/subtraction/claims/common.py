"""What the claims on subtraction share: their section and their needs."""

from carrylens.evidence.finding import Needs
from carrylens.evidence.measurement import Measurement
from carrylens.evidence.results import Group

SECTION = "subtraction"


def reading(table: Measurement, finished_model: bool) -> Needs:
    """A claim about a `finished_model` needs one that gets its answers right."""
    return Needs((table,), _one_seed, a_model_that_adds=finished_model, plain_addition=False)


def _one_seed(group: Group) -> str | None:
    return "It is about seeds, and needs at least 2." if len(group.runs) == 1 else None
