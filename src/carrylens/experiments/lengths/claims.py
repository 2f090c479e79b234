"""What the tables must show. The bars of the two targets and the forecast were set beforehand."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import combinations

import numpy as np
import pandas as pd

from carrylens.evidence.controls import CONTROL_RULE, controlled
from carrylens.evidence.finding import Claim, Evidence, Needs
from carrylens.evidence.measurement import Measurement
from carrylens.evidence.over_seeds import (
    Effect,
    Outcome,
    share_of_cases,
    share_of_seeds,
    tally,
    typical_seed,
)
from carrylens.evidence.parts import HARDLY_ANY, MOST, NEARLY_ALL, Bar, shown
from carrylens.evidence.results import Group, Results
from carrylens.evidence.tables import CHANGES
from carrylens.experiments.lengths import plan, tables
from carrylens.experiments.lengths.trials import theft
from carrylens.experiments.lengths.trials.asking import NEAR, SAMPLERS
from carrylens.experiments.lengths.trials.forecast import TOO_MUCH
from carrylens.experiments.paper.claims.digit_order import SEPARABLE
from carrylens.instruments.learning.phases import main_changes, separable
from carrylens.support.statistics import Reading, mean_of_shares

SECTION = "lengths"
WINDOW_BAR, PENALTY_BAR, CLOSE = Bar(0.999), Bar(0.95), Bar(0.25, at_least=False, unit="number")
# Soon after the answers go wrong, and at twice that length.
JUST_TOO_LONG, FAR_TOO_LONG = 25, 50


def share_right(table: pd.DataFrame, **where: object) -> Reading:
    row = table[(table[list(where)] == pd.Series(where)).all(axis=1)].iloc[0]
    return mean_of_shares([row.right / row.questions], [row.questions])


def _group(name: str, groups: Sequence[Group]) -> Group | None:
    return next((group for group in groups if group.name == name), None)


def _on_both_kinds(group: Group, table: Measurement, bar: Bar) -> tuple[str, list[Effect]]:
    def effect(kind: str) -> Effect:
        name = f"Whole answers right, on {kind} questions"
        return typical_seed(name, bar, group, lambda r: share_right(r[table], distribution=kind))

    parts = [effect(kind) for kind in SAMPLERS]
    worst = [min(part.seeds[run.name] for part in parts) for run in group.runs]
    asked = group.runs[0][table].iloc[0]
    return (
        f"At {asked.digits} digits, {sum(map(bar.is_cleared_by, worst))} of {len(worst)} seeds get "
        f"{bar} of whole answers right, of {asked.questions:,} uniform and as many enriched "
        f"questions. The worst gets {bar.shown(min(worst))}.",
        parts,
    )


def _window(group: Group, _: Sequence[Group]) -> Evidence:
    sentence, parts = _on_both_kinds(group, tables.WINDOW_TARGET, WINDOW_BAR)
    return Evidence(sentence, tuple(parts))


def _penalty(group: Group, groups: Sequence[Group]) -> Evidence | str:
    plain = _group(plan.NO_PENALTY, groups)
    if plain is None:
        return "It needs its control, the same recipe without the penalty."
    sentence, parts = _on_both_kinds(group, tables.PENALTY_TARGET, PENALTY_BAR)
    _, controls = _on_both_kinds(plain, tables.PENALTY_TARGET, PENALTY_BAR)
    named = [replace(control, name=plain.name) for control in controls]
    if group.name != plain.name:
        sentence += f" Without the penalty, the median seed gets {controls[0]} of uniform ones."
    return controlled(sentence, list(zip(parts, named, strict=True)))


def edited(group: Group, edit: str, digits: int, name: str = "") -> Effect:
    return typical_seed(
        name or edit, MOST, group, lambda r: share_right(r[tables.EDITS], digits=digits, edit=edit)
    )


def _theft(group: Group, _: Sequence[Group]) -> Evidence:
    def effect(edit: str, name: str = "") -> Effect:
        return edited(group, edit, JUST_TOO_LONG, name)

    levelled = effect(theft.LEVELLED, "Right, with far scores levelled")
    highest = effect(theft.HIGHEST, "Right, with the highest quarter of far tokens hidden")
    unchanged, lowest = effect(theft.UNCHANGED), effect(theft.LOWEST)
    return controlled(
        f"At {JUST_TOO_LONG} digits, the median seed gets {unchanged} of whole answers right, and "
        f"{levelled} with far scores levelled. It gets {highest} with the highest quarter of far "
        f"tokens hidden, {lowest} with all the other far tokens hidden, and "
        f"{effect(theft.DOUBLED)} with all scores doubled.",
        [(levelled, unchanged), (highest, lowest)],
    )


def _theft_alone(group: Group, _: Sequence[Group]) -> Evidence | str:
    hidden = edited(group, theft.HIDDEN, FAR_TOO_LONG)
    if not MOST.is_cleared_by(hidden.value):
        return "Even hiding all far tokens does not mend it, so no edit of their scores could."
    levelled = edited(group, theft.LEVELLED, FAR_TOO_LONG, "Right, with far scores levelled")
    return controlled(
        f"At {FAR_TOO_LONG} digits, the median seed gets {levelled} of whole answers right with "
        f"far scores levelled, and {hidden} with all far tokens hidden.",
        [(levelled, edited(group, theft.UNCHANGED, FAR_TOO_LONG))],
    )


def misses(group: Group) -> pd.DataFrame:
    """By run, how far off the forecast and the median are, as a share of the length found. The
    rival is given the median of these very seeds. A forecast of no failure is wholly off."""
    table = pd.concat({run.name: run[tables.FORECAST].iloc[0] for run in group.runs}, axis=1).T
    guesses = pd.DataFrame({"forecast": table.foretold, "median": table.found.median()})
    off = guesses.sub(table.found, axis=0).abs().div(table.found, axis=0)
    return off.fillna(1).round(6)


def _forecast(group: Group, _: Sequence[Group]) -> Evidence:
    off = misses(group)

    def is_closer(run: Results) -> Outcome:
        forecast, median = off["forecast"][run.name], off["median"][run.name]
        return None if forecast == median else bool(forecast < median)

    name = "How far off it is, as a share of the length found"
    miss = typical_seed(name, CLOSE, group, lambda run: float(off.forecast[run.name]))
    closer = share_of_seeds("Seeds in which it is closer than the median", group, is_closer)
    close, mean = (off <= CLOSE.threshold).sum(), off.mean()
    return Evidence(
        f"The forecast is within {CLOSE.threshold:.0%} in {close['forecast']} of {len(off)} seeds, "
        f"and off by {shown(mean['forecast'], 'share')} on average. Always guessing the median is "
        f"that close in {close['median']}, and off by {shown(mean['median'], 'share')}. The "
        f"forecast is the closer in {tally(closer)} seeds, and the median in "
        f"{(off['median'] < off.forecast).sum()}.",
        (miss.against("guessing the median", float(np.median(off["median"]))), closer.aside()),
    )


def changes(group: Group, run: Results) -> pd.DataFrame:
    """The largest phase change of each place that has a column."""
    return main_changes(run[CHANGES], group.digits).iloc[: group.digits]


def _apart(name: str, group: Group) -> Effect:
    def pairs(run: Results) -> list[Outcome]:
        before = separable(changes(group, run))
        return [bool(before[i, j] or before[j, i]) for i, j in combinations(range(group.digits), 2)]

    return share_of_cases(name, HARDLY_ANY, group, pairs)


def _together(group: Group, groups: Sequence[Group]) -> Evidence | str:
    ordinary = _group(plan.ONE_LENGTH, groups)
    if ordinary is None:
        return "It needs its control, a model of one length."
    present = share_of_cases(
        "Places with a phase change",
        NEARLY_ALL,
        group,
        lambda run: changes(group, run).step.notna().tolist(),
    )
    apart, control = (
        _apart("Pairs of places that are separable", group),
        _apart("one length", ordinary),
    )
    found = controlled(
        f"In the median seed, {present} of places have a phase change, and {apart} of pairs of "
        f"places have theirs at clearly different times. In the control, {control} of pairs do.",
        [(apart, control)],
    )
    return Evidence(found.sentence, (present, *found.parts), ruled_out=found.ruled_out)


_EDIT_RULE = (
    f"A token is far if its column is over {NEAR} away. To level far scores is to give each far "
    f"token the mean attention of those {theft.IDLE} to {NEAR} columns away, which a head has no "
    "use for either."
)

WINDOW_REACHES = Claim(
    "window-reaches-200-digits",
    SECTION,
    "With a window, a model trained on 10 digits adds 200.",
    f"The typical seed gets {WINDOW_BAR} of whole answers right, on uniform and on enriched "
    "questions.",
    Needs((tables.WINDOW_TARGET,), a_model_that_adds=False),
    _window,
    recipe=plan.WINDOW,
)
THEFT = Claim(
    "far-columns-steal",
    SECTION,
    "Without a window, answers first go wrong because far columns steal attention.",
    f"{_EDIT_RULE} At {JUST_TOO_LONG} digits, that gets the typical seed {MOST} of whole answers "
    "right, though attention is spread over as many tokens as before. So does hiding the quarter "
    "of far tokens that score highest. The controls are the unchanged model, and hiding the other "
    f"three quarters, which would help more if attention were only spread thinner. {CONTROL_RULE}",
    Needs((tables.EDITS,)),
    _theft,
    recipe=plan.NO_WINDOW,
)
THEFT_ALONE = Claim(
    "theft-is-the-only-cause",
    SECTION,
    "Theft is the only cause: attention that is just spread thinner does no harm.",
    f"{_EDIT_RULE} At {FAR_TOO_LONG} digits, that gets the typical seed {MOST} of whole answers "
    "right. It is tested only if hiding all far tokens does so. The control is the unchanged "
    f"model. {CONTROL_RULE}",
    Needs((tables.EDITS,)),
    _theft_alone,
    recipe=plan.NO_WINDOW,
)
FORETOLD = Claim(
    "failing-length-foretold",
    SECTION,
    "The weights foretell the length at which a model fails.",
    "A model fails at the first length, from the longest that it was trained on, at which under "
    "half of its answers are right. The forecast "
    f"is the first at which its table of scores gives far columns {TOO_MUCH:.0%} of some head's "
    f"attention, at some place. In the typical seed, it is off by at most {CLOSE.threshold:.0%}. "
    "The rival always guesses the median of these seeds, and has no say in the verdict.",
    Needs((tables.FORECAST,)),
    _forecast,
    recipe=plan.NO_WINDOW,
)
PENALTY_REACHES = Claim(
    "penalty-reaches-140-digits",
    SECTION,
    "With a penalty on far attention and no window, a model trained on 10 digits adds 140.",
    f"The typical seed gets {PENALTY_BAR} of whole answers right, on uniform and on enriched "
    f"questions. The control has the same recipe without the penalty. {CONTROL_RULE}",
    Needs((tables.PENALTY_TARGET,), a_model_that_adds=False),
    _penalty,
    recipe=plan.PENALTY,
)
TOGETHER = Claim(
    "digits-change-together",
    SECTION,
    "The digits have their phase changes together.",
    f"In the typical seed, {NEARLY_ALL} of places have a phase change, and {HARDLY_ANY} of pairs "
    f"of places are separable. The leading digit is left out. {SEPARABLE} The control is an "
    f"ordinary model of one length, scored at the same steps. {CONTROL_RULE}",
    Needs((CHANGES,), a_model_that_adds=False),
    _together,
    recipe=plan.WINDOW,
)
