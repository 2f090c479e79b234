"""A layout as a user or a config gives it, with the other tool's token ids."""

from contextlib import suppress

from carrylens.arithmetic.operations.choices import ADD, CHOICES, operations_named
from carrylens.arithmetic.operations.operation import MINUS, PLUS
from carrylens.arithmetic.questions import SHORT_DIGITS
from carrylens.model.layout import OP, SIGNED_LAYOUTS, Layout
from carrylens.model.token_ids import TokenIds
from carrylens.support.errors import InputError

_SIGNED = (
    f"A model that subtracts is read as in '{SIGNED_LAYOUTS['standard']}', where op and sign hold "
    "+ or -, and c has one digit more than a. If yours answers in another way, wrap a function "
    "that calls it"
)


def given_operation(operation: str | None) -> str:
    if operation is None:
        return ADD
    if not isinstance(operation, str):
        raise InputError(f"operation is one of {', '.join(CHOICES)}, not {operation!r}")
    operations_named(operation)
    return operation


def needs_sign(operation: str) -> bool:
    return Layout.parse("standard", 1, operation).has_sign


def parse_layout(text: str, digits: int | None, operation: str) -> Layout:
    """Slots carry their own count of digits, which must agree with any that is given."""
    try:
        layout = Layout.parse(text, 1 if digits is None else digits, operation)
    except InputError as error:
        if not needs_sign(operation):
            raise
        raise InputError(f"{error}. {_SIGNED}") from None
    if digits not in (None, layout.digits):
        raise InputError(f"the layout has {layout.digits} digits, not {digits}")
    return layout


def possible_layouts(text: str, operation: str) -> list[Layout]:
    """What a shorthand may stand for, the longest first. With `c1 c0` that is 2 digits, or 1."""
    layouts = []
    for digits in range(SHORT_DIGITS, 0, -1):
        with suppress(InputError):
            layouts.append(Layout.parse(text, digits, operation))
    return layouts or [parse_layout(text, None, operation)]  # which then says what is wrong


def require_signs_free(ours: Layout, ids: TokenIds, argument: str) -> None:
    """If "=" has the id that we would take for a sign, the model's signs must lie elsewhere."""
    if OP in ours.slots and not ids.signs and {str(PLUS), str(MINUS)} & set(ours.slots):
        plus, minus = ids.order(ours.vocabulary)[PLUS : MINUS + 1]
        raise InputError(
            f"the slots op and sign hold {plus} for + and {minus} for -, and the layout "
            f"'{ids.theirs(ours)}' has another use for one of those. Give the model's own ids for "
            f"the two signs as {argument}"
        )
