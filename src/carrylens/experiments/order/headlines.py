"""The results that open the order page. Each has what was measured, its best rival and its limit.

Every figure is a part or a control of a card, so the two cannot differ.
"""

from collections.abc import Sequence

from carrylens.evidence.finding import Claim, Finding
from carrylens.evidence.parts import REFUTED
from carrylens.evidence.results import Group
from carrylens.experiments.order.claims import causes, chance, rivalry, steering
from carrylens.experiments.order.trials.rivals import LATE
from carrylens.reporting.headings import (
    Statement,
    by_recipe,
    control_of,
    judged,
    of_its_seeds,
    verdict_in_words,
)


def order_headlines(groups: Sequence[Group], findings: Sequence[Finding]) -> list[Statement]:
    found = (tell(groups, findings) for tell in (_hints, _lone_winner, _foresight, _head_start))
    return [statement for statement in found if statement]


def _hints(groups: Sequence[Group], findings: Sequence[Finding]) -> Statement | None:
    claim = causes.TOP_IS_INFORMED
    if not (own := judged(claim, groups[0], findings)):
        return None
    _, _, neither, *_ = own.parts
    heading = (
        f"Without its two hints, the top place takes over {causes.MUCH_LATER} times as long in "
        f"{of_its_seeds(neither)}."
    )
    sentences = [
        "The hints are the leading digit's loss, and seeing that digit. With only the loss "
        f"taken away, it is that slow in {control_of(neither)}."
    ]
    if unhinted := judged(causes.NO_HINT_NO_LEAD, groups[0], findings):
        _, first = unhinted.parts
        sentences.append(f"With no hint, it still precedes the low ones in {of_its_seeds(first)}.")
    return _told(heading, sentences, claim, "the hints make it early", groups[0], findings)


def _lone_winner(groups: Sequence[Group], findings: Sequence[Finding]) -> Statement | None:
    claim = rivalry.ONE_EARLY
    if not (own := judged(claim, groups[0], findings)):
        return None
    (gap,) = own.parts
    heading = f"One low digit comes long before the others in {of_its_seeds(gap)}."
    sentences = [
        f"The second then takes over {LATE} times as many steps. The third is that far behind the "
        f"second in {control_of(gap)}."
    ]
    normed = {group.name for group in groups[1:] if group.recipe and group.recipe.layer_norm}
    others = [other for other in by_recipe(claim, findings) if other.recipe in normed]
    if others:
        shares = " and ".join(f"{of_its_seeds(o.parts[0])} of {o.recipe}" for o in others)
        vanishes = all(other.verdict == REFUTED for other in others)
        there = "the lone winner vanishes: there is one" if vanishes else "there is a lone winner"
        sentences.append(f"With LayerNorm, which most transformers have, {there} in {shares}.")
    else:
        sentences.append("It was not tested with LayerNorm, which most transformers have.")
    return _told(heading, sentences, claim, "most seeds have a lone winner", groups[0], findings)


def _foresight(groups: Sequence[Group], findings: Sequence[Finding]) -> Statement | None:
    claim = chance.WINNER_FORESEEN
    if not (own := judged(claim, groups[0], findings)):
        return None
    last, start, loss = own.parts
    heading = (
        f"Attention names the winner in {of_its_seeds(last)}, and picking the lowest loss in "
        f"{sum(loss.seeds.values()):.0f}."
    )
    sentences = [
        "Both look at the last moment before any low digit's loss moves. Always guessing the "
        f"commonest winner gets {control_of(last)}, and attention at step 0 gets {start}."
    ]
    says = f"attention is right in {last.bar} of seeds"
    return _told(heading, sentences, claim, says, groups[0], findings)


def _head_start(groups: Sequence[Group], findings: Sequence[Finding]) -> Statement | None:
    claim = steering.SETS_WINNER
    if not (own := judged(claim, groups[0], findings)):
        return None
    worst = min(own.parts, key=lambda part: part.effect)
    luckiest = max(own.parts, key=lambda part: part.control or 0)
    heading = f"Even the low place that does worst with a head start wins in {of_its_seeds(worst)}."
    sentences = [f"With none, the commonest winner wins in {control_of(luckiest)}."]
    if whole := judged(steering.SETS_ORDER, groups[0], findings):
        sentences.append(f"A whole order comes out as asked in {whole.parts[0]}.")
    says = f"each place then wins in {worst.bar} of seeds"
    return _told(heading, sentences, claim, says, groups[0], findings)


def _told(
    heading: str,
    sentences: Sequence[str],
    claim: Claim,
    says: str,
    group: Group,
    findings: Sequence[Finding],
) -> Statement:
    verdict = verdict_in_words(claim, says, group, findings)
    return Statement(heading, " ".join([*sentences, verdict]), claim.id)
