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
from carrylens.reporting import naming, signed_story, story
from carrylens.reporting.figure import COMPUTING, DETAILS, LEARNING, OPENING, Figure, Placed
from carrylens.reporting.headings import Statement
from carrylens.reporting.learning_sections import HISTORY

MAX_RECIPES_DRAWN = 6
Teller = Callable[[Group, Sequence[Finding]], Iterable[Statement]]


@dataclass(frozen=True)
class Section:
    """Between the opening and the paper's scorecard: some statements, figures, and our claims."""

    id: str  # as in `Figure.section`
    title: str
    of_adder: Teller
    with_signs: Teller
    claims: str = ""  # findings of this `Finding.section` end it, and stay out of the scorecard

    def statements(self, group: Group, findings: Sequence[Finding]) -> Iterable[Statement]:
        return (self.with_signs if group.is_labelled else self.of_adder)(group, findings)


SECTIONS = (
    Section(
        LEARNING, "When the digits are learnt, and why", story.of_learning, signed_story.of_learning
    ),
    Section(
        COMPUTING,
        "What the model computes",
        story.of_computing,
        signed_story.of_computing,
        claims=rule.SECTION,
    ),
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
    """The report tells of one recipe. Next come those that do other operations."""
    first = _one_of_each_kind(groups)
    return [*first, *(group for group in groups if all(group is not other for other in first))]


def _one_of_each_kind(groups: Sequence[Group]) -> list[Group]:
    """For each set of operations, the recipe that has most to tell; and the best of these first."""
    kinds: dict[tuple[str, ...], Group] = {}
    for group in sorted(groups, key=_worth_telling, reverse=True):
        kinds.setdefault(tuple(each.name for each in naming.operations(group)), group)
    return list(kinds.values())


def _worth_telling(group: Group) -> tuple[bool, ...]:
    """It has learnt its operations, has a history, and is one that the paper is about."""
    learnt = [bool(part.adding) for part in story.parts_with(group)]
    return all(learnt), any(learnt), group.has(*HISTORY), not group.is_labelled


def main_results(groups: Sequence[Group], findings: Sequence[Finding]) -> list[Statement]:
    """The first screen: the main recipe's results, and a word on those with other operations."""
    main, *others = _one_of_each_kind(groups)
    found = (signed_story if main.is_labelled else story).main_results(main, findings)
    for group in others:
        titles = " and ".join(each.title for each in naming.operations(group))
        number = [other.name for other in groups].index(group.name) + 1
        heading = f"The recipe {group.name} is for {titles}."
        text = story.accuracy_in_words(group) + story.seen_caveat(group)
        found.append(Statement(heading, text, f"recipe-{number}"))
    return found


def place_figures(
    groups: Sequence[Group], figures_of: Callable[[Group, Sequence[Group]], Iterable[Figure]]
) -> Iterator[Placed]:
    """A section has the main recipe's figures, and those that only another recipe can give.

    All others go among the details.
    """
    numbers = {group.name: number for number, group in enumerate(groups, 1)}
    ordered, told_by = main_first(groups), dict[str, str]()
    for group in ordered[:MAX_RECIPES_DRAWN]:
        number, is_main = numbers[group.name], group is ordered[0]
        for figure in figures_of(group, ordered):
            is_told = told_by.setdefault(figure.name, group.name) != group.name
            is_aside = is_told or (figure.section == OPENING and not is_main)
            name = figure.full_name
            file, anchor = f"{number}-{group.name}-{name}", f"chart-{number}-{name}"
            yield Placed(figure, group.name, file, anchor, DETAILS if is_aside else figure.section)


def by_topic(findings: Sequence[Finding]) -> dict[str, list[Finding]]:
    topics: dict[str, list[Finding]] = {}
    topic = "The five tasks"
    for finding in findings:
        topic = TOPICS.get(finding.id, topic)
        topics.setdefault(topic, []).append(finding)
    return topics
