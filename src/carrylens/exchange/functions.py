"""Make a model of a user's function of two numbers, and see whether it does what it is said to."""

import inspect
from collections.abc import Callable
from typing import Any

import numpy as np

from carrylens.errors import InputError
from carrylens.exchange.scoring import WORKS, in_words, uniform_questions
from carrylens.model.batch import wanted_digits
from carrylens.model.layout import Layout
from carrylens.model.wrapped.config import WrappedConfig
from carrylens.model.wrapped.models import TAKES_THREE, WrappedFunction
from carrylens.operations.choices import CHOICES, MIXED, is_of
from carrylens.operations.operation import MINUS

REPEATED_QUESTIONS = 37
QUESTIONS = 100  # for each operation; few, as a function answers one at a time
_NAMES_OF_OP = ("op", "operator", "operation", "symbol", "sign")


def wrap_function(
    function: Callable[..., Any], digits: int | None, operation: str
) -> WrappedFunction:
    if digits is None:
        raise InputError("say how many digits each number has, as in digits=5")
    model = _as_model(function, digits, operation)
    _require_fitting_arguments(model)
    questions = uniform_questions(model.config.layout, REPEATED_QUESTIONS)
    if not np.array_equal(model.said(questions), model.said(questions)):
        raise InputError(
            "the function gives different answers to the same question. Turn off dropout with "
            "model.eval(), and take the likeliest token instead of sampling"
        )
    return model


def function_doubt(model: WrappedFunction) -> str | None:
    """A warning if it does another operation, drops the leading digit or sign, or mostly fails."""
    layout = model.config.layout
    questions = uniform_questions(layout, QUESTIONS * len(layout.operations))
    said = model.said(questions)
    right = said == wanted_digits(layout, questions).numpy()  # [question, place]
    shares = [float(right[is_of(each, questions)].all(1).mean()) for each in layout.operations]
    gets = f"the function gets {in_words(layout, shares, 0)} right"
    if not layout.has_sign:
        gets = f"the function gets {shares[0]:.0%} of {QUESTIONS} answers right"
        if not said[:, -1].any() and right[:, :-1].all(1).mean() >= WORKS:
            return (
                f"{gets}, as it never gives a leading carry digit. If its model has none, wrap "
                "the module itself with a layout that leaves that slot out"
            )
    if min(shares) < WORKS and (hint := _other_operation(model)):
        return f"{gets}, but {hint}"
    if layout.has_sign and questions.is_difference.any() and MINUS not in said[:, -1]:
        return (
            f"{gets}, and never gives a negative number. carrylens asks all differences, and "
            "expects -333 for 123 - 456"
        )
    if min(shares) >= WORKS:
        return None
    advice = f". {TAKES_THREE}" if model.takes_symbol else ""
    return (
        f"{gets}; unless it is meant to be that weak, check digits, and how it pads, orders and "
        f"reads them{advice}"
    )


def _as_model(function: Callable[..., Any], digits: int, operation: str) -> WrappedFunction:
    layout = Layout.parse("standard", digits, operation)
    outputs = layout.outputs + 1  # the last stands for no answer
    config = WrappedConfig(layout, layout.vocabulary, outputs, is_function=True)
    return WrappedFunction(config.as_config(), function, takes_symbol=len(layout.operations) > 1)


def _require_fitting_arguments(model: WrappedFunction) -> None:
    """With its arguments in another order, a function that builds a prompt would not even fail."""
    try:
        arguments = list(inspect.signature(model.function).parameters.values())
    except (TypeError, ValueError):  # some built-in functions have no signature
        return
    names = [argument.name for argument in arguments]
    ops = [argument for argument in arguments[:3] if argument.name in _NAMES_OF_OP]
    takes = f"the function takes ({', '.join(names)})"
    if model.takes_symbol and ops and ops[0] not in arguments[1:2]:
        raise InputError(f"{takes}. {TAKES_THREE}")
    if not model.takes_symbol and len(names) > 2 and ops and ops[0].default is ops[0].empty:
        raise InputError(
            f"{takes}, and not two integers. For f(a, op, b), give operation='{MIXED}'"
        )


def _other_operation(model: WrappedFunction) -> str | None:
    if model.takes_symbol:
        return None
    for operation in CHOICES[MIXED]:
        if operation is not model.config.operation:
            other = _as_model(model.function, model.config.digits, operation.name)
            layout = other.config.layout
            questions = uniform_questions(layout, QUESTIONS)
            right = other.said(questions) == wanted_digits(layout, questions).numpy()
            if (share := right.all(1).mean()) >= WORKS:
                return f"{share:.0%} with operation='{operation.name}'"
    return None
