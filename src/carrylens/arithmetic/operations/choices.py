"""The values of the setting `operation`, and questions in which each row has its own."""

from collections.abc import Callable, Sequence

import numpy as np
from numpy.random import Generator

from carrylens.arithmetic.operations.adding import ADDITION
from carrylens.arithmetic.operations.operation import Operation
from carrylens.arithmetic.operations.subtracting import SUBTRACTION
from carrylens.arithmetic.questions import Depths, Digits, Mask, Questions, SomeIntegers
from carrylens.arithmetic.tasks import task_named
from carrylens.support.errors import InputError

ADD, MIXED = ADDITION.name, "mixed"
CHOICES: dict[str, tuple[Operation, ...]] = {
    ADD: (ADDITION,),
    SUBTRACTION.name: (SUBTRACTION,),
    MIXED: (ADDITION, SUBTRACTION),
}


def operations_named(name: str) -> tuple[Operation, ...]:
    if name not in CHOICES:
        raise InputError(f"unknown operation {name!r}; choose from {', '.join(CHOICES)}")
    return CHOICES[name]


def operations_in(questions: Questions) -> tuple[Operation, ...]:
    """Those that some of the questions ask for. No questions at all count as sums."""
    differences = questions.is_difference
    if not differences.any():
        return (ADDITION,)
    return (SUBTRACTION,) if differences.all() else CHOICES[MIXED]


def own_task(
    operations: Sequence[Operation], typed: str, among: Sequence[str]
) -> tuple[Operation, str]:
    """The operation that has a task of this name, and the task's name in addition."""
    known = {each.task_names[task]: (each, task) for each in operations for task in among}
    return known[task_named(typed, list(known))]


def is_of(operation: Operation, questions: Questions) -> Mask:
    return questions.is_difference if operation is SUBTRACTION else ~questions.is_difference


def rows_of(operation: Operation, questions: Questions) -> Questions:
    return questions[is_of(operation, questions)]


def posed(rng: Generator, operations: Sequence[Operation], sums: Questions) -> Questions:
    """Each sum as a question of one of these operations, picked at random."""
    if len(operations) == 1:
        return operations[0].posed(sums)
    minus = rng.random(len(sums)) < 0.5
    both = sums.with_columns(SUBTRACTION.posed(sums), minus[:, None])
    return Questions(both.a, both.b, minus)


def answer(questions: Questions) -> Digits:
    """`[question, place]`: the true digits, and last the sign's token."""
    return _by_row(questions, lambda operation: operation.answer(questions))


def depth(questions: Questions) -> Depths:
    return _by_row(questions, lambda operation: operation.depth(questions))


def _by_row(questions: Questions, compute: Callable[[Operation], SomeIntegers]) -> SomeIntegers:
    found = [compute(operation) for operation in operations_in(questions)]
    if len(found) == 1:
        return found[0]
    of_sums, of_differences = found
    return np.where(questions.is_difference[:, None], of_differences, of_sums)
