"""An experiment: all that a study needs to know to answer one question.

Each is one value in a folder of `experiments/`. Nothing below that folder names any of them.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import reduce

from carrylens.evidence.finding import Claim
from carrylens.evidence.measurement import Measurement
from carrylens.evidence.subject import QUESTIONS
from carrylens.evidence.tables import ACCURACY
from carrylens.reporting.outline import Page
from carrylens.studies.planning.request import Request
from carrylens.studies.stored.folder import Member


@dataclass(frozen=True, eq=False)
class Experiment:
    name: str  # it follows `study --preset`, and is stored in study.json
    plan: Callable[[Request], list[Member]]  # the runs. It refuses what it cannot honour
    tables: tuple[Measurement, ...]  # to measure of each run, besides its accuracy
    claims: tuple[Claim, ...]
    page: Page
    includes: tuple["Experiment", ...] = ()  # they share its runs and its page
    questions: int = QUESTIONS  # behind each run's accuracy
    other_presets: tuple[str, ...] = ()  # they choose it too, and its plan tells them apart

    def __post_init__(self) -> None:
        for claim in self.claims:
            for table in claim.needs.tables:
                if table not in self.all_tables:
                    raise ValueError(
                        f"{claim.id} reads {table.name}: add it to {self.name}'s tables"
                    )

    @property
    def all_tables(self) -> tuple[Measurement, ...]:
        included = [table for other in self.includes for table in other.all_tables]
        return tuple(dict.fromkeys([ACCURACY, *self.tables, *included]))

    @property
    def all_claims(self) -> tuple[Claim, ...]:
        return (*self.claims, *(claim for other in self.includes for claim in other.all_claims))

    @property
    def whole_page(self) -> Page:
        return reduce(Page.joined, (other.whole_page for other in self.includes), self.page)

    def usual_tables(self, member: Member) -> tuple[Measurement, ...]:
        """What a run gets unless the plan says otherwise: all that can be measured of it."""
        return tuple(m for m in self.all_tables if m.applies_to(member.recipe, member.history))


@dataclass(frozen=True)
class Plan:
    """What one study is. It is stored in study.json."""

    experiment: Experiment
    members: tuple[Member, ...]  # each with its tables
    questions: int  # behind each run's accuracy


def make_plan(experiment: Experiment, request: Request) -> Plan:
    members = tuple(
        replace(member, tables=member.tables or experiment.usual_tables(member))
        for member in experiment.plan(request)
    )
    return Plan(experiment, members, experiment.questions)
