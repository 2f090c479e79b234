"""The say that a control has in a verdict."""

from collections.abc import Sequence

from carrylens.evidence.finding import Evidence
from carrylens.evidence.over_seeds import Effect
from carrylens.evidence.parts import REFUTED, SUPPORTED
from carrylens.evidence.verdicts import judged

CONTROL_RULE = "It is supported only if the same test refutes it of every control."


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
