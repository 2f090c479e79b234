"""The heads' work on some questions, from the tables of `head_tables.py`.

Axis n comes last in every array here. It is the only long one, so loops over it vectorise.
"""

from typing import NamedTuple

import numpy as np

from carrylens.model.fast.engine.arrays import (
    ONE,
    ZERO,
    Floats,
    Indices,
    Integers,
    Shape,
    add,
    empty,
    kernel,
    of_head,
    zeros,
)
from carrylens.model.fast.engine.head_tables import HeadTables

# A score this far under the best gets no attention. Its share would be under 1e-17, and a few
# products later so near 0 ("denormal") that a processor takes many times longer over it.
NEGLIGIBLE = np.float32(-40)
MASKED = np.float32(-np.inf)


class Readers(NamedTuple):
    """What each reading position n holds, and what it can see."""

    token: Indices  # [n]
    place: Indices  # [n], as an index of `Shape.positions`
    input: Indices  # [n]
    key_token: Indices  # [k, n]
    key_scale: Floats  # [k, n]: LayerNorm's scale at position k
    mask: Floats  # [k, n]: 0, or -inf for the future


class Attended(NamedTuple):
    unscaled: Floats  # [h * k, n]: the scores before LayerNorm's scale and the mask
    pattern: Floats  # [h * k, n]
    mix: Floats  # [h * r, n]: how much a head takes of each row
    gathered: Floats  # [h * c, n]: for a narrow head, its z


@kernel
def readers_of(tokens: Integers, shape: Shape, scale: Floats) -> Readers:
    places, length = len(shape.positions), shape.length
    count = len(tokens) * places
    token, place = np.empty(count, np.uint32), np.empty(count, np.uint32)
    input, key_token = np.empty(count, np.uint32), np.empty((length, count), np.uint32)
    key_scale, mask = empty(length, count), empty(length, count)
    for q in range(len(tokens)):
        for p in range(places):
            n = q * places + p
            token[n], place[n] = tokens[q, shape.positions[p]], p
            input[n] = token[n] * places + p
    for k in range(length):
        for q in range(len(tokens)):
            t = tokens[q, k]
            own_scale = scale[t * length + k]
            for p in range(places):
                n = q * places + p
                key_token[k, n], key_scale[k, n] = t, own_scale
                mask[k, n] = MASKED if k > shape.positions[p] else ZERO
    return Readers(token, place, input, key_token, key_scale, mask)


@kernel
def attend(tables: HeadTables, readers: Readers, heads: int) -> Attended:
    """For each head: scores are looked up, and gathered = values.T @ mix(softmax(scores))."""
    (length, count), rows = readers.mask.shape, tables.scores.shape[1]
    unscaled, pattern = empty(heads * length, count), empty(heads * length, count)
    mix, gathered = zeros(heads * rows, count), empty(heads * tables.values.shape[1], count)
    for h in range(heads):
        own_unscaled, own_pattern = of_head(unscaled, h, heads), of_head(pattern, h, heads)
        _look_up(of_head(tables.scores, h, heads), readers, own_unscaled)
        _softmax(own_unscaled, readers, own_pattern)
        _mix_rows(own_pattern, readers, of_head(mix, h, heads))
        np.dot(
            of_head(tables.values, h, heads).T,
            of_head(mix, h, heads),
            out=of_head(gathered, h, heads),
        )
    return Attended(unscaled, pattern, mix, gathered)


@kernel
def attend_backward(
    tables: HeadTables,
    readers: Readers,
    shape: Shape,
    kept: Attended,
    d_gathered: Floats,
    d_tables: HeadTables,
) -> None:
    """Adds to `d_tables`."""
    heads, (length, count) = shape.heads, readers.mask.shape
    d_key_scale, d_scores = zeros(length, count), empty(length, count)
    for h in range(heads):
        pattern, own_d_gathered = of_head(kept.pattern, h, heads), of_head(d_gathered, h, heads)
        add(
            of_head(d_tables.values, h, heads),
            np.dot(of_head(kept.mix, h, heads), own_d_gathered.T),
        )
        d_mix = np.dot(of_head(tables.values, h, heads), own_d_gathered)
        _mix_rows_backward(pattern, readers, d_mix, d_scores, d_key_scale)
        _softmax_backward(of_head(kept.unscaled, h, heads), readers, pattern, d_scores, d_key_scale)
        _look_up_backward(readers, d_scores, of_head(d_tables.scores, h, heads))
    if shape.layer_norm:
        for n in range(count):
            for k in range(length):
                d_tables.scale[readers.key_token[k, n] * length + k] += d_key_scale[k, n]


@kernel
def _look_up(table: Floats, readers: Readers, unscaled: Floats) -> None:
    """unscaled[k, n] = table[input of n, row of the token at k] + table[input of n, row of k].

    The keys' bias row adds the same to every score, so the softmax would not see it.
    """
    length, count = unscaled.shape
    first_position = table.shape[1] - 1 - length
    for k in range(length):
        position_row = np.uint32(first_position + k)
        for n in range(count):
            i = readers.input[n]
            unscaled[k, n] = table[i, readers.key_token[k, n]] + table[i, position_row]


@kernel
def _look_up_backward(readers: Readers, d_unscaled: Floats, d_table: Floats) -> None:
    length, count = d_unscaled.shape
    first_position = d_table.shape[1] - 1 - length
    for k in range(length):
        position_row = np.uint32(first_position + k)
        for n in range(count):
            i, d_score = readers.input[n], d_unscaled[k, n]
            d_table[i, readers.key_token[k, n]] += d_score
            d_table[i, position_row] += d_score


@kernel
def _softmax(unscaled: Floats, readers: Readers, pattern: Floats) -> None:
    """pattern = softmax over k of (unscaled * key_scale + mask)."""
    length, count = pattern.shape
    best, total = np.full(count, MASKED, np.float32), np.zeros(count, np.float32)
    for k in range(length):
        for n in range(count):
            score = unscaled[k, n] * readers.key_scale[k, n] + readers.mask[k, n]
            pattern[k, n] = score
            best[n] = score if score > best[n] else best[n]
    for k in range(length):
        for n in range(count):
            pattern[k, n] = _exp(pattern[k, n] - best[n])
            total[n] += pattern[k, n]
    for k in range(length):
        for n in range(count):
            pattern[k, n] /= total[n]


@kernel
def _softmax_backward(
    unscaled: Floats, readers: Readers, pattern: Floats, d_scores: Floats, d_key_scale: Floats
) -> None:
    """d_score = pattern * (d_pattern - its mean under the pattern).

    `d_scores` comes in as `d_pattern`, and goes out as `d_unscaled`.
    """
    length, count = pattern.shape
    mean = np.zeros(count, np.float32)
    for k in range(length):
        for n in range(count):
            mean[n] += pattern[k, n] * d_scores[k, n]
    for k in range(length):
        for n in range(count):
            d_score = pattern[k, n] * (d_scores[k, n] - mean[n])
            d_key_scale[k, n] += d_score * unscaled[k, n]
            d_scores[k, n] = d_score * readers.key_scale[k, n]


@kernel
def _mix_rows(pattern: Floats, readers: Readers, mix: Floats) -> None:
    """pattern * key_scale goes to the row of position k, and to the row of its token.

    The bias row gets the sum of the pattern, which is 1.
    """
    length, count = pattern.shape
    by_position, bias_row = mix[len(mix) - 1 - length : -1], mix[-1]
    for k in range(length):
        for n in range(count):
            by_position[k, n] = pattern[k, n] * readers.key_scale[k, n]
        for n in range(count):
            mix[readers.key_token[k, n], n] += by_position[k, n]
    for n in range(count):
        bias_row[n] = ONE


@kernel
def _mix_rows_backward(
    pattern: Floats, readers: Readers, d_mix: Floats, d_pattern: Floats, d_key_scale: Floats
) -> None:
    """Sets `d_pattern`, and adds to `d_key_scale`. `d_mix` is used up."""
    length, count = pattern.shape
    d_taken = d_mix[len(d_mix) - 1 - length : -1]
    for k in range(length):
        for n in range(count):
            d_taken[k, n] += d_mix[readers.key_token[k, n], n]
        for n in range(count):
            d_pattern[k, n] = d_taken[k, n] * readers.key_scale[k, n]
            d_key_scale[k, n] += d_taken[k, n] * pattern[k, n]


_LOG_2 = np.float32(np.log(2))
_HALF = np.float32(0.5)
_TAYLOR = tuple(np.float32(1 / factorial) for factorial in (720, 120, 24, 6, 2, 1, 1))


@kernel
def _exp(x: np.float32) -> np.float32:
    """Read this as `np.exp`, for x <= 0. The library's would do a loop one number at a time.

    e^x = 2^whole * e^rest, where `rest` is small enough for a short Taylor series.
    """
    whole = np.floor((x if x > NEGLIGIBLE else NEGLIGIBLE) / _LOG_2 + _HALF)
    rest, series = x - whole * _LOG_2, ZERO
    for coefficient in _TAYLOR:
        series = series * rest + coefficient
    # A float32 keeps its exponent, plus 127, above 23 bits of fraction.
    power_of_2 = np.int32((np.int32(whole) + 127) << 23).view(np.float32)
    return ZERO if x < NEGLIGIBLE else series * power_of_2
