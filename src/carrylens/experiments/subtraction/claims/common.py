"""What the claims on subtraction share: their needs, and the say that a control has."""

from collections.abc import Sequence

from carrylens.evidence.finding import Evidence, Needs
from carrylens.evidence.measurement import Measurement
from carrylens.evidence.over_seeds import Effect
from carrylens.evidence.parts import REFUTED, SUPPORTED
from carrylens.evidence.results import Group
from carrylens.evidence.verdicts import judged

SECTION = "subtraction"
CONTROL_RULE = "It is supported only if the same test refutes it of every control."


def reading(table: Measurement, finished_model: bool) -> Needs:
    """A claim about a `finished_model` needs one that gets its answers right."""
    return Needs((table,), _one_seed, a_model_that_adds=finished_model, plain_addition=False)


def _one_seed(group: Group) -> str | None:
    return "It is about seeds, and needs at least 2." if len(group.runs) == 1 else None


def controlled(
    sentence: str, parts: Sequence[tuple[Effect, Effect]], more_controls: Sequence[Effect] = ()
) -> Evidence:
    """Each part comes with its control: the same measurement, where it should fail."""
    effects = tuple(part.against(control.name, control.value) for part, control in parts)
    controls = [*(control for _, control in parts), *more_controls]
    if all(judged(control).verdict == REFUTED for control in controls):
        return Evidence(sentence, effects)
    if all(judged(effect).verdict == SUPPORTED for effect in effects):
        sentence += " A control may clear the bar too, so this cannot support the claim."
    return Evidence(sentence, effects, ruled_out=frozenset([SUPPORTED]))
