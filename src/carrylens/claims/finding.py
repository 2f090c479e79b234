"""A claim of the paper, and the finding that a study makes of it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from carrylens.analysis.results import Group
from carrylens.claims.parts import INCONCLUSIVE, NOT_TESTED, REFUTED, SUPPORTED, Part


@dataclass(frozen=True)
class Evidence:
    """What one recipe's runs show about a claim."""

    sentence: str
    parts: tuple[Part, ...]
    any_part: bool = False  # whether one part that holds is enough


@dataclass(frozen=True)
class Needs:
    """The runs that a claim is about."""

    presets: tuple[str, ...]  # what a full study trains for it
    tables: tuple[str, ...]
    lacks: Callable[[Group], str | None] = lambda group: None  # why a group cannot test it


@dataclass(frozen=True)
class Claim:
    id: str
    section: str
    statement: str
    rule: str
    needs: Needs
    # Takes the group to judge, and all the study's groups for comparison. Text says why not.
    judge: Callable[[Group, Sequence[Group]], Evidence | str]


@dataclass(frozen=True)
class RecipeFinding:
    recipe: str
    runs: int
    verdict: str
    sentence: str
    parts: tuple[Part, ...]


@dataclass(frozen=True)
class Finding:
    """A verdict on one claim, with the rule that gave it and each recipe's evidence."""

    id: str
    verdict: str
    section: str
    claim: str
    sentence: str
    rule: str
    recipes: tuple[RecipeFinding, ...]


def find(claim: Claim, groups: Sequence[Group]) -> Finding:
    judged, reasons = [], []
    for group in groups:
        missing = "" if group.has(*claim.needs.tables) else "Its measurements are not stored."
        evidence = claim.needs.lacks(group) or missing or claim.judge(group, groups)
        if isinstance(evidence, str):
            reasons.append(evidence)
        else:
            verdict = _verdict(evidence)
            judged.append(
                RecipeFinding(
                    group.name, len(group.runs), verdict, evidence.sentence, evidence.parts
                )
            )
    verdict, sentence = (
        _overall(judged) if judged else (NOT_TESTED, " ".join(dict.fromkeys(reasons)))
    )
    return Finding(
        claim.id, verdict, claim.section, claim.statement, sentence, claim.rule, tuple(judged)
    )


def _verdict(evidence: Evidence) -> str:
    verdicts = {part.verdict for part in evidence.parts if part.decides}
    decisive, other = (SUPPORTED, REFUTED) if evidence.any_part else (REFUTED, SUPPORTED)
    return decisive if decisive in verdicts else other if verdicts == {other} else INCONCLUSIVE


def _overall(judged: Sequence[RecipeFinding]) -> tuple[str, str]:
    """A verdict belongs to a recipe, so it stands for the study only if no recipe opposes it."""
    decided = {finding.verdict for finding in judged} - {INCONCLUSIVE}
    verdict = next(iter(decided)) if len(decided) == 1 else INCONCLUSIVE
    leading = next((finding for finding in judged if finding.verdict == verdict), judged[0])
    if len(judged) == 1:
        alone = leading.runs == 1 and any(part.seeds for part in leading.parts)
        return verdict, leading.sentence + " This speaks of this one model alone." * alone
    each = "; ".join(f"{finding.recipe}: {finding.verdict}" for finding in judged)
    if len(decided) > 1:
        return verdict, f"The recipes disagree ({each})."
    return verdict, f"In {leading.recipe}: {leading.sentence} By recipe, {each}."
