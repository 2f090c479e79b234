"""The rule's part of a page: its headline, its section and its terms."""

from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path

from carrylens.evidence import tables
from carrylens.evidence.finding import Finding
from carrylens.evidence.parts import shown
from carrylens.evidence.results import Group
from carrylens.experiments.rule import claims
from carrylens.experiments.rule.figures import rule_figures
from carrylens.instruments.rule.scoring import GOOD, GOOD_FIT, UNTESTED, deciding_score, fit_of
from carrylens.reporting.figure import COMPUTING
from carrylens.reporting.glossary import read_terms
from carrylens.reporting.headings import (
    Headings,
    Statement,
    control_of,
    judged,
    of_verdict,
    verdict_in_words,
)
from carrylens.reporting.outline import Page, Section
from carrylens.reporting.seeds import in_the_median

_VOTES = Headings(
    claims.PREDICTS_MISTAKES,
    "The model errs as if the lower columns voted on each carry.",
    "A vote of the lower columns on each carry does not explain the mistakes well enough.",
    "the model errs as if the lower columns voted on each carry",
)


def headlines(groups: Sequence[Group], findings: Sequence[Finding]) -> Iterator[Statement]:
    group = groups[0]
    own = judged(claims.PREDICTS_MISTAKES, group, findings)
    if own is None:
        return
    recall, precision = own.parts
    heading = (
        f"A fitted rule predicts {recall} of its wrong digits, and the paper's algorithm "
        f"{control_of(recall)}{in_the_median(group)}."
    )
    fitted = [run for run in group.runs if run.has(tables.RULE_PARAMETERS)]
    numbers = f"{len(fitted[0][tables.RULE_PARAMETERS]):,}" if fitted else "many"
    sentences = [
        f"In our rule, the lower columns vote on each carry, and {precision} of the mistakes that "
        f"it predicts do happen. But it has {numbers} numbers that are fitted to each model, and "
        "the algorithm has none: it is only cut off at the best depth."
    ]
    if recall.unknown:
        sentences.append(f"{shown(recall.unknown, 'share')} of seeds err too seldom to be scored.")
    claim = f"its recall and precision both reach {claims.PREDICTS.threshold:.0%}"
    sentences.append(verdict_in_words(claims.PREDICTS_MISTAKES, claim, group, findings))
    yield Statement(heading, " ".join(sentences), claims.PREDICTS_MISTAKES.id)


def _statements(groups: Sequence[Group], findings: Sequence[Finding]) -> Iterator[Statement]:
    main = groups[0]
    if main.is_labelled:  # the claims are about plain addition, so these rest on no verdict
        for part in main.parts_with(tables.RULE_SCORES):
            if part.adding and part.has(tables.RULE_SCORES):
                yield _fit_with_signs(part)
    elif statement := of_verdict(_VOTES, main, findings):
        yield statement


def _fit_with_signs(part: Group) -> Statement:
    scores = [run[tables.RULE_SCORES] for run in part.runs]
    fits, nouns = Counter(map(fit_of, scores)), f"{part.operation.noun}s"
    text = f"In our rule, the lower columns vote on each {part.operation.carry}."
    if fits[UNTESTED] == len(scores):
        return Statement(f"It gets too few {nouns} wrong to test a rule on.", text)
    if len(part.runs) > 1:
        heading = f"Our rule fits the mistakes on {nouns} in {fits[GOOD]} of {len(scores)} seeds."
        if fits[UNTESTED]:
            text += f" In {fits[UNTESTED]}, there are too few mistakes to test it on."
    else:
        heading = f"Our rule {'fits' if fits[GOOD] else 'does not fit'} its mistakes on {nouns}."
        score = deciding_score(scores[0])
        assert score is not None  # or the fit would be untested
        recall, precision = (shown(score[name], "share") for name in ("recall", "precision"))
        text += f" On {score['questions']} questions, its recall is {recall} and its precision "
        text += f"{precision}."
    bar = f"To fit, recall and precision must both reach {GOOD_FIT:.0%}."
    return Statement(heading, f"{text} {bar}")


PAGE = Page(
    "What the model computes",
    "We fit a rule to each model's answers: a digit is its column's sum, plus 1 if the lower "
    "columns vote for a carry. This page tests whether the rule is wrong where the model is wrong, "
    "and whether its votes can be found in the weights.",
    headlines,
    sections=(Section(COMPUTING, "The rule, and our claims on it", claims.CLAIMS, _statements),),
    figures=rule_figures,
    terms=read_terms(Path(__file__).with_name("terms.toml")),
)
