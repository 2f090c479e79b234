"""The paper's section 2.6 as a model that predicts: in which round can each task be learnt?

Like a piece of its speed jigsaw, a task is placed in the round after all that it needs is placed.
"""

from dataclasses import dataclass
from fractions import Fraction
from graphlib import TopologicalSorter

from carrylens.arithmetic.addition.shares import case_shares
from carrylens.arithmetic.tasks import (
    BASE_ADD,
    BASE_TASKS,
    DIGIT_TASKS,
    FORCE_CARRY,
    SUM9,
    USE_FORCE_CARRY,
    USE_SUM9,
)

# A task and where it is: the column of a base task, the place that a compound task changes.
Slot = tuple[str, int]


@dataclass(frozen=True)
class Piece:
    task: str
    place: int
    round: int  # from 1
    accuracy: Fraction  # of this place's digit on uniform questions, once the round is over


def dependencies(digits: int) -> dict[Slot, set[Slot]]:
    """What each task needs, by the paper's sections 2.2, 2.4 and 2.6."""
    needs: dict[Slot, set[Slot]] = {(t, c): set() for t in BASE_TASKS for c in range(digits)}
    for place in range(1, digits + 1):
        # Adding 1 takes a digit to add it to, and word of the carry from the column below.
        needs[USE_FORCE_CARRY, place] = {(BASE_ADD, place), (FORCE_CARRY, place - 1)}
        # The paper's column ordering: a column waits for the one below to carry properly.
        needs[USE_FORCE_CARRY, place] |= {(USE_FORCE_CARRY, place - 1)}
    for place in range(2, digits + 1):
        # Passing a carry on takes a place that can receive one, and the cascade up to below it.
        needs[USE_SUM9, place] = {(USE_FORCE_CARRY, place), (SUM9, place - 1)}
        needs[USE_SUM9, place] |= {(USE_SUM9, place - 1)}
    return {slot: wanted & needs.keys() for slot, wanted in needs.items()}


def schedule(digits: int) -> list[Piece]:
    needs, rounds = dependencies(digits), dict[Slot, int]()
    for slot in TopologicalSorter(needs).static_order():
        rounds[slot] = 1 + max((rounds[needed] for needed in needs[slot]), default=0)

    def accuracy(place: int, by: int) -> Fraction:
        # A task with no slot is worth nothing there, or is the leading digit's 0, which is free.
        placed = [task for task in DIGIT_TASKS if rounds.get((task, place), 0) <= by]
        return sum((case_shares(place)[task] for task in placed), Fraction())

    return [Piece(task, place, at, accuracy(place, at)) for (task, place), at in rounds.items()]
