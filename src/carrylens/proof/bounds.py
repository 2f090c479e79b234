"""What every unit can be within a box. Axes as in `tables.py`."""

from typing import NamedTuple

import numpy as np

from carrylens.arithmetic.questions import Mask
from carrylens.proof.boxes import Ints, kernel
from carrylens.proof.tables import Floats, Reader


class OpenPositions(NamedTuple):
    """The positions whose token is open in a box."""

    positions: Ints
    allowed: Mask  # [k, t]
    rows: Ints  # of those positions and their tokens
    shares: Floats  # [h, r] of each row in what a head takes from them, outside its main column
    main: Ints  # [h] the column that a head mostly attends to, if that is open; else -1
    states: Ints  # [column, i] those that look different to the model; then -1


class Spread(NamedTuple):
    """What the open positions can give each head. The first axis is the least and the most.

    A head's main column is tried state by state. Every other position adds a `mass` to the head's
    denominator, and `mass * centre + residue` to its numerator.
    """

    main_mass: Floats  # [2, h]
    main_mean: Floats  # [2, h, u]
    mass: Floats  # [2, h]
    residue: Floats  # [2, h, u]
    centre: Floats  # [h, u]


@kernel
def spread(reader: Reader, value: Floats, free: OpenPositions) -> Spread:
    heads, _, units = value.shape
    weight, columns, vocabulary = reader.weight, reader.columns, reader.weight.shape[2]
    positions, allowed, rows, shares, main, _ = free
    mass, residue = np.zeros((2, heads)), np.zeros((2, heads, units))
    centre, low, high = np.zeros((heads, units)), np.zeros(units), np.zeros(units)
    for h in range(heads):
        for r in rows:  # any centre is sound, and the mean is tight
            share = shares[h, r]
            for u in range(units):
                centre[h, u] += share * value[h, r, u]
        for k in positions:
            if columns[k] == main[h]:
                continue
            least, most, own = np.inf, 0.0, vocabulary + k
            for u in range(units):
                low[u], high[u] = np.inf, -np.inf
            for t in range(vocabulary):
                if allowed[k, t]:
                    w = weight[h, k, t]
                    least, most = min(least, w), max(most, w)
                    for u in range(units):
                        x = w * (value[h, t, u] + value[h, own, u] - centre[h, u])
                        low[u], high[u] = min(low[u], x), max(high[u], x)
            mass[0, h] += least
            mass[1, h] += most
            for u in range(units):
                residue[0, h, u] += low[u]
                residue[1, h, u] += high[u]
    main_mass, main_mean = main_columns(reader, value, free)
    return Spread(main_mass, main_mean, mass, residue, centre)


@kernel
def main_columns(reader: Reader, value: Floats, free: OpenPositions) -> tuple[Floats, Floats]:
    heads, _, units = value.shape
    weight, tokens, vocabulary = reader.weight, reader.tokens, reader.weight.shape[2]
    mass, mean, x = np.zeros((2, heads)), np.zeros((2, heads, units)), np.zeros(units)
    for h in range(heads):
        if free.main[h] < 0:
            continue
        own, count = free.positions.copy(), 0
        for k in free.positions:
            if reader.columns[k] == free.main[h]:
                own[count], count = k, count + 1
        own = own[:count]
        mass[0, h] = np.inf
        for u in range(units):
            mean[0, h, u], mean[1, h, u] = np.inf, -np.inf
        for state in free.states[free.main[h]]:
            if state < 0:
                break
            total = 0.0
            for k in own:
                t = tokens[k, state]
                w = weight[h, k, t]
                total += w
                for u in range(units):
                    x[u] += w * (value[h, t, u] + value[h, vocabulary + k, u])
            mass[0, h], mass[1, h] = min(mass[0, h], total), max(mass[1, h], total)
            share = 1 / max(total, 1e-200)  # with less mass than that, the mean does not matter
            for u in range(units):
                y, x[u] = x[u] * share, 0
                mean[0, h, u], mean[1, h, u] = min(mean[0, h, u], y), max(mean[1, h, u], y)
    return mass, mean


@kernel
def gather(weight: Floats, value: Floats, positions: Ints, tokens: Ints, sums: Floats) -> None:
    """Add known tokens `[k]` to each head's numerators `sums[h, u]`. The denominator comes last."""
    heads, _, vocabulary = weight.shape
    for h in range(heads):
        for k in positions:
            w, t, own = weight[h, k, tokens[k]], tokens[k], vocabulary + k
            for u in range(value.shape[2]):
                sums[h, u] += w * (value[h, t, u] + value[h, own, u])
            sums[h, -1] += w


@kernel
def ranges(constant: Floats, sums: Floats, open: Spread, tolerance: float) -> tuple[Floats, Floats]:
    """Each unit's least and greatest value, from the known positions and the open ones.

    A head gives `mean + rest * (centre - mean) + offset / total`, where `mean` is its main
    column's, `rest` the share of its attention that goes elsewhere, and `total` its denominator.
    That is monotone in each of them, so its extremes are at their ends.
    """
    main_mass, main_mean, mass, residue, centre = open
    low, high = np.zeros(len(constant)), np.zeros(len(constant))
    slack = tolerance
    for h in range(len(sums)):
        known = sums[h, -1]
        light, heavy = known + mass[0, h], known + mass[1, h]
        less, more = light / (light + main_mass[1, h]), heavy / (heavy + main_mass[0, h])
        small, large = 1 / (heavy + main_mass[1, h]), 1 / (light + main_mass[0, h])
        slack += tolerance * heavy * large  # an offset's rounding grows with the largest mass
        for u in range(len(low)):
            mean, offset = main_mean[0, h, u], sums[h, u] - known * centre[h, u] + residue[0, h, u]
            pull = centre[h, u] - mean
            low[u] += mean + min(less * pull, more * pull) + min(small * offset, large * offset)
        for u in range(len(high)):
            mean, offset = main_mean[1, h, u], sums[h, u] - known * centre[h, u] + residue[1, h, u]
            pull = centre[h, u] - mean
            high[u] += mean + max(less * pull, more * pull) + max(small * offset, large * offset)
    for u in range(len(constant)):
        low[u] += constant[u] - slack
        high[u] += constant[u] + slack
    return low, high
