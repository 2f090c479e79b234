"""What stands where in the report. To add a section, add it here and name it in its figures."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass

from carrylens.claims import (
    digit_order,
    fifteen,
    grokking,
    mechanism,
    rule,
    task_neurons,
    task_order,
)
from carrylens.claims.finding import Finding
from carrylens.measurements.results import Group
from carrylens.reporting import story
from carrylens.reporting.figure import COMPUTING, DETAILS, LEARNING, OPENING, Figure, Placed
from carrylens.reporting.learning_sections import HISTORY

MAX_RECIPES_DRAWN = 6


@dataclass(frozen=True)
class Section:
    """Between the opening and the paper's scorecard: some statements, figures, and our claims."""

    id: str  # as in `Figure.section`
    title: str
    statements: Callable[[Group, Sequence[Finding]], Iterable[story.Statement]]
    claims: str = ""  # findings of this `Finding.section` end it, and stay out of the scorecard


SECTIONS = (
    Section(LEARNING, "When the digits are learnt, and why", story.of_learning),
    Section(COMPUTING, "What the model computes", story.of_computing, claims=rule.SECTION),
)

# The scorecard's headings. Each stands before this claim, and covers those up to the next.
TOPICS = {
    digit_order.DIGIT_PHASES.id: "The digits",
    task_neurons.FORCECARRY_NEURONS.id: "Neurons for the tasks",
    grokking.GROKKING.id: "Memorising",
    fifteen.FIFTEEN_DIGITS.id: "Fifteen digits",
    task_order.BASE_BEFORE_COMPOUND.id: "The order of the tasks",
    mechanism.BASE_TASKS_CAUSAL.id: "The algorithm",
}


def main_first(groups: Sequence[Group]) -> list[Group]:
    """The report tells of one recipe: the first that adds, and if possible has a history."""
    main = max(groups, key=lambda group: (bool(group.adding), group.has(*HISTORY)))
    return [main, *(group for group in groups if group is not main)]


def place_figures(
    groups: Sequence[Group], figures_of: Callable[[Group, Sequence[Group]], Iterable[Figure]]
) -> Iterator[Placed]:
    """A section has the main recipe's figures, and those that only another recipe can give.

    All others go among the details.
    """
    numbers = {group.name: number for number, group in enumerate(groups, 1)}
    ordered, told = main_first(groups), set()
    for group in ordered[:MAX_RECIPES_DRAWN]:
        number, is_main = numbers[group.name], group is ordered[0]
        for figure in figures_of(group, ordered):
            is_aside = figure.name in told or (figure.section == OPENING and not is_main)
            file, anchor = f"{number}-{group.name}-{figure.name}", f"chart-{number}-{figure.name}"
            yield Placed(figure, group.name, file, anchor, DETAILS if is_aside else figure.section)
            told.add(figure.name)


def by_topic(findings: Sequence[Finding]) -> dict[str, list[Finding]]:
    topics: dict[str, list[Finding]] = {}
    topic = "The five tasks"
    for finding in findings:
        topic = TOPICS.get(finding.id, topic)
        topics.setdefault(topic, []).append(finding)
    return topics
