"""The operations that a checkpoint says it was trained on: by a word, by shares or by name."""

import re
from pathlib import Path

from carrylens.arithmetic.operations.choices import ADD, CHOICES, MIXED
from carrylens.arithmetic.operations.subtracting import SUBTRACTION
from carrylens.exchange.stored.options import Option, Options, StatedConfig
from carrylens.support.errors import InputError

FILE_NAME = "file name"
SHARES = ("perc_add", "perc_sub", "perc_mult")  # quanta_maths's, in percent of its questions
STATING_OPERATIONS = ("operation", "task", "model_name", FILE_NAME, *SHARES)

_MULTIPLY = "multiply"
_WORDS = {
    **dict.fromkeys(["add", "addition", "+", "x+y"], ADD),
    **dict.fromkeys(["subtract", "subtraction", "sub", "-", "x-y"], SUBTRACTION.name),
    **dict.fromkeys(["mixed", "mix"], MIXED),
    # quanta_maths's `mas` models multiply, add and subtract.
    **dict.fromkeys(["multiply", "multiplication", "mul", "mas", "*", "x*y"], _MULTIPLY),
}
# As in ins1_mix_d6_l3_h4_t40K_s372001: the operation, digits, layers and heads.
_QUANTA_NAME = re.compile(r"(?<![a-z])(add|sub|mix|mul|mas)_d[0-9]+_l[0-9]+_h[0-9]+")


def options_in_name(path: Path) -> list[Option]:
    """quanta_maths names either the file or its folder after the model."""
    for name in (path.name, path.absolute().parent.name):
        if _QUANTA_NAME.search(name):
            return [Option(FILE_NAME, name, "its path")]
    return []


def stated_operation(stated: StatedConfig, options: Options) -> str:
    """Addition, if nothing is stated. Statements that disagree are refused."""
    said = _statements(stated, options)
    for where, operation in said.items():
        if operation == _MULTIPLY:
            raise InputError(
                f"it has {where}, and carrylens has no multiplication. To study only its sums "
                f"and differences, give --operation {MIXED}"
            )
        if operation not in CHOICES:
            raise InputError(f"it has {where}; give --operation as one of {', '.join(CHOICES)}")
    if len(set(said.values())) > 1:
        each = ", and ".join(f"{operation} by {where}" for where, operation in said.items())
        raise InputError(f"its operation is {each}; say which is right with --operation")
    return next(filter(None, said.values()), ADD)


def _statements(stated: StatedConfig, options: Options) -> dict[str, str | None]:
    """The operation that each statement names, or None if we cannot read it."""
    said: dict[str, str | None] = {}
    if stated.operation is not None:
        said[str(options["operation"])] = _WORDS.get(stated.operation.strip().lower())
    if shares := [str(options[name]) for name in SHARES if name in options]:
        said[", ".join(shares)] = _by_shares(stated)
    # These are free text, and as a rule about something else.
    if "task" in options and (word := str(options["task"].value).lower()) in _WORDS:
        said[str(options["task"])] = _WORDS[word]
    for name in ("model_name", FILE_NAME):
        if name in options and (match := _QUANTA_NAME.search(str(options[name].value))):
            said[str(options[name])] = _WORDS[match[1]]
    return said


def _by_shares(stated: StatedConfig) -> str | None:
    """A share that is left out is what remains of 100. Sums have the first claim to that."""
    if stated.perc_mult:
        return _MULTIPLY
    sums = 100 - (stated.perc_sub or 0) if stated.perc_add is None else stated.perc_add
    differences = 100 - sums if stated.perc_sub is None else stated.perc_sub
    if sums and differences:
        return MIXED
    if differences:
        return SUBTRACTION.name
    return ADD if sums else None
