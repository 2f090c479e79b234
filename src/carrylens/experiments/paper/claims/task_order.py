"""Claims about the order in which tasks and columns are learnt."""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from itertools import combinations, pairwise

import pandas as pd

from carrylens.arithmetic.tasks import DIGIT_TASKS, USE_FORCE_CARRY, USE_SUM9
from carrylens.curves.delay import HOLD
from carrylens.curves.detector.changes import MIN_POINTS
from carrylens.evidence import tables
from carrylens.evidence.finding import Claim, Evidence, Needs
from carrylens.evidence.needs import (
    HISTORY,
    PHASE_CHANGES,
    no_history,
    training,
    unless_lower_digits_seen,
)
from carrylens.evidence.over_seeds import (
    MIN_SEEDS,
    Effect,
    Outcome,
    share_of_cases,
    share_of_seeds,
    tally,
    typical_seed,
)
from carrylens.evidence.parts import NEARLY_ALL, Bar
from carrylens.evidence.results import Group, Results, with_curricula
from carrylens.instruments.learning.timeline import (
    MASTERY,
    common_tasks_mastered,
    mastery_steps,
    schedule_agreement,
    training_time,
)
from carrylens.support.statistics import Difference, Estimate

MASTERED = (
    f"A task is mastered at {MASTERY:.0%} right for {HOLD} evaluations running, or up to the last. "
    "Each is scored on its own work, so that any could come first: BaseAdd is forgiven a wrong "
    "carry, and a carry task a wrong column sum. A carry task needs its carry-free twin right too."
)
UNORDERED = (
    "Two things mastered at one evaluation have no known order, nor has one that is never "
    "mastered: those cases count for neither side."
)
TWO_IN_THREE = Bar(2 / 3)  # twice as many pairs in the claimed order as against it
AGREEMENT = Bar(1 / 3, unit="index")  # the same, as Kendall's tau
SPEED_FACTOR = 1.1


def _dating_usesum9(needs: Needs) -> Needs:
    reason = (
        "It needs the step at which UseSum9 is mastered, and in this layout the lower answer "
        "digits already written give that carry away."
    )
    return unless_lower_digits_seen(needs, reason)


def _comes_before(first: float, then: float) -> Outcome:
    """Whether one mastery step is before another. NaN, for never, is not a late step."""
    if math.isnan(first) or math.isnan(then) or first == then:
        return None
    return bool(first < then)


def _order_at_each_place(first: str, then: str, run: Results) -> list[Outcome]:
    """Whether one task is mastered before another, at each place that has both."""
    firsts, thens = (
        mastery_steps(run[tables.MASTERY], first),
        mastery_steps(run[tables.MASTERY], then),
    )
    places = firsts.index.intersection(thens.index)
    return [_comes_before(firsts[place], thens[place]) for place in places]


def _base_before_compound(group: Group, _: Sequence[Group]) -> Evidence:
    def successive_tasks(run: Results) -> list[Outcome]:
        return [
            order for a, b in pairwise(DIGIT_TASKS) for order in _order_at_each_place(a, b, run)
        ]

    both = share_of_cases(
        "Tasks mastered before the next one at their place", NEARLY_ALL, group, successive_tasks
    )
    base_first, carry_first = (
        share_of_cases(
            f"Places that master {first} before {then}",
            NEARLY_ALL,
            group,
            partial(_order_at_each_place, first, then),
        )
        for first, then in pairwise(DIGIT_TASKS)
    )
    return Evidence(
        f"BaseAdd is seen to be mastered before UseForceCarry at {base_first} of places, and "
        f"UseForceCarry before UseSum9 at {carry_first}.",
        (both, base_first.aside(), carry_first.aside()),
    )


def _column_chain(group: Group, _: Sequence[Group]) -> Evidence:
    def low_to_high(task: str, run: Results) -> list[Outcome]:
        steps = mastery_steps(run[tables.MASTERY], task).sort_index()
        return [_comes_before(lower, higher) for lower, higher in combinations(steps, 2)]

    def part(task: str) -> Effect:
        name = f"{task}: pairs of places in which the lower masters it first"
        return share_of_cases(name, TWO_IN_THREE, group, partial(low_to_high, task))

    forced, nines = part(USE_FORCE_CARRY), part(USE_SUM9)
    whole = typical_seed(
        "Agreement with the whole schedule, all tasks together (Kendall's tau)",
        AGREEMENT,
        group,
        lambda run: schedule_agreement(run[tables.MASTERY], group.digits),
    )

    def share(task: str, effect: Effect) -> str:
        return f"{task} first in {effect} of pairs" if effect.seeds else f"{task} in no known order"

    return Evidence(
        f"Of two places, the lower is seen to master {share(USE_FORCE_CARRY, forced)}, and "
        f"{share(USE_SUM9, nines)}. On a scale from -1 to 1, agreement with the paper's schedule "
        f"as a whole is {whole}.",
        (forced, nines, whole.aside()),
    )


def _sum9_invisible(group: Group, _: Sequence[Group]) -> Evidence | str:
    def learnt(run: Results) -> bool:
        """Without a tail to search, finding no change there would mean nothing."""
        last = group.steps if group.recipe else run[tables.HELDOUT].step.max()
        tail = last - common_tasks_mastered(run[tables.MASTERY])
        return bool(tail >= MIN_POINTS) and bool(
            mastery_steps(run[tables.MASTERY], USE_SUM9).notna().any()
        )

    def unseen(changes: pd.DataFrame, run: Results) -> Outcome:
        if not learnt(run):
            return None
        return not (changes.task == USE_SUM9).any()

    if not any(learnt(run) for run in group.runs):
        return "No run mastered UseSum9 anywhere and the other tasks everywhere: nothing to see."
    hidden = share_of_seeds(
        "UseSum9 is mastered somewhere, yet makes no phase change in the overall loss, zoomed in",
        group,
        lambda run: unseen(run[tables.LATE_CHANGES], run),
    )
    overall = share_of_seeds(
        "It makes no phase change in any place's loss, at full scale",
        group,
        lambda run: unseen(run[tables.CHANGES], run),
    )
    own = share_of_seeds(
        "Doubt about the carry on UseSum9 digits and near misses alone has a phase change",
        group,
        lambda run: not run[tables.CASCADE_CHANGES].empty,
    )
    outcomes = [unseen(run[tables.LATE_CHANGES], run) for run in group.runs]
    return Evidence(
        f"Learning UseSum9 shows as a phase change in the overall loss in {outcomes.count(False)} "
        f"of {len(outcomes)} seeds, and does not show in {outcomes.count(True)}, with the end of "
        "the curve magnified. If only the digits that hinge on UseSum9 are counted, the loss has "
        f"a phase change in {tally(own)} seeds.",
        (hidden, overall.aside(), own.aside()),
    )


def _order_per_digit(group: Group, _: Sequence[Group]) -> Evidence:
    def differs(run: Results) -> Outcome:
        orders = [_order_at_each_place(a, b, run) for a, b in combinations(DIGIT_TASKS, 2)]
        if any(True in places and False in places for places in orders):
            return True
        compared = any(len(places) - places.count(None) >= 2 for places in orders)
        return False if compared else None

    def overlaps(run: Results) -> bool:
        steps = {task: mastery_steps(run[tables.MASTERY], task) for task in DIGIT_TASKS}
        return any(steps[then].min() < steps[first].max() for first, then in pairwise(DIGIT_TASKS))

    opposite = share_of_seeds("Two places master two tasks in opposite orders", group, differs)
    ahead = share_of_seeds("One place is a whole task ahead of another", group, overlaps)
    return Evidence(
        f"Two digits master their tasks in opposite orders in {tally(opposite)} seeds. One digit "
        f"runs a whole task ahead of another in {tally(ahead)}.",
        (opposite, ahead.aside()),
    )


def _order_efficiency(group: Group, groups: Sequence[Group]) -> Evidence | str:
    seeds = {run.seed for run in group.runs}
    paired = [
        replace(forced, runs=tuple(run for run in forced.runs if run.seed in seeds))
        for forced in with_curricula(group, groups)
    ]
    paired = [forced for forced in paired if len(forced.runs) >= MIN_SEEDS]
    if not paired:
        return (
            f"It needs at least {MIN_SEEDS} seeds of one recipe, each trained with and without a "
            "curriculum, as in the full study (--preset full)."
        )
    runs = [run for each in [group, *paired] for run in each.runs]
    if _unfinished(runs) == len(runs):
        return "No run mastered the tasks, with or without a curriculum."
    parts, phrases = zip(*(_change_of_speed(group, forced) for forced in paired), strict=True)
    return Evidence(
        f"Against the same seed with no curriculum, {' and '.join(phrases)}.",
        tuple(part for both_ways in parts for part in both_ways),
        any_part=True,
    )


def _time(run: Results, steps: int) -> Estimate:
    """The log2 of the steps that a run took: after one evaluation, and by the next.

    One that never finished took more than all its `steps`.
    """
    time = training_time(run[tables.MASTERY])
    if math.isnan(time):
        return Estimate(math.log2(steps), math.log2(steps), math.inf)
    evaluations = run[tables.HELDOUT].step
    earlier = evaluations[evaluations < time].max()
    latest = math.log2(max(time, 1))
    return Estimate(latest, math.log2(earlier) if earlier > 0 else 0, latest)


def _unfinished(runs: Sequence[Results]) -> int:
    return sum(math.isnan(training_time(run[tables.MASTERY])) for run in runs)


def _change_of_speed(plain: Group, forced: Group) -> tuple[tuple[Effect, Effect], str]:
    """Whether a curriculum is slower and whether it is faster, seed by seed; and that in words.

    Both are parts, as to pick the direction from the results would double the chance of a fluke.
    """
    twins = {run.seed: run for run in plain.runs}

    def slowdown(run: Results) -> Difference:
        return Difference(_time(run, plain.steps), _time(twins[run.seed], plain.steps))

    def speedup(run: Results) -> Difference:
        return Difference(_time(twins[run.seed], plain.steps), _time(run, plain.steps))

    bar = Bar(math.log2(SPEED_FACTOR), unit="number")
    slower = typical_seed(f"{forced.name}: log2 of how many times slower", bar, forced, slowdown)
    faster = typical_seed(f"{forced.name}: log2 of how many times faster", bar, forced, speedup)
    way = "slower" if slower.value >= 0 else "faster"
    phrase = f"{forced.name} is {2 ** abs(slower.value):.2f} times {way}"
    if unfinished := _unfinished([*(twins[run.seed] for run in forced.runs), *forced.runs]):
        phrase += f" ({unfinished} of those runs never finished, and took longer than that shows)"
    return (slower, faster), phrase


BASE_BEFORE_COMPOUND = Claim(
    "base-before-compound",
    "2.2, 2.5",
    "BaseAdd is learnt first, then UseForceCarry, then UseSum9.",
    "In at least 90% of cases, a place masters a task before it masters the next. "
    f"{MASTERED} {UNORDERED}",
    _dating_usesum9(training(tables.MASTERY, digits=3)),
    _base_before_compound,
)
COLUMN_CHAIN = Claim(
    "column-chain",
    "2.2, 2.6",
    "The carry tasks spread from the low columns to the high ones.",
    "For both carry tasks, the lower of two places masters it first in at least two pairs of "
    f"three, as the schedule of section 2.6 has it. {MASTERED} {UNORDERED}",
    _dating_usesum9(training(tables.MASTERY, digits=3)),
    _column_chain,
)
SUM9_INVISIBLE = Claim(
    "sum9-invisible",
    "2.7",
    "Learning UseSum9 gains too little to show as a phase change.",
    "In most seeds UseSum9 is mastered at some place, and yet is not the largest part of any "
    "change in the mean training loss. The curve is searched from where UseForceCarry is mastered "
    "everywhere: at full scale, all that UseSum9 is worth lies under the detector's smallest drop. "
    "A seed that never gets there counts for neither side.",
    _dating_usesum9(
        replace(PHASE_CHANGES, tables=(*HISTORY, tables.CASCADE_CHANGES, tables.LATE_CHANGES))
    ),
    _sum9_invisible,
)
ORDER_PER_DIGIT = Claim(
    "order-per-digit",
    "2.7 (open)",
    "Within one run, digits learn their tasks in different orders.",
    "In most seeds, there are two tasks that one place masters in one order and another place in "
    f"the opposite order. {MASTERED} {UNORDERED}",
    _dating_usesum9(training(tables.MASTERY, digits=3)),
    _order_per_digit,
)
ORDER_EFFICIENCY = Claim(
    "order-efficiency",
    "2.7 (open)",
    "Forcing the order of the tasks changes how long training takes.",
    "For some curriculum, the steps needed differ from those of the same seeds without it by a "
    f"factor of at least {SPEED_FACTOR}, either way; less would not matter in practice. A run is "
    "done when it has mastered BaseAdd and UseForceCarry everywhere and UseSum9 at half the "
    "places. One that never is needs more than all its steps, by an unknown amount.",
    _dating_usesum9(Needs(HISTORY, no_history, presets=("quick", "paper-order", "sum9-first"))),
    _order_efficiency,
)
