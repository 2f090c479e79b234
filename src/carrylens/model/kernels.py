"""The loops of the fused forward pass, and their gradients, compiled by Numba.

Each stands for several PyTorch calls that would each read and write the whole batch.
Axes as in `folded.py`. `which[q, p]` is the row of a table that holds a position's input.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from carrylens.model.compiling import compiler

Floats = NDArray[np.floating[Any]]
Indices = NDArray[np.uint32]  # unsigned, so that no index needs a test for being negative

# Sums may be reordered, which lets them vectorise. NaN and infinity keep their meaning.
_compiled = compiler(fastmath={"reassoc", "contract"})


@_compiled
def look_up_scores(table: Floats, which: Indices, tokens: Indices, at: Indices) -> Floats:
    """`[q, p, h, k]` from `table[h, input, r]`, with the future masked."""
    (count, reading), heads, length = which.shape, len(table), tokens.shape[1]
    vocabulary = table.shape[2] - length
    scores = np.empty((count, reading, heads, length), table.dtype)
    for q in range(count):
        for p in range(reading):
            for h in range(heads):
                row, out = table[h, which[q, p]], scores[q, p, h]
                by_position = row[vocabulary:]
                for k in range(length):
                    out[k] = row[tokens[q, k]] + by_position[k] if k <= at[p] else -np.inf
    return scores


@_compiled
def mix_rows(pattern: Floats, tokens: Indices, vocabulary: int) -> Floats:
    """`[q, p, h, r]`: attention summed by token id, then attention by position."""
    count, reading, heads, length = pattern.shape
    mix = np.zeros((count, reading, heads, vocabulary + length), pattern.dtype)
    for q in range(count):
        for p in range(reading):
            for h in range(heads):
                weights, out = pattern[q, p, h], mix[q, p, h]
                by_position = out[vocabulary:]
                for k in range(length):
                    out[tokens[q, k]] += weights[k]
                    by_position[k] = weights[k]
    return mix


@_compiled
def table_gradient(
    mix: Floats, d_mix: Floats, which: Indices, tokens: Indices, out: Floats
) -> None:
    """Back through `mix_rows`, the softmax and `look_up_scores`, adding into `out`."""
    count, reading, heads, rows = mix.shape
    length = tokens.shape[1]
    vocabulary = rows - length
    for q in range(count):
        for p in range(reading):
            for h in range(heads):
                taken, wanted, row = mix[q, p, h], d_mix[q, p, h], out[h, which[q, p]]
                mean = mix.dtype.type(0)  # of the pattern's gradient, under the pattern
                for r in range(rows):
                    mean += taken[r] * wanted[r]
                weights, by_position = taken[vocabulary:], wanted[vocabulary:]
                into = row[vocabulary:]
                for k in range(length):
                    token = tokens[q, k]
                    d_score = weights[k] * (wanted[token] + by_position[k] - mean)
                    row[token] += d_score
                    into[k] += d_score


@_compiled
def add_and_rectify(pre: Floats, own: Floats, which: Indices, neurons: int) -> None:
    """In place: add each position's own row, then apply ReLU to the first `neurons` columns."""
    for n in range(len(pre)):
        row, added = pre[n], own[which[n]]
        for m in range(len(row)):
            value = row[m] + added[m]
            row[m] = 0 if value < 0 and m < neurons else value


@_compiled
def rectify_gradient(
    d_post: Floats, post: Floats, which: Indices, neurons: int, d_own: Floats
) -> None:
    """In place: `d_post` becomes the gradient before the ReLU, and is added into `d_own`."""
    for n in range(len(post)):
        row, fired, into = d_post[n], post[n], d_own[which[n]]
        for m in range(len(row)):
            row[m] = 0 if fired[m] <= 0 and m < neurons else row[m]
            into[m] += row[m]
