"""From the ranges of the neurons to those of the margins. Axes as in `tables.py`."""

import numpy as np

from carrylens.proof.bounds import OpenPositions, ranges, spread
from carrylens.proof.boxes import Ints, kernel
from carrylens.proof.tables import Floats, Reader, Units


@kernel
def rivals_left(
    reader: Reader, units: Units, sums: Floats, free: OpenPositions, low: Floats, high: Floats
) -> tuple[Ints, bool]:
    """The margins that are not proved positive, and whether one of them is proved negative.

    With a line in place of each ReLU, a margin is a unit like any other, in which terms can cancel.
    """
    rivals, left, beaten = _open_rivals(units.out, low, high), 0, False
    if len(rivals):
        factors, gaps = _lines(units.out, low, high, rivals)
        value, constant = _combined(units, factors, free.rows, np.int64(0))  # type: ignore[arg-type]
        known = np.zeros((len(sums), len(rivals) + 1))
        for h in range(len(sums)):
            known[h, -1] = sums[h, -1]
            for i in range(len(rivals)):
                total = 0.0
                for u in range(factors.shape[1]):
                    total += factors[i, u] * sums[h, u]
                known[h, i] = total
        least, most = ranges(constant, known, spread(reader, value, free), reader.tolerance)
        for i in range(len(rivals)):
            beaten |= most[i] + gaps[1, i] < 0
            if least[i] + gaps[0, i] <= 0:
                rivals[left], left = rivals[i], left + 1
    return rivals[:left], beaten


@kernel
def narrowed(units: Units, low: Floats, high: Floats, rivals: Ints) -> Units:
    """The same margins within a box, with only the neurons whose sign is open there."""
    neurons, count = units.out.shape[1], 0
    factors, kept = np.zeros((len(rivals), len(low))), np.zeros(neurons, np.int64)
    for i, rival in enumerate(rivals):
        factors[i, neurons + rival] = 1
        for m in range(neurons):
            if low[m] >= 0:  # it always fires, so its ReLU changes nothing
                factors[i, m] = units.out[rival, m]
    for m in range(neurons):
        matters = False
        for rival in rivals:
            matters |= units.out[rival, m] != 0
        if matters and low[m] < 0 < high[m]:
            kept[count], count = m, count + 1
    # Blank neurons round the units up to sixteens, as loops this short cannot afford a remainder.
    room = count + -(count + len(rivals)) % 16
    every_row = np.zeros(units.value.shape[1], np.int64)
    for r in range(len(every_row)):
        every_row[r] = r
    value, constant = _combined(units, factors, every_row, room)
    out = np.zeros((len(rivals), room))
    for j in range(count):
        constant[j] = units.constant[kept[j]]
        for i, rival in enumerate(rivals):
            out[i, j] = units.out[rival, kept[j]]
    for h in range(value.shape[0]):
        for r in range(value.shape[1]):
            for j in range(count):
                value[h, r, j] = units.value[h, r, kept[j]]
    return Units(value, constant, out)


@kernel
def _open_rivals(out: Floats, low: Floats, high: Floats) -> Ints:
    """The margins that are not plainly positive even with every neuron at its worst."""
    (count, neurons), found = out.shape, 0
    rivals = np.zeros(count, np.int64)
    for i in range(count):
        least = low[neurons + i]
        for m in range(neurons):
            least += min(out[i, m] * max(low[m], 0.0), out[i, m] * max(high[m], 0.0))
        if least <= 0:
            rivals[found], found = i, found + 1
    return rivals[:found]


@kernel
def _lines(out: Floats, low: Floats, high: Floats, rivals: Ints) -> tuple[Floats, Floats]:
    """A ReLU lies between a line of any slope from 0 to 1 and that line raised by a gap.

    Returns each margin's factors for the units, and the least and most that the gaps add to it.
    """
    factors, gaps = np.zeros((len(rivals), len(low))), np.zeros((2, len(rivals)))
    for i, rival in enumerate(rivals):
        under = over = 0.0
        for m in range(out.shape[1]):
            down, up, weight = max(-low[m], 0.0), max(high[m], 0.0), out[rival, m]
            # Where the gap counts against the margin, the smallest; else the likelier side.
            slope = 1.0 if up > down else 0.0
            if weight < 0:
                slope = up / (up + down + 1e-300)
            added = weight * max(slope * down, (1 - slope) * up)
            factors[i, m] = slope * weight
            under, over = under + min(added, 0.0), over + max(added, 0.0)
        factors[i, out.shape[1] + rival], gaps[0, i], gaps[1, i] = 1, under, over
    return factors, gaps


@kernel
def _combined(units: Units, factors: Floats, rows: Ints, room: int) -> tuple[Floats, Floats]:
    """`value` in some rows, and `constant`, for sums of units. `room` blank units come first."""
    heads, all_rows, width = units.value.shape
    value, constant = (
        np.zeros((heads, all_rows, room + len(factors))),
        np.zeros(room + len(factors)),
    )
    for i in range(len(factors)):
        total = 0.0
        for u in range(width):
            total += factors[i, u] * units.constant[u]
        constant[room + i] = total
    for h in range(heads):
        for r in rows:
            for i in range(len(factors)):
                total = 0.0
                for u in range(width):
                    total += factors[i, u] * units.value[h, r, u]
                value[h, r, room + i] = total
    return value, constant
