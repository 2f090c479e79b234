"""Training mixes that hold a task back or push it first, and curricula made of them."""

import re
from collections.abc import Callable

import numpy as np
from numpy.random import Generator

from carrylens.arithmetic.addition import carries
from carrylens.arithmetic.addition.samplers import redraw
from carrylens.arithmetic.questions import Questions
from carrylens.arithmetic.tasks import FORCED, NINE, QUIET
from carrylens.support.errors import InputError


def _no_carry(rng: Generator, questions: Questions) -> Questions:
    """BaseAdd alone: no column forces a carry."""
    return redraw(rng, questions, carries.force_carry(questions), QUIET)


def _no_cascade(rng: Generator, questions: Questions) -> Questions:
    """UseSum9 held back: no carry crosses a Sum9 column."""
    return redraw(rng, questions, carries.depth(questions)[:, 1:] >= 2, QUIET)


def _carries(rng: Generator, questions: Questions) -> Questions:
    """UseForceCarry pushed: half the columns are made to force a carry, and none cascades."""
    return _no_cascade(rng, redraw(rng, questions, rng.random(questions.a.shape) < 0.5, FORCED))


def _cascades(rng: Generator, questions: Questions) -> Questions:
    """UseSum9 pushed: every carry lands on a Sum9 column, and half the other columns are Sum9 too.

    UseForceCarry cannot be removed outright, since a cascade starts with one. It is left with
    a single form, 9 + 1.
    """
    nines = rng.random(questions.a.shape) < 0.5
    forced = carries.force_carry(questions)
    for column in range(1, questions.digits):
        nines[:, column] |= forced[:, column - 1] & ~nines[:, column - 1]
    return redraw(rng, questions, nines, NINE)


# Each turns uniform questions into its own.
MIXES: dict[str, Callable[[Generator, Questions], Questions]] = {
    "uniform": lambda rng, questions: questions,
    "no-carry": _no_carry,
    "no-cascade": _no_cascade,
    "carries": _carries,
    "cascades": _cascades,
}


def parse_curriculum(text: str) -> list[tuple[str, int]]:
    """Read "no-carry:300,no-cascade:600" as mixes, each with the step before which it applies."""
    stages = []
    for stage in filter(None, re.split(r"[,;]", "".join(text.lower().split()))):
        mix, _, until = stage.partition(":")
        if mix not in MIXES or not re.fullmatch(r"[0-9]{1,100}", until):
            raise InputError(
                f"a curriculum stage is MIX:UNTIL_STEP, not {stage!r}; the mixes are "
                f"{', '.join(MIXES)}"
            )
        stages.append((mix, int(until)))
    if np.any(np.diff([0, *(until for _, until in stages)]) <= 0):
        raise InputError(f"the steps of the curriculum {text!r} must be positive and rise")
    return stages
