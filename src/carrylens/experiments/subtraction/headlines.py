"""The results that open the page. Each has what was measured, its best rival and its limit.

Every figure is a part or a control of a card, so the two cannot differ.
"""

from collections.abc import Callable, Iterator, Sequence

from carrylens.evidence.finding import Claim, Finding
from carrylens.evidence.parts import Part, shown
from carrylens.evidence.results import Group
from carrylens.experiments.subtraction.claims import order, sharing, start
from carrylens.reporting.headings import (
    Statement,
    control_of,
    judged,
    of_its_seeds,
    verdict_in_words,
)


def _first(parts: Sequence[Part]) -> tuple[str, str]:
    (first,) = parts
    return (
        f"The sign and the top place are learnt first in {of_its_seeds(first)}.",
        "The explanation of a sum's order predicted that. The two lowest places, which need the "
        f"fewest borrows, come first in {control_of(first)}. These models have one layer.",
    )


def _under_top(parts: Sequence[Part]) -> tuple[str, str]:
    (wins,) = parts
    return (
        f"The place under the top is the first low place in {of_its_seeds(wins)}.",
        f"That explanation allows it {wins.bar}. Place {order.USUAL_WINNER}, the commonest winner "
        f"in addition, wins in {control_of(wins)}. No trial here tests why a place wins.",
    )


def _shared(parts: Sequence[Part]) -> tuple[str, str]:
    runs = parts[0].seeds
    both = sum(all(part.bar.is_cleared_by(part.seeds[run]) for part in parts) for run in runs)
    rival = shown(max(part.control or 0 for part in parts), "share")
    return (
        f"A carry and a borrow share their heads and direction in {both} of {len(runs)} seeds.",
        f"There, the digit follows a patch from the other operation in {parts[0].bar} of pairs. "
        f"The other heads, or a random direction, get at most {rival} in the median seed. Only a "
        "carry or a borrow from the column below was tested, and no cascade.",
    )


def _adder(parts: Sequence[Part]) -> tuple[str, str]:
    (quicker,) = parts
    return (
        f"Starting from an adder makes subtraction quicker to learn in {of_its_seeds(quicker)}.",
        f"Noise of the adder's size does so in {control_of(quicker)}. This speaks of one way of "
        "starting, in which the model cannot yet write a sign and all its weights go on training.",
    )


# The claim, its heading and text, and the claim as it follows "that" or "whether".
_HEADLINES: tuple[tuple[Claim, Callable[[Sequence[Part]], tuple[str, str]], str], ...] = (
    (order.SIGN_AND_TOP_FIRST, _first, "they nearly always come first"),
    (order.UNDER_TOP_LOSES, _under_top, "it seldom wins"),
    (sharing.SHARED, _shared, "the typical seed shares both"),
    (start.ADDER_HELPS, _adder, "an adder helps most seeds"),
)


def headlines(groups: Sequence[Group], findings: Sequence[Finding]) -> Iterator[Statement]:
    for claim, tell, says in _HEADLINES:
        for group in groups:
            if own := judged(claim, group, findings):
                heading, text = tell(own.parts)
                verdict = verdict_in_words(claim, says, group, findings)
                yield Statement(heading, f"{text} {verdict}", claim.id)
