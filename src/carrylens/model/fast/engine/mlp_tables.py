"""Fold all that follows the heads into tables, and unfold their gradients.

The residual stream after the heads is a sum of a few *sources*: each coordinate of each head's
output, the position's own token, and the position itself. So what the neurons read is worked out
once for each source.

The *stream* below is what the logits need of the residual stream. With a last LayerNorm, that is
all of it. Otherwise `W_U` is multiplied into all that writes to the stream, and it holds logits.
"""

from typing import NamedTuple

import numpy as np

from carrylens.model.fast.engine.arrays import (
    Floats,
    Shape,
    Weights,
    add,
    add_to_rows,
    centre,
    empty,
    kernel,
    put,
    row_dots,
    scaled_rows,
    stacked,
    sum_of_rows,
    with_norm_weights,
    with_norm_weights_backward,
    zeros,
)


class MlpTables(NamedTuple):
    """Axis s numbers the sources: the heads' coordinates, the token ids, the reading positions."""

    to_neurons: Floats  # [s + 1, m], whose last row is the neurons' bias
    to_stream: Floats  # [s, stream]
    from_neurons: Floats  # [m, stream]
    stream_bias: Floats  # [1, stream]
    to_logits: Floats  # [stream, output], used with LayerNorm only
    logit_bias: Floats  # [1, output]


@kernel
def fold_mlp(w: Weights, shape: Shape, writes: Floats) -> tuple[MlpTables, Floats]:
    """The tables, and the sources `[s, d]`.

    to_neurons   = (sources * ln2_w) @ W_in, over the bias row ln2_b @ W_in + b_in
    to_stream    = sources @ W_U, or with LayerNorm the centred sources
    from_neurons = W_out @ W_U, or with LayerNorm W_out
    """
    sources = stacked(writes, stacked(w.W_E, _position_rows(w, shape)))
    if shape.layer_norm:
        centre(sources)
    to_neurons = np.dot(with_norm_weights(sources, w.ln2_w, w.ln2_b), w.W_in)
    add(to_neurons[-1:], w.b_in)
    logit_bias = np.dot(w.ln_final_b, w.W_U)
    add(logit_bias, w.b_U)
    if shape.layer_norm:
        to_stream, from_neurons, stream_bias = sources, w.W_out, w.b_out
    else:
        to_stream, from_neurons = np.dot(sources, w.W_U), np.dot(w.W_out, w.W_U)
        stream_bias = np.dot(w.b_out, w.W_U)
    to_logits = scaled_rows(w.W_U, w.ln_final_w[0])
    tables = MlpTables(to_neurons, to_stream, from_neurons, stream_bias, to_logits, logit_bias)
    return tables, sources


@kernel
def unfold_mlp(
    w: Weights, shape: Shape, sources: Floats, d_tables: MlpTables, d_w: Weights
) -> Floats:
    """Sets the gradients in `d_w`, and returns `d_writes`."""
    put(d_w.b_U, d_tables.logit_bias)
    np.dot(d_tables.logit_bias, w.W_U.T, out=d_w.ln_final_b)
    np.dot(w.ln_final_b.T, d_tables.logit_bias, out=d_w.W_U)
    if shape.layer_norm:
        add(d_w.W_U, scaled_rows(d_tables.to_logits, w.ln_final_w[0]))
        put(d_w.ln_final_w, row_dots(d_tables.to_logits, w.W_U).reshape(1, -1))
        put(d_w.W_out, d_tables.from_neurons)
        put(d_w.b_out, d_tables.stream_bias)
        d_sources = d_tables.to_stream
    else:
        add(d_w.W_U, np.dot(sources.T, d_tables.to_stream))
        add(d_w.W_U, np.dot(w.W_out.T, d_tables.from_neurons))
        add(d_w.W_U, np.dot(w.b_out.T, d_tables.stream_bias))
        np.dot(d_tables.from_neurons, w.W_U.T, out=d_w.W_out)
        np.dot(d_tables.stream_bias, w.W_U.T, out=d_w.b_out)
        d_sources = np.dot(d_tables.to_stream, w.W_U.T)

    put(d_w.b_in, d_tables.to_neurons[-1:])
    np.dot(with_norm_weights(sources, w.ln2_w, w.ln2_b).T, d_tables.to_neurons, out=d_w.W_in)
    d_seen = np.dot(d_tables.to_neurons, w.W_in.T)
    add(d_sources, with_norm_weights_backward(sources, w.ln2_w, d_seen, d_w.ln2_w, d_w.ln2_b))
    if shape.layer_norm:
        centre(d_sources)
    first_position = len(sources) - len(shape.positions)
    first_token = first_position - len(w.W_E)
    put(d_w.W_E, d_sources[first_token:first_position])
    _position_rows_backward(shape, d_sources[first_position:], d_w)
    return d_sources[:first_token]


@kernel
def _position_rows(w: Weights, shape: Shape) -> Floats:
    """rows[p] = W_pos[position of p] + b_O. A stream holds one of them, and so holds b_O once."""
    rows = empty(len(shape.positions), w.W_pos.shape[1])
    for p, k in enumerate(shape.positions):
        put(rows[p : p + 1], w.W_pos[k : k + 1])
    add_to_rows(rows, w.b_O)
    return rows


@kernel
def _position_rows_backward(shape: Shape, d_rows: Floats, d_w: Weights) -> None:
    put(d_w.b_O, sum_of_rows(d_rows))
    put(d_w.W_pos, zeros(len(d_w.W_pos), d_rows.shape[1]))
    for p, k in enumerate(shape.positions):
        add(d_w.W_pos[k : k + 1], d_rows[p : p + 1])
