"""The report's sections: which charts each recipe gets, and how to read them."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from carrylens.addition.tasks import FORCE_CARRY, USE_SUM9
from carrylens.analysis.neurons import TOP
from carrylens.analysis.results import Group, with_curricula
from carrylens.analysis.timeline import MASTERY
from carrylens.reporting import curve_charts, model_charts, order_charts
from carrylens.reporting.style import Chart

MAX_SEEDS_DRAWN = 8  # charts of single seeds, for the first recipe; the others get one


@dataclass(frozen=True)
class Figure:
    name: str  # of its file
    title: str
    caption: str
    chart: Chart
    more: tuple[tuple[str, Chart], ...] = ()  # the same for other seeds, folded away


def figures(group: Group, groups: Sequence[Group]) -> Iterator[Figure]:
    seeds = MAX_SEEDS_DRAWN if group is groups[0] else 1
    if group.recipe and group.has("curves", "changes", "heldout", "mastery", "answers"):
        yield from _learning(group, groups, seeds)
    if group.has("depths", "attention", "neurons", "ablation"):
        yield from _mechanism(group, seeds)


def _learning(group: Group, groups: Sequence[Group], seeds: int) -> Iterator[Figure]:
    assert group.recipe is not None
    first, *others = group.runs[:seeds]
    if group.recipe.train_size:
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
        f"Training loss of {first.name}, smoothed; lower is better. A dot marks the midpoint of a "
        "phase change, its band runs from onset to end, and its colour is the task whose loss "
        "fell most. Dashed shelves are the best a model can do knowing only that much. Both axes "
        "are square-root scaled.",
        curve_charts.digit_losses(first, group.digits),
        tuple((run.name, curve_charts.digit_losses(run, group.digits)) for run in others),
    )
    yield Figure(
        "task-accuracy",
        "When each task is learnt",
        "Accuracy on held-out digits that need each task, teacher-forced, as the median over "
        "seeds. UseSum9 is learnt only when near misses are right too: always adding 1 raises one "
        f"line and sinks the other. The dashed line is mastery, {MASTERY:.0%}.",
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
    if group.digits > 1:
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
            f"or push it first ({plans}). Lines join runs that share a seed.",
            order_charts.curricula([group, *forced]),
        )


def _mechanism(group: Group, seeds: int) -> Iterator[Figure]:
    first, *others = group.runs[:seeds]
    yield Figure(
        "depth-accuracy",
        "How far a carry can travel",
        "Teacher-forced accuracy of the finished models by place and carry depth, as the mean "
        "over seeds. Each step in depth is ten times rarer in training.",
        model_charts.depth_accuracy(group),
    )
    yield Figure(
        "attention",
        "Where the heads look",
        f"Mean attention of {first.name}. a2 and b2 are the digits of column 2, and c2 is the "
        "answer digit at place 2. A staircase means that a head reads the column at a fixed "
        "distance from the digit being predicted.",
        model_charts.attention(first),
        tuple((run.name, model_charts.attention(run)) for run in others),
    )
    yield Figure(
        "selectivity",
        "Which neurons respond to a task",
        f"The top {TOP} neurons for questions with the task in one column, or in all, scored on "
        "held-out questions. At 1 they are silent on matched questions without the task; at 0 "
        "they fire just as much. A dot per seed, and a bar for the mean.",
        model_charts.selectivity(group),
    )
    for task in (FORCE_CARRY, USE_SUM9)[: group.digits]:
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
