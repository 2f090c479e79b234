"""Claims about the phase changes of 15-digit addition."""

from collections.abc import Sequence

from carrylens.arithmetic.tasks import BASE_ADD, USE_FORCE_CARRY
from carrylens.evidence import tables
from carrylens.evidence.finding import Claim, Evidence, Needs
from carrylens.evidence.needs import HISTORY, no_history, not_ordinary, too_coarse
from carrylens.evidence.over_seeds import Outcome, share_of_cases
from carrylens.evidence.parts import NEARLY_ALL
from carrylens.evidence.results import Group, Results
from carrylens.experiments.paper.claims.digit_order import SEPARABLE, own_changes
from carrylens.instruments.learning.phases import distinct_moments, main_changes, place_name

DIGITS = 15
PLACES = DIGITS + 1


def _other_length(group: Group) -> str | None:
    if not no_history(group) and group.digits != DIGITS:
        return f"It needs {DIGITS}-digit runs, as in the full study (--preset full)."
    return not_ordinary(group) or too_coarse(group)


def _sixteen_changes(group: Group, _: Sequence[Group]) -> Evidence:
    def told_apart(run: Results) -> list[Outcome]:
        moments = distinct_moments(main_changes(run[tables.CHANGES], DIGITS))
        return [change < moments for change in range(PLACES)]

    present, apart = own_changes(group)
    moments = share_of_cases(
        "Largest set of main changes that are all separable, as a share of 16",
        NEARLY_ALL,
        group,
        told_apart,
    )
    return Evidence(
        f"In the median seed, {present.value * PLACES:g} of the {PLACES} digits have a phase "
        f"change, and {moments.value * PLACES:g} of those changes can all be told apart in time.",
        (present, moments, apart.aside()),
    )


def _baseadd_at_once(group: Group, _: Sequence[Group]) -> Evidence:
    def together(run: Results) -> list[Outcome]:
        """For each column, whether it is part of the busiest moment of BaseAdd changes."""
        columns = [place_name(p) for p in range(DIGITS)]  # the leading place has none to add
        changes = run[tables.CHANGES]
        changes = changes[changes.curve.isin(columns) & (changes.task == BASE_ADD)]
        moments = [
            set(changes.curve[(changes.onset <= step) & (step <= changes.end)])
            for step in changes.step
        ]
        busiest = max(moments, key=len, default=set())
        return [column in busiest for column in columns]

    def carries(run: Results) -> list[Outcome]:
        tasks = main_changes(run[tables.CHANGES], DIGITS).task
        return [task == USE_FORCE_CARRY for task in tasks[1:]]

    at_once = share_of_cases(
        "Columns whose BaseAdd changes share one moment", NEARLY_ALL, group, together
    )
    rest = share_of_cases(
        "Places 1 to 15 whose main change is UseForceCarry", NEARLY_ALL, group, carries
    )
    return Evidence(
        f"At most {at_once} of the columns learn BaseAdd at any one time, and UseForceCarry is "
        f"behind the main change of {rest} of the places that take a carry.",
        (at_once, rest),
    )


_FIFTEEN = Needs(HISTORY, _other_length, presets=("fifteen",))

FIFTEEN_DIGITS = Claim(
    "fifteen-digits",
    "1, 2.7",
    "Adding 15-digit numbers gives 16 separate phase changes.",
    "At least 90% of the 16 places have a detected change, and at least 90% have a largest change "
    f"in one set whose changes are all separable from one another. {SEPARABLE}",
    _FIFTEEN,
    _sixteen_changes,
)
BASEADD_AT_ONCE = Claim(
    "baseadd-at-once",
    "2.7",
    "One of those changes is BaseAdd in all columns together; the other 15 are UseForceCarry.",
    "At some moment, at least 90% of the columns are between the onset and the end of a change "
    "due to BaseAdd; and at 90% of places 1 to 15, the largest change is due to UseForceCarry.",
    _FIFTEEN,
    _baseadd_at_once,
)
