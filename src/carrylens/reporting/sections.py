"""The report's sections: which charts each recipe gets, and how to read them."""

from collections.abc import Iterator, Sequence

import pandas as pd

from carrylens.circuits.carry_sources import read_off
from carrylens.circuits.circuit import no_better_than_random
from carrylens.circuits.head_roles import shared_circuits
from carrylens.circuits.neurons import TOP
from carrylens.circuits.portraits import typical_place
from carrylens.learning.timeline import MASTERY
from carrylens.measurements import tables
from carrylens.measurements.results import Group, with_curricula
from carrylens.reporting import (
    circuit_charts,
    curve_charts,
    model_charts,
    order_charts,
)
from carrylens.reporting.figure import Figure, mean_table
from carrylens.reporting.rule_sections import rule_figures, small_circuit_figures
from carrylens.tasks import FORCE_CARRY, USE_SUM9

MAX_SEEDS_DRAWN = 8  # charts of single seeds, for the first recipe; the others get one


def figures(group: Group, groups: Sequence[Group]) -> Iterator[Figure]:
    seeds = MAX_SEEDS_DRAWN if group is groups[0] else 1
    if group.unmeasured:
        yield _unmeasured(group)
    if group.has(tables.CURVES, tables.CHANGES, tables.HELDOUT, tables.MASTERY, tables.ANSWERS):
        yield from _learning(group, groups, seeds)
    if group.has(tables.RULE_SCORES, tables.RULE_VOTES, tables.SCORING) and group.adding:
        yield from rule_figures(group, seeds, _scoring(group))
    if group.has(tables.SMALL_CIRCUIT, tables.FREQUENCIES) and group.adding:
        yield from small_circuit_figures(group)
    if group.has(tables.DEPTHS, tables.SCORING):
        yield _depth_accuracy(group)
    if group.has(tables.ATTENTION) and group.runs[0][tables.ATTENTION].weight.notna().any():
        yield _attention(group, seeds)
    if group.has(tables.NEURONS, tables.ABLATION):
        yield from _neurons(group)
    if group.has(tables.CARRY_SOURCES) and len(group.runs[0][tables.CARRY_SOURCES]):
        yield Figure(
            "carry-sources",
            "Where the carry comes from",
            "The paper has every carry worked out from the question. But the answer digits already "
            "written often give it away (“telling”), and a model may read it there. Here the two "
            "are made to disagree, and the last columns say which one the digit follows. Means "
            "over seeds.",
            mean_table(group, tables.CARRY_SOURCES, "task", "place").drop(columns="pairs"),
        )
    if group.has(tables.ROLES, tables.ATTENTION, tables.NEURON_SETS):
        yield _diagram(group, seeds)
    if group.has(tables.ROLES, tables.ATTENTION):
        yield from _head_roles(group)
    if group.has(tables.SWEEPS, tables.FAITHFULNESS, tables.DIGIT_MAPS):
        yield from _neuron_sets(group)
    if group.has(tables.HEAD_OUTPUTS):
        yield _head_outputs(group)
    if group.has(tables.PROBES):
        yield Figure(
            "probes",
            "When a variable appears, and when it is used",
            "Means over columns and seeds, at each checkpoint. A probe is a linear read-out "
            "trained on the model's insides; its controls are shuffled labels and the untrained "
            "model at step 0. Interchange shows whether the model acts on the variable. Chance is "
            "10% for BaseAdd and 50% for the others.",
            circuit_charts.probes(group),
        )
    if group.has(tables.CASES, tables.LOOK_BACK, tables.SCORING, tables.SIMPLEST):
        yield from _mistakes(group)


def other_way(group: Group) -> str:
    """What to say first of models that do not carry as the paper describes."""
    measured = [run for run in group.runs if run.has(tables.CARRY_SOURCES)]
    by_run = [read_off(run[tables.CARRY_SOURCES]) for run in measured]
    found = [rows for rows in by_run if not rows.empty]
    if not found:
        return ""
    who = "It reads" if len(group.runs) == 1 else f"{len(found)} of them read"
    where = " and ".join(
        f"{task} at place {', '.join(map(str, sorted(set(rows.place))))}"
        for task, rows in pd.concat(found).groupby("task")
    )
    return (
        f"{who} carries off the answer digits already written ({where}), which is not the paper's "
        "algorithm. Read the verdicts on those tasks with that in mind."
    )


def _learning(group: Group, groups: Sequence[Group], seeds: int) -> Iterator[Figure]:
    first, *others = group.runs[:seeds]
    loss = "Training loss" if group.recipe else "Held-out loss at each scoring"
    if group.recipe and group.recipe.train_size:
        yield Figure(
            "grokking",
            "Memorising, then generalising",
            f"A line per seed. The model sees the same {group.recipe.train_size:,} questions over "
            "and over; the test questions are new. It groks if the test line rises long after the "
            "training line.",
            curve_charts.generalisation(group),
        )
    yield Figure(
        "digit-loss",
        "When each digit is learnt",
        f"{loss} of {first.name}, smoothed; lower is better. A dot marks the midpoint of a "
        "phase change, its band runs from onset to end, and its colour is the task whose loss "
        "fell most. Dashed shelves are the best a model can do knowing only that much. Both axes "
        "are square-root scaled.",
        curve_charts.digit_losses(first, group.digits),
        tuple((run.name, curve_charts.digit_losses(run, group.digits)) for run in others),
    )
    yield Figure(
        "task-loss",
        "The same loss, task by task",
        f"Loss of {first.name} on held-out digits that need each task, with the same phase changes "
        "and shelves. Lines that linger at 0.69 are digits whose carry is still a coin toss.",
        curve_charts.task_losses(first, group.digits),
    )
    yield Figure(
        "task-accuracy",
        "When each task is learnt",
        "Accuracy on held-out digits that need each task, teacher-forced, as the median over "
        "seeds. UseSum9 is learnt only when near misses are right too: always adding 1 raises one "
        f"line and sinks the other. The dashed line is at {MASTERY:.0%}, the bar for mastery. But "
        "these are whole digits, while mastery scores each task on its own work: BaseAdd is "
        "forgiven a wrong carry, so it is mastered before its line here reaches the bar.",
        curve_charts.task_accuracy(group),
    )
    yield Figure(
        "digit-order",
        "The order of the digits, seed by seed",
        "Each circle is a place, at the midpoint of its largest phase change; the bar runs from "
        "onset to end. If the order were stable, every row would read the same.",
        order_charts.digit_order(group),
    )
    yield Figure(
        "timeline",
        "The paper's jigsaw against the measured order",
        "Left: the paper compares learning to a jigsaw in which a piece can be placed once its "
        "neighbours are. Each task goes in the round after those it needs, and is labelled with "
        "the accuracy its digit then has. Right: the step at which each seed mastered it, with "
        "the median large. A task never mastered has no dot.",
        order_charts.timeline(group),
    )
    if group.top_place > 1:
        yield Figure(
            "sum9-visibility",
            "Can UseSum9 be seen in the loss?",
            "A line per seed. Few digits need UseSum9, so its gain is small in the loss of all "
            "digits (left). On the right, only those digits count, and only their carry: 0.69 is "
            "a coin toss.",
            curve_charts.sum9_visibility(group),
        )
    if forced := with_curricula(group, groups):
        plans = "; ".join(f"{g.name} is {g.recipe.curriculum}" for g in forced if g.recipe)
        yield Figure(
            "curricula",
            "Does forcing the order change the speed?",
            "A curriculum feeds the model other questions until a given step, to hold a task back "
            f"or push it first ({plans}). Lines join runs that share a seed. A run that never "
            "masters the tasks has no dot.",
            order_charts.curricula([group, *forced]),
        )


def _unmeasured(group: Group) -> Figure:
    names: dict[str, list[str]] = {}
    for table, why in group.unmeasured.items():
        names.setdefault(f"{why[0].upper()}{why[1:]}.", []).append(table.name.replace("_", " "))
    return Figure(
        "unmeasured",
        "What could not be measured",
        "These measurements have no chart, and the claims that rest on them are not tested.",
        pd.DataFrame({"measurements": map(", ".join, names.values()), "why": list(names)}),
    )


def _scoring(group: Group) -> str:
    """A wrapped function cannot be shown the true digits."""
    is_forced = group.runs[0][tables.SCORING].teacher_forced.notna().any()
    return "teacher-forced" if is_forced else "free-running"


def _depth_accuracy(group: Group) -> Figure:
    return Figure(
        "depth-accuracy",
        "How far a carry can travel",
        f"{_scoring(group).capitalize()} accuracy of the finished models by place and carry depth, "
        "as the mean over seeds. Each step in depth is ten times rarer in training.",
        model_charts.depth_accuracy(group),
    )


def _attention(group: Group, seeds: int) -> Figure:
    first, *others = group.runs[:seeds]
    return Figure(
        "attention",
        "Where the heads look",
        f"Mean attention of {first.name}. a2 and b2 are the digits of column 2, and c2 is the "
        "answer digit at place 2. A staircase means that a head reads the column at a fixed "
        "distance from the digit being predicted.",
        model_charts.attention(first),
        tuple((run.name, model_charts.attention(run)) for run in others),
    )


def _neurons(group: Group) -> Iterator[Figure]:
    yield Figure(
        "selectivity",
        "Which neurons respond to a task",
        f"The top {TOP} neurons for questions with the task in one column, or in all, scored on "
        "held-out questions. At 1 they are silent on matched questions without the task; at 0 "
        "they fire just as much. A dot per seed, and a bar for the mean.",
        model_charts.selectivity(group),
    )
    for task in (FORCE_CARRY, USE_SUM9) if group.top_place > 1 else (FORCE_CARRY,):
        yield Figure(
            f"ablation-{task.lower()}",
            f"What happens without the {task} neurons",
            "Neurons are set to zero (as in the paper), to their mean, or to their value on a "
            "random other question. A carry is lost when the digit comes out exactly 1 too low. "
            "If the paper is right, the top row rises to 100% while the rows below stay at 0. "
            "Means over columns and seeds, on held-out questions whose other columns are quiet.",
            model_charts.ablation(group, task),
            (("other columns uniform", model_charts.ablation(group, task, "uniform")),),
        )


def _diagram(group: Group, seeds: int) -> Figure:
    (first, *others), place = group.runs[:seeds], typical_place(group.digits)
    return Figure(
        "circuit",
        f"The circuit behind place {place}",
        f"Found in {first.name} by interchange: a part of the model is given its value from a "
        "question that differs in one variable, and the percentage says how often the digit then "
        "changes as the five tasks predict. Heads joined by + are needed together. The boxes are "
        "found causally; the lines between them are the five tasks' own wiring.",
        circuit_charts.diagram(first, place),
        tuple((run.name, circuit_charts.diagram(run, place)) for run in others),
    )


def _head_roles(group: Group) -> Iterator[Figure]:
    first = group.runs[0]
    yield Figure(
        "head-roles",
        "Each head's role at each place",
        f"The main role of each head of {first.name}. “ForceCarry -1” is ForceCarry of the column "
        "1 below the place. The percentage is the interchange accuracy of the head's group; a "
        "blank has no causal role.",
        circuit_charts.roles(first, group.top_place),
    )
    if len(group.runs) > 1:
        casts = shared_circuits(
            [run[tables.ROLES] for run in group.runs], range(group.top_place + 1)
        )
        yield Figure(
            "shared-circuits",
            "How often the same circuit appears",
            "The commonest casts of head roles at each place, whichever heads play them, and how "
            f"many of the {len(group.runs)} seeds have each.",
            casts.groupby("place").head(2),
        )


def _neuron_sets(group: Group) -> Iterator[Figure]:
    first, place = group.runs[0], typical_place(group.digits)
    yield Figure(
        "neurons-or-directions",
        "Does a task live in neurons or in a direction?",
        "Interchange accuracy when only the best few neurons are patched, or only the main few "
        "directions of the residual stream that the neurons read; the neurons stop at the set "
        "found. A line that rises early has "
        "found where the task lives. Means over seeds and the places that have a column.",
        circuit_charts.sweeps(group),
    )
    yield Figure(
        "faithfulness",
        "Is the circuit enough?",
        "Digits right when every head and neuron outside the circuit takes its value from an "
        "unrelated question, beside a random circuit of the same size. Means over seeds. The "
        "larger the circuit, the less this proves. The last column is for the digits that hinge "
        "on UseSum9: the share of right ones that stay right." + _weak_circuits(group),
        mean_table(group, tables.FAITHFULNESS, "place").drop(columns=["count", "neurons"]),
    )
    if len(first[tables.DIGIT_MAPS]):
        yield Figure(
            "digit-maps",
            "What the top neurons respond to",
            f"The first neurons found for each task at place {place} of {first.name}: mean "
            "activation by the two digits of a column, darker for more. A stripe along a diagonal "
            "is a fixed sum; a dark corner is a threshold such as ForceCarry.",
            circuit_charts.digit_maps(first),
        )


def _head_outputs(group: Group) -> Figure:
    first, place = group.runs[0], typical_place(group.digits)
    return Figure(
        "head-outputs",
        "What each head writes",
        f"Each dot is a question: the output of a head of {first.name} at place {place}, on its "
        "two main components, coloured by the task the digit needs. Colours that part show what "
        "the head knows.",
        circuit_charts.head_outputs(first),
    )


def _weak_circuits(group: Group) -> str:
    doubts = {run.name: no_better_than_random(run[tables.FAITHFULNESS]) for run in group.runs}
    weak = [name for name, doubt in doubts.items() if doubt]
    if not weak:
        return ""
    first = f" In {weak[0]}: {doubts[weak[0]]}"
    return first if len(weak) == 1 else f"{first} So it is at some place in {len(weak) - 1} more."


def _mistakes(group: Group) -> Iterator[Figure]:
    yield Figure(
        "mistakes",
        "An account of the errors",
        f"Left: {_scoring(group)} accuracy by carry depth, beside the near misses with the same "
        "Sum9 columns. Right: the model against look-back k, the five tasks blind to carries "
        "deeper than k, on questions rich in Sum9 columns. Means over seeds.",
        model_charts.mistakes(group),
    )
    yield Figure(
        "scoring",
        "Teacher-forced against free-running",
        "Digits right on uniform questions when the model reads the true digits before each, and "
        "when it reads its own. Means over seeds.",
        mean_table(group, tables.SCORING, "place").drop(columns="count"),
    )
    if len(simplest := group.runs[0][tables.SIMPLEST]):
        yield Figure(
            "simplest",
            "The simplest sums it gets wrong",
            f"Failures of {group.runs[0].name}, made plainer for as long as they still fail.",
            simplest.head(5),
        )
