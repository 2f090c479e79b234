"""The neighbourhoods of a place: all that a model with a window of 1 can see when it writes there.

Place p is written from the position of column p - 1. So the model sees the *low* column p - 2, the
*middle* column p - 1 and the *top* column p, with the answer digits of the first two. Those digits
follow from the three columns and the carry into the low one. A case is `[carry, low, middle, top]`.

The two digits of a column share a position, so one layer cannot tell 3 + 5 from 5 + 3. A column
therefore has 55 cases, and not 100.
"""

import math
from dataclasses import dataclass

import numpy as np

from carrylens.arithmetic.operations.operation import PLUS
from carrylens.arithmetic.questions import Integers
from carrylens.model.fast.support import ANY_VALUE, PROVABLE, Supported, unsupported
from carrylens.model.layout import OP, START, Layout
from carrylens.model.transformer import Model
from carrylens.proof.tables import MAX_WEIGHT, UnprovableError

WRONG, UNDECIDED, RIGHT = 0, 1, 2  # the verdicts on a case, as they are stored

# The cases of a column. The first is 0 + 0, which also stands for a column that the sum lacks.
SMALLER, LARGER = np.triu_indices(10)
TOTAL = SMALLER + LARGER

_SUPPORTED: Supported = {
    **PROVABLE,
    "layer_norm": ANY_VALUE,
    "positions": ("coupled",),
    "window": (1,),
}


@dataclass(frozen=True)
class Neighbourhoods:
    """Every case at one place. A *row* is one token at one position.

    The first three axes of a case are flattened into one, called *lower*. The model then reads the
    rows `lower[i] + top[j]`, from the row `reader[i]`, and should write `digit[i, j]`.
    """

    tokens: Integers  # [row]
    positions: Integers  # [row]
    lower: Integers  # [lower, row] how often each row is seen, leaving out the top column
    top: Integers  # [top, row] the same for the top column
    reader: Integers  # [lower]
    digit: Integers  # [lower, top]


def require_local(model: Model) -> None:
    """Refuse a model whose digit could depend on more than a neighbourhood."""
    layout = model.config.layout
    if settings := unsupported(model.config, _SUPPORTED):
        faults = " and ".join(f"{name}={value}" for name, value in settings.items())
        raise UnprovableError(
            "to prove long sums, certify needs one ReLU layer, coupled positions and a window of "
            f"1, and this model has {faults}"
        )
    first = layout.positions[0]
    is_units_first = layout.positions == tuple(range(first, first + layout.digits + 1))
    if not is_units_first or not layout.slots[first].isdigit() or layout.hidden_places:
        raise UnprovableError(
            "to prove long sums, certify needs a layout that ends in a sign and then the answer, "
            "units first and with no digit hidden, as '12 a 10 b 11 ~c' does"
        )
    if not all(weight.abs().max() <= MAX_WEIGHT for weight in model.weights.values()):
        raise UnprovableError(
            f"certify takes weights up to {MAX_WEIGHT:,}, and this model has larger"
        )


def shape(digits: int, place: int) -> tuple[int, ...]:
    """Of the cases that can occur. No carry enters the units, and a missing column has one case."""
    columns = range(place - 2, place + 1)
    return (2 if place > 2 else 1, *(len(TOTAL) if 0 <= c < digits else 1 for c in columns))


def ways(cases: int) -> Integers:
    """How many pairs of digits each case of a column stands for."""
    return np.where(SMALLER == LARGER, 1, 2)[:cases]


def neighbourhoods(layout: Layout, place: int) -> Neighbourhoods:
    *lower_shape, tops = shape(layout.digits, place)
    carry, low, middle = np.indices(lower_shape).reshape(3, -1)
    top = np.arange(tops)
    low_sum = TOTAL[low] + carry
    middle_sum = TOTAL[middle] + low_sum // 10
    digit = (TOTAL[top] + middle_sum[:, None] // 10) % 10

    # The token in each slot, case by case. A slot that is seen and is not here raises an error.
    in_lower = {slot: np.full_like(low, int(slot)) for slot in layout.slots if slot.isdigit()}
    in_lower[OP] = np.full_like(low, PLUS)
    for column, case, total in ((place - 2, low, low_sum), (place - 1, middle, middle_sum)):
        in_lower[f"a{column}"], in_lower[f"b{column}"] = SMALLER[case], LARGER[case]
        in_lower[f"c{column}"] = total % 10
    in_top = {f"a{place}": SMALLER[top], f"b{place}": LARGER[top]}

    seen = _seen(layout, place)
    in_slot = in_lower | in_top
    rows = sorted({(int(t), position) for slot, position in seen for t in set(in_slot[slot])})
    tokens, positions = np.array(rows).T

    def is_row(slot: str, position: int) -> Integers:
        return np.asarray((in_slot[slot][:, None] == tokens) & (positions == position), int)

    lower_counts = np.zeros((math.prod(lower_shape), len(rows)), int)
    top_counts = np.zeros((tops, len(rows)), int)
    for slot, position in seen:
        counts = top_counts if slot in in_top else lower_counts
        counts += is_row(slot, position)
    reader = is_row(*seen[-1]).argmax(1)
    return Neighbourhoods(tokens, positions, lower_counts, top_counts, reader, digit)


def _seen(layout: Layout, place: int) -> list[tuple[str, int]]:
    """The slots in the window, with their positions. The last is the one that reads."""
    positions = layout.coupled_positions[: layout.positions[place] + 1]
    return [
        (slot, position)
        for slot, position in zip(layout.slots, positions, strict=False)
        if abs(position - positions[-1]) <= 1 or position == START
    ]
