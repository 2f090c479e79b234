"""Claims about the phase changes of 15-digit addition."""

from collections.abc import Sequence

import numpy as np

from carrylens.addition.tasks import BASE_ADD, USE_FORCE_CARRY
from carrylens.analysis.phases import distinct_moments, main_changes, place_name
from carrylens.analysis.results import Group, Results
from carrylens.claims.digit_order import own_changes
from carrylens.claims.finding import Claim, Evidence, Needs
from carrylens.claims.needs import HISTORY, no_history, not_ordinary, too_coarse
from carrylens.claims.parts import NEARLY_ALL, mean_part

DIGITS = 15
PLACES = DIGITS + 1


def _other_length(group: Group) -> str | None:
    if not no_history(group) and group.digits != DIGITS:
        return f"It needs {DIGITS}-digit runs, as in the full study (--preset full)."
    return not_ordinary(group) or too_coarse(group)


def _sixteen_changes(group: Group, _: Sequence[Group]) -> Evidence:
    present, apart = own_changes(group)
    moments = mean_part(
        "Largest set of main changes that are all separable, as a share of 16",
        NEARLY_ALL,
        group,
        lambda run: distinct_moments(main_changes(run["changes"], DIGITS)) / PLACES,
    )
    return Evidence(
        f"On average {present.effect * PLACES:.1f} of the {PLACES} digits have a phase change. "
        f"{apart} of the pairs are separable, and they fall at {moments.effect * PLACES:.1f} "
        "distinct times.",
        (present, apart, moments.aside()),
    )


def _baseadd_at_once(group: Group, _: Sequence[Group]) -> Evidence:
    def together(run: Results) -> float:
        columns = [place_name(p) for p in range(DIGITS)]  # the leading place has none to add
        changes = run["changes"][lambda table: table.curve.isin(columns) & (table.task == BASE_ADD)]
        busiest = (
            changes[(changes.onset <= s) & (s <= changes.end)].curve.nunique() for s in changes.step
        )
        return max(busiest, default=0) / DIGITS

    def carries(run: Results) -> float:
        tasks = main_changes(run["changes"], DIGITS).task
        return float(np.sum(tasks[1:] == USE_FORCE_CARRY)) / DIGITS

    at_once = mean_part(
        "Columns whose BaseAdd changes share one moment", NEARLY_ALL, group, together
    )
    rest = mean_part(
        "Places 1 to 15 whose main change is UseForceCarry", NEARLY_ALL, group, carries
    )
    return Evidence(
        f"At most {at_once} of the columns learn BaseAdd at any one time, and UseForceCarry is "
        f"behind the main change of {rest} of the places that take a carry.",
        (at_once, rest),
    )


_FIFTEEN = Needs(("fifteen",), HISTORY, _other_length)

FIFTEEN_DIGITS = Claim(
    "fifteen-digits",
    "1, 2.7",
    "Adding 15-digit numbers gives 16 separate phase changes.",
    "As for digit-phases: at least 90% of the 16 places have a detected change, and the largest "
    "changes of most pairs of places are separable.",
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
