"""Run many questions through the tables: for their logits, or for the gradient of their loss."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from carrylens.model.fast.engine.arrays import (
    Floats,
    Integers,
    Shape,
    Weights,
    empty,
    entry,
    kernel,
    put,
    zeros,
)
from carrylens.model.fast.engine.attention import attend, attend_backward, readers_of
from carrylens.model.fast.engine.head_tables import HeadTables, fold_heads
from carrylens.model.fast.engine.mlp import finish, finish_backward
from carrylens.model.fast.engine.mlp_tables import MlpTables

Doubles = NDArray[np.float64]


class Tables(NamedTuple):
    """The folded model, or the gradient of the loss with respect to it."""

    heads: HeadTables
    mlp: MlpTables


@entry
def score(tables: Tables, shape: Shape, tokens: Integers, logits: Floats) -> None:
    """Sets `logits[n, output]` from `tokens[q, k]`."""
    places, size = len(shape.positions), shape.chunk
    for first in range(0, len(tokens), size):
        readers = readers_of(tokens[first : first + size], shape, tables.heads.scale)
        gathered = attend(tables.heads, readers, shape.heads).gathered
        put(logits[first * places :], finish(tables.mlp, readers, shape, gathered).logits)


@entry
def gather(w: Weights, shape: Shape, tokens: Integers, z: Floats) -> None:
    """Stops after the heads, and so folds nothing else. Sets `z[n, h * e]`."""
    folded, _, working = fold_heads(w, shape)
    tables = HeadTables(folded.scale, folded.scores, working.value)  # even a wide head gives its z
    places, size = len(shape.positions), shape.chunk
    for first in range(0, len(tokens), size):
        readers = readers_of(tokens[first : first + size], shape, tables.scale)
        put(z[first * places :], attend(tables, readers, shape.heads).gathered.T)


@entry
def table_gradients(
    tables: Tables, shape: Shape, tokens: Integers, digits: Integers, loss_weights: Doubles
) -> tuple[Tables, Doubles]:
    """The gradient of the sum of `loss_weights[p] * loss[q, p]`, and each place's summed loss."""
    d_tables, losses = _zeros_like(tables), np.zeros(len(shape.positions), np.float64)
    size = shape.chunk
    for first in range(0, len(tokens), size):
        readers = readers_of(tokens[first : first + size], shape, tables.heads.scale)
        attended = attend(tables.heads, readers, shape.heads)
        finished = finish(tables.mlp, readers, shape, attended.gathered)
        true = digits[first : first + size]
        d_logits = _cross_entropy(finished.logits, true, loss_weights, losses)
        d_gathered = finish_backward(
            tables.mlp, readers, shape, attended.gathered, finished, d_logits, d_tables.mlp
        )
        attend_backward(tables.heads, readers, shape, attended, d_gathered, d_tables.heads)
    return d_tables, losses


@kernel
def _cross_entropy(
    logits: Floats, digits: Integers, loss_weights: Doubles, losses: Doubles
) -> Floats:
    """loss = -log softmax(logits)[digit], and d_logits = weight * (softmax(logits) - [digit]).

    Adds to each place's loss, and returns `d_logits`. In float32, a confident loss rounds to 0.
    """
    outputs, places = logits.shape[1], len(losses)
    d_logits, odds = empty(len(logits), outputs), np.empty(outputs, np.float64)
    for n in range(len(logits)):
        p = n % places
        digit = digits[n // places, p]
        best, total = np.float64(logits[n, 0]), 0.0
        for output in range(outputs):
            best = max(best, logits[n, output])
        for output in range(outputs):
            odds[output] = math.exp(logits[n, output] - best)
            total += odds[output]
        losses[p] += math.log(total) + (best - logits[n, digit])
        odds[digit] -= total
        for output in range(outputs):
            d_logits[n, output] = odds[output] * (loss_weights[p] / total)
    return d_logits


@kernel
def _zeros_like(tables: Tables) -> Tables:
    scale, scores, values = tables.heads
    to_neurons, to_stream, from_neurons, stream_bias, to_logits, logit_bias = tables.mlp
    return Tables(
        HeadTables(np.zeros(len(scale), np.float32), zeros(*scores.shape), zeros(*values.shape)),
        MlpTables(
            zeros(*to_neurons.shape),
            zeros(*to_stream.shape),
            zeros(*from_neurons.shape),
            zeros(*stream_bias.shape),
            zeros(*to_logits.shape),
            zeros(*logit_bias.shape),
        ),
    )
