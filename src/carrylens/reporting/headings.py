"""From a claim's verdict to a heading and its text.

A heading says how models behave only if the verdict allows it. Otherwise it says what was measured.
"""

from collections.abc import Sequence
from dataclasses import dataclass

from carrylens.evidence.finding import Claim, Finding, RecipeFinding, fragility
from carrylens.evidence.parts import INCONCLUSIVE, REFUTED, SUPPORTED, Part, shown
from carrylens.evidence.results import Group


@dataclass(frozen=True)
class Statement:
    heading: str
    text: str
    link: str = ""  # the id of the section or card that has the evidence


@dataclass(frozen=True)
class Headings:
    """What to say of a claim after each verdict."""

    claim: Claim
    supported: str
    refuted: str
    question: str  # it follows "It is undecided whether"


def finding_of(claim: Claim, findings: Sequence[Finding]) -> Finding | None:
    return next((finding for finding in findings if finding.id == claim.id), None)


def by_recipe(claim: Claim, findings: Sequence[Finding]) -> tuple[RecipeFinding, ...]:
    finding = finding_of(claim, findings)
    return finding.recipes if finding else ()


def judged(claim: Claim, group: Group, findings: Sequence[Finding]) -> RecipeFinding | None:
    return next((own for own in by_recipe(claim, findings) if own.recipe == group.name), None)


def of_its_seeds(part: Part) -> str:
    return f"{sum(part.seeds.values()):.0f} of {part.count} seeds"


def control_of(part: Part) -> str:
    """As its card gives it."""
    return "unknown" if part.control is None else shown(part.control, part.unit)


def of_verdict(
    told: Headings,
    group: Group,
    findings: Sequence[Finding],
    measured: str = "",
    text: str = "",
    link: str = "",
) -> Statement | None:
    """With the claim's own sentence, unless given a `text`, and with any reason for doubt.

    What was `measured` is the heading if the claim is undecided, and else opens the text.
    """
    own = judged(told.claim, group, findings)
    if own is None:
        return None
    verdict = _verdict(told.claim, own, findings)
    if verdict != INCONCLUSIVE:
        heading = told.supported if verdict == SUPPORTED else told.refuted
        sentences = [measured, text or own.sentence]
    elif measured:
        heading, sentences = measured, [text, _undecided(told.question, own)]
    else:
        heading, sentences = f"It is undecided whether {told.question}.", [text or own.sentence]
    sentences += _doubts(told.claim, own, findings)
    return Statement(heading, _joined(sentences), link or told.claim.id)


def verdict_in_words(claim: Claim, says: str, group: Group, findings: Sequence[Finding]) -> str:
    """To end a text whose heading is a measurement. `says` follows "that" or "whether"."""
    own = judged(claim, group, findings)
    assert own is not None
    verdict = _verdict(claim, own, findings)
    is_open = verdict == INCONCLUSIVE
    first = _undecided(says, own) if is_open else f"The claim that {says} is {verdict}."
    return _joined([first, *_doubts(claim, own, findings)])


def _verdict(claim: Claim, own: RecipeFinding, findings: Sequence[Finding]) -> str:
    """It is settled only if this recipe's verdict is also the one on the claim's card."""
    finding = finding_of(claim, findings)
    return own.verdict if finding and finding.verdict == own.verdict else INCONCLUSIVE


def _undecided(question: str, own: RecipeFinding) -> str:
    """With the count of seeds, if that is what leaves it open."""
    deciding = [part for part in own.parts if part.decides]
    not_passed = [part for part in deciding if part.verdict != SUPPORTED]
    if own.runs == 1 or {part.verdict for part in not_passed} != {INCONCLUSIVE}:
        return f"It is undecided whether {question}."
    weakest = min(not_passed, key=lambda part: part.count_for)
    it = "its weakest part" if len(deciding) > 1 else "it"
    return (
        f"It is undecided whether {question}: {weakest.count_for} of {weakest.count} seeds count "
        f"for {it} and {weakest.count_against} against, too few for a verdict."
    )


def _doubts(claim: Claim, own: RecipeFinding, findings: Sequence[Finding]) -> list[str]:
    sentences, recipes = [fragility(own.verdict_without)], by_recipe(claim, findings)
    told = _verdict(claim, own, findings)
    for verdict in (SUPPORTED, REFUTED):
        names = [recipe.recipe for recipe in recipes if recipe.verdict == verdict]
        if names and verdict != told:
            sentences.append(f"The claim is {verdict} in {', '.join(names)}.")
    if told != own.verdict and recipes[0].verdict == INCONCLUSIVE:
        sentences.append(f"But {recipes[0].recipe} decides it.")
    return sentences


def _joined(sentences: Sequence[str]) -> str:
    return " ".join(filter(None, sentences))
