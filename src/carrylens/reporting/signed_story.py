"""The plain sentences about a model whose answers have a sign, one operation at a time.

The paper's claims and ours are not tested on such a model. So unlike those of `story.py`, these
rest on no verdict: they say what was measured, and no more.
"""

from collections import Counter
from collections.abc import Iterator, Sequence

import numpy as np
import pandas as pd

from carrylens.claims.finding import Finding
from carrylens.claims.parts import shown
from carrylens.learning.phases import TOO_COARSE, may_hide_changes
from carrylens.measurements import tables
from carrylens.measurements.results import Group
from carrylens.reporting import naming, story
from carrylens.reporting.curve_charts import largest_changes
from carrylens.reporting.figure import LEARNING
from carrylens.reporting.headings import Statement
from carrylens.reporting.learning_sections import HISTORY
from carrylens.reporting.seeds import if_several
from carrylens.rules.scoring import GOOD, GOOD_FIT, UNTESTED, deciding_score, fit_of


def main_results(group: Group, findings: Sequence[Finding]) -> list[Statement]:
    parts = story.parts_with(group, tables.DEPTHS, *HISTORY)
    found: list[Statement | None] = [story.accuracy(part) for part in parts]
    if group.has(*HISTORY):
        found += [_drops(part) for part in parts]
    else:
        found.append(story.no_history(group))
    found += [story.long_carries(part) for part in parts]
    found.append(story.score(findings))
    return [statement for statement in found if statement]


def of_learning(group: Group, findings: Sequence[Finding]) -> Iterator[Statement]:
    if not group.has(*HISTORY):
        yield story.no_history(group)
        return
    for part in story.parts_with(group, *HISTORY):
        if part.adding:
            yield from _causes_of_drops(part)
        else:
            heading = f"It did not learn to {part.operation.name}."
            yield Statement(heading, "The charts show how far it got.")
    yield Statement(
        "The paper's schedule of tasks is not drawn.", "It is a prediction about plain addition."
    )


def of_computing(group: Group, findings: Sequence[Finding]) -> Iterator[Statement]:
    if not group.has(tables.DEPTHS) and not group.unmeasured:
        text = f"The study holds no measurements of what {group.name} computes."
        yield Statement("This is unknown.", text)
        return
    for part in story.parts_with(group, tables.RULE_SCORES):
        if not part.adding:
            yield story.no_algorithm(part)
        elif part.has(tables.RULE_SCORES):
            yield _rule(part)


def _in(part: Group) -> str:
    return f"In {part.operation.noun}s"


def _named(place: int, digits: int) -> str:
    names = {0: "the units digit", digits: "the leftmost digit", digits + 1: "the sign"}
    return names.get(place, f"place {place}")


def _drops(part: Group) -> Statement | None:
    if not part.adding:
        return None
    by_run = [largest_changes(run, part).step.astype(float) for run in part.runs]
    steps = [own.dropna() for own in by_run if own.notna().any()]
    if not steps:
        return Statement(f"{_in(part)}, no sudden drop in the loss was found.", _coarse(part))
    first, last = (f"{s:,.0f}" for s in np.median([(own.min(), own.max()) for own in steps], 0))
    when = f"at step {first}" if first == last else f"between steps {first} and {last}"
    heading = f"{_in(part)}, the places' largest drops in the loss come {when}."
    ((leader, count),) = Counter(own.sort_values().index[0] for own in steps).most_common(1)
    text = f"The first is that of {_named(leader, part.digits)}"
    if len(part.runs) > 1:
        text = f"These steps are medians. {text} in {count} of {len(part.runs)} seeds"
    sentences = [f"{text}."]
    if lacking := sorted({place for own in by_run for place in own.index[own.isna()]}):
        names = ", ".join(_named(place, part.digits) for place in lacking)
        sentences.append(f"None was found for {names}{if_several(part, 'in at least one seed')}.")
    return Statement(heading, " ".join(filter(None, [*sentences, _coarse(part)])), LEARNING)


def _coarse(part: Group) -> str:
    """Only an imported or tracked history can be."""
    if part.recipe:
        return ""
    for run in part.runs:
        curves = naming.varying_curves(run[tables.CURVES], part)
        if may_hide_changes(curves, run[tables.CHANGES], part.operation.top_place(part.digits)):
            return f"Its {TOO_COARSE}."
    return ""


def _causes_of_drops(part: Group) -> Iterator[Statement]:
    changes = pd.concat(largest_changes(run, part) for run in part.runs).dropna(subset="task")
    if len(counts := naming.with_own_tasks(changes, part.operation).task.value_counts()):
        causes = " and ".join(f"{task} for {count}" for task, count in counts.items())
        over = if_several(part, f"in all {len(part.runs)} seeds")
        yield Statement(
            f"{_in(part)}, each drop is put down to the task whose loss falls most.",
            f"Of the places' {counts.sum()} largest drops{over}, that is {causes}.",
        )


def _rule(part: Group) -> Statement:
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
