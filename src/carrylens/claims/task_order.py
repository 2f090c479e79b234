"""Claims about the order in which tasks and columns are learnt."""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from itertools import combinations, pairwise

import numpy as np

from carrylens.addition.schedule import schedule
from carrylens.addition.tasks import DIGIT_TASKS, USE_FORCE_CARRY, USE_SUM9
from carrylens.analysis.detector import MIN_POINTS
from carrylens.analysis.results import Group, Results, with_curricula
from carrylens.analysis.statistics import rank_agreement
from carrylens.analysis.timeline import (
    HOLD,
    MASTERY,
    common_tasks_mastered,
    mastery_steps,
    schedule_agreement,
    training_time,
)
from carrylens.claims.finding import Claim, Evidence, Needs
from carrylens.claims.needs import HISTORY, MIN_SEEDS, PHASE_CHANGES, no_history, training
from carrylens.claims.parts import NEARLY_ALL, Bar, Part, count_part, mean_part, tally

MASTERED = (
    f"A task is mastered at {MASTERY:.0%} right for {HOLD} evaluations running, or up to the last; "
    "a carry task needs its carry-free twin right too, and BaseAdd forgives a wrong carry."
)
AGREEMENT = Bar(1 / 3, unit="index")  # twice as many pairs in the claimed order as against it
SPEED_FACTOR = 1.1


def _base_before_compound(group: Group, _: Sequence[Group]) -> Evidence:
    def in_order(first: str, then: str, run: Results) -> float:
        steps = mastery_steps(run["mastery"])[[first, then]].dropna()
        return float((steps[first] < steps[then]).mean())

    parts = tuple(
        mean_part(f"Places that master {a} before {b}", NEARLY_ALL, group, partial(in_order, a, b))
        for a, b in pairwise(DIGIT_TASKS)
    )
    return Evidence(
        f"BaseAdd is mastered before UseForceCarry at {parts[0]} of places, and UseForceCarry "
        f"before UseSum9 at {parts[1]}.",
        parts,
    )


def _column_chain(group: Group, _: Sequence[Group]) -> Evidence:
    def upwards(task: str, run: Results) -> float:
        steps = mastery_steps(run["mastery"])[task].dropna()
        rounds = {(p.task, p.place): p.round for p in schedule(group.digits)}
        return rank_agreement([rounds[task, place] for place in steps.index], steps.tolist())

    forced, nines = (
        mean_part(f"{task}: agreement with low to high", AGREEMENT, group, partial(upwards, task))
        for task in (USE_FORCE_CARRY, USE_SUM9)
    )
    whole = mean_part(
        "Agreement with the whole schedule, all tasks together",
        AGREEMENT,
        group,
        lambda run: schedule_agreement(run["mastery"], group.digits),
    )
    return Evidence(
        f"On a scale from 1 (low columns first) to -1 (high columns first), UseForceCarry scores "
        f"{forced} and UseSum9 {nines}. The schedule as a whole scores {whole}.",
        (forced, nines, whole.aside()),
    )


def _sum9_invisible(group: Group, _: Sequence[Group]) -> Evidence | str:
    def learnt(run: Results) -> bool:
        """Without a tail to search, finding no change there would mean nothing."""
        tail = group.steps - common_tasks_mastered(run["mastery"])
        return tail >= MIN_POINTS and np.isfinite(mastery_steps(run["mastery"])[USE_SUM9]).any()

    def unseen(table: str, run: Results) -> bool:
        return not (run[table].task == USE_SUM9).any()

    if not any(learnt(run) for run in group.runs):
        return "No run mastered UseSum9 anywhere and the other tasks everywhere: nothing to see."
    hidden = count_part(
        "UseSum9 is mastered somewhere, yet makes no change in the overall loss, zoomed in",
        group,
        lambda run: learnt(run) and unseen("late_changes", run),
    )
    overall = count_part(
        "It makes no change in any place's loss, at full scale", group, partial(unseen, "changes")
    )
    own = count_part(
        "Doubt about the carry on UseSum9 digits and near misses alone has a change",
        group,
        lambda run: len(run["cascade_changes"]),
    )
    return Evidence(
        f"UseSum9 is learnt without a phase change in the overall loss in {tally(hidden)} seeds, "
        f"looking closely at the loss's tail; at full scale it goes unseen in {tally(overall)}. "
        f"On its own cases alone it makes one in {tally(own)}.",
        (hidden, overall.aside(), own.aside()),
    )


def _order_per_digit(group: Group, _: Sequence[Group]) -> Evidence | str:
    if all(run["mastery"].step.isna().all() for run in group.runs):
        return "No run mastered any task, so there is no order to compare."

    def differs(run: Results) -> bool:
        steps = mastery_steps(run["mastery"])
        return any(
            (steps[a] < steps[b]).any() and (steps[b] < steps[a]).any()
            for a, b in combinations(DIGIT_TASKS, 2)
        )

    def overlaps(run: Results) -> bool:
        steps = mastery_steps(run["mastery"])
        return any(steps[b].min() < steps[a].max() for a, b in pairwise(DIGIT_TASKS))

    opposite = count_part("Two places master two tasks in opposite orders", group, differs)
    ahead = count_part("One place is a whole task ahead of another", group, overlaps)
    return Evidence(
        f"Two digits master their tasks in opposite orders in {tally(opposite)} seeds. One digit "
        f"runs a whole task ahead of another in {tally(ahead)}.",
        (opposite, ahead.aside()),
    )


def _order_efficiency(group: Group, groups: Sequence[Group]) -> Evidence | str:
    plain, cap = {run.seed: run for run in group.runs}, group.steps

    def finished(run: Results) -> float:
        return training_time(run["mastery"], cap)

    def effect(forced: Group) -> tuple[Part, str]:
        logs = {r.name: math.log2(finished(r) / finished(plain[r.seed])) for r in forced.runs}
        sign, way = (-1, "faster") if sum(logs.values()) < 0 else (1, "slower")
        bar = Bar(math.log2(SPEED_FACTOR), unit="number")
        name = f"{forced.name}: log2 of how many times {way}"
        part = mean_part(name, bar, forced, lambda run: sign * logs[run.name])
        return part, f"{forced.name} is {2**part.effect:.2f} times {way}"

    paired = [
        replace(other, runs=tuple(run for run in other.runs if run.seed in plain))
        for other in with_curricula(group, groups)
    ]
    effects = [effect(other) for other in paired if len(other.runs) >= MIN_SEEDS]
    if not effects:
        return (
            f"It needs at least {MIN_SEEDS} seeds of one recipe, each trained with and without a "
            "curriculum, as in the full study (--preset full)."
        )
    if all(finished(run) == cap for g in [group, *paired] for run in g.runs):
        return "No run mastered the tasks, with or without a curriculum."
    return Evidence(
        f"Against the same seeds with no curriculum, {' and '.join(text for _, text in effects)}.",
        tuple(part for part, _ in effects),
        any_part=True,
    )


BASE_BEFORE_COMPOUND = Claim(
    "base-before-compound",
    "2.2, 2.5",
    "BaseAdd is learnt first, then UseForceCarry, then UseSum9.",
    "At 90% of places or more, each task is mastered strictly before the next. Mastering both at "
    f"one evaluation, or neither, counts against. {MASTERED}",
    training(3),
    _base_before_compound,
)
COLUMN_CHAIN = Claim(
    "column-chain",
    "2.2, 2.6",
    "The carry tasks spread from the low columns to the high ones.",
    "For both carry tasks, the places' mastery steps agree with the schedule of section 2.6 with "
    "a Kendall's tau of at least 1/3: twice as many pairs of places in that order as against it. "
    + MASTERED,
    training(3),
    _column_chain,
)
SUM9_INVISIBLE = Claim(
    "sum9-invisible",
    "2.7",
    "Learning UseSum9 gains too little to show as a phase change.",
    "In most seeds UseSum9 is mastered at some place, and yet is not the largest part of any "
    "change in the mean training loss. The curve is searched from where UseForceCarry is mastered "
    "everywhere: at full scale, all that UseSum9 is worth lies under the detector's smallest drop. "
    "A seed that never gets there counts against.",
    replace(PHASE_CHANGES, tables=(*HISTORY, "cascade_changes", "late_changes")),
    _sum9_invisible,
)
ORDER_PER_DIGIT = Claim(
    "order-per-digit",
    "2.7 (open)",
    "Within one run, digits learn their tasks in different orders.",
    "In most seeds, there are two tasks that one place masters in one order and another place in "
    f"the opposite order. {MASTERED}",
    training(3),
    _order_per_digit,
)
ORDER_EFFICIENCY = Claim(
    "order-efficiency",
    "2.7 (open)",
    "Forcing the order of the tasks changes how long training takes.",
    "For some curriculum, the steps needed differ from those of the same seeds without it by a "
    f"factor of at least {SPEED_FACTOR}, either way; less would not matter in practice. A run is "
    "done when it has mastered BaseAdd and UseForceCarry everywhere and UseSum9 at half the "
    "places. One that never is counts as taking all its steps.",
    Needs(("quick", "paper-order", "sum9-first"), HISTORY, no_history),
    _order_efficiency,
)
