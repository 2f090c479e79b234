"""The results that open the page: each claim's own sentence, with its rival and its limit."""

from collections.abc import Iterator, Sequence

from carrylens.evidence.finding import Finding
from carrylens.evidence.results import Group
from carrylens.experiments.lengths import claims
from carrylens.reporting.headings import Headings, Statement, judged, of_verdict

# What to say after each verdict, and the limit of the result.
_HEADLINES = (
    (
        Headings(
            claims.WINDOW_REACHES,
            "With a window, a model trained on 10 digits adds 200.",
            "A window is not enough for 200 digits.",
            "a window is enough for 200 digits",
        ),
        "But a window builds in where to look, and others have used one.",
    ),
    (
        Headings(
            claims.THEFT,
            "Without a window, far columns steal attention.",
            "Theft of attention is not why a model without a window fails.",
            "far columns steal attention",
        ),
        "Only one layer with coupled positions was tested.",
    ),
    (
        Headings(
            claims.THEFT_ALONE,
            "Attention that is only spread thinner does no harm.",
            "In longer sums, thinning is enough to break it too.",
            "theft is the only cause",
        ),
        "Levelling ends theft, and leaves thinning.",
    ),
    (
        Headings(
            claims.FORETOLD,
            "The weights foretell the length at which a model fails.",
            "The table of scores does not foretell the length at which a model fails.",
            "the weights foretell the length at which a model fails",
        ),
        "Each has one fitted number, and the forecast's may not suit another recipe.",
    ),
    (
        Headings(
            claims.PENALTY_REACHES,
            "With a penalty on far attention, the typical seed needs no window.",
            "A penalty on far attention is not enough for 140 digits.",
            "a penalty on far attention is enough for 140 digits",
        ),
        "Coupled positions still tell it which digits share a column.",
    ),
    (
        Headings(
            claims.TOGETHER,
            "The digits no longer have separate phase changes.",
            "The digits do not share one phase change.",
            "the digits share one phase change",
        ),
        "The control differs in its positions, its layout and more, so this names no cause.",
    ),
)


def headlines(groups: Sequence[Group], findings: Sequence[Finding]) -> Iterator[Statement]:
    for told, limit in _HEADLINES:
        for group in groups:
            own = judged(told.claim, group, findings) if group.name == told.claim.recipe else None
            if own and (said := of_verdict(told, group, findings, text=f"{own.sentence} {limit}")):
                yield said
