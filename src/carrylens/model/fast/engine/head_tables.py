"""Fold the embeddings, the first LayerNorm and the heads into tables, and unfold their gradients.

With token t at position k, the heads read

    scale[t, k] * (seen[row of t] + seen[row of k]) + seen[bias row],

where `seen` holds the centred rows times LayerNorm's w, and LayerNorm's b. Without LayerNorm the
scale is 1. Queries, keys and values are linear in that, so they are needed for those rows only.
"""

from typing import NamedTuple

import numpy as np

from carrylens.model.fast.engine.arrays import (
    ONE,
    ZERO,
    Floats,
    Shape,
    Weights,
    add,
    centre,
    empty,
    kernel,
    norm_scales,
    norm_scales_backward,
    of_head,
    put,
    stacked,
    with_norm_weights,
    with_norm_weights_backward,
    zeros,
)


class HeadTables(NamedTuple):
    scale: Floats  # [t * k]
    scores: Floats  # [h * i, r]: what a row of the key adds to the attention score of an input
    values: Floats  # [h * r, c]: what a head gathers from a row


class HeadFolding(NamedTuple):
    """What `fold_heads` computed on its way, for `unfold_heads`."""

    rows: Floats  # [r - 1, d]
    seen: Floats  # [r, d]
    query: Floats  # [h * r, e]
    key: Floats
    value: Floats
    row_scores: Floats  # [h * r, r]


@kernel
def fold_heads(w: Weights, shape: Shape) -> tuple[HeadTables, Floats, HeadFolding]:
    """The tables; what each coordinate writes into the stream, `[h * c, d]`; and the working.

    query, key, value = seen @ W_Q, seen @ W_K, seen @ W_V
    row_scores        = query @ key.T
    """
    heads, vocabulary = shape.heads, len(w.W_E)
    rows = stacked(w.W_E, w.W_pos[: shape.length])
    scale = np.ones(vocabulary * shape.length, np.float32)
    if shape.layer_norm:
        centre(rows)
        scale = norm_scales(_sums(rows, vocabulary))
    seen = with_norm_weights(rows, w.ln1_w, w.ln1_b)
    query, key = _project(seen, w.W_Q, w.b_Q), _project(seen, w.W_K, w.b_K)
    value = _project(seen, w.W_V, w.b_V)
    row_scores = empty(heads * len(seen), len(seen))
    for h in range(heads):
        np.dot(
            of_head(query, h, heads), of_head(key, h, heads).T, out=of_head(row_scores, h, heads)
        )
    scores = _input_scores(row_scores, scale, shape, query.shape[1])
    values, writes = _values_and_writes(value, w.W_O, heads)
    working = HeadFolding(rows, seen, query, key, value, row_scores)
    return HeadTables(scale, scores, values), writes, working


@kernel
def unfold_heads(
    w: Weights,
    shape: Shape,
    working: HeadFolding,
    scale: Floats,
    d_tables: HeadTables,
    d_writes: Floats,
    d_w: Weights,
) -> None:
    """Sets the gradients in `d_w`, but adds to the embeddings', which `unfold_mlp` has begun."""
    heads, vocabulary = shape.heads, len(w.W_E)
    rows, seen, query, key, value, row_scores = working
    d_value = _values_and_writes_backward(value, w.W_O, heads, d_tables.values, d_writes, d_w.W_O)
    d_row_scores = _input_scores_backward(row_scores, scale, shape, query.shape[1], d_tables)
    d_query, d_key = empty(*query.shape), empty(*key.shape)
    for h in range(heads):
        d_own = of_head(d_row_scores, h, heads)
        np.dot(d_own, of_head(key, h, heads), out=of_head(d_query, h, heads))
        np.dot(d_own.T, of_head(query, h, heads), out=of_head(d_key, h, heads))
    d_seen = zeros(*seen.shape)
    _project_backward(seen, w.W_Q, d_query, d_w.W_Q, d_w.b_Q, d_seen)
    _project_backward(seen, w.W_K, d_key, d_w.W_K, d_w.b_K, d_seen)
    _project_backward(seen, w.W_V, d_value, d_w.W_V, d_w.b_V, d_seen)
    d_rows = with_norm_weights_backward(rows, w.ln1_w, d_seen, d_w.ln1_w, d_w.ln1_b)
    if shape.layer_norm:
        d_sums = zeros(len(scale), rows.shape[1])
        norm_scales_backward(_sums(rows, vocabulary), scale, d_tables.scale, d_sums)
        _sums_backward(d_sums, vocabulary, d_rows)
        centre(d_rows)
    add(d_w.W_E, d_rows[:vocabulary])
    add(d_w.W_pos, d_rows[vocabulary:])


@kernel
def _sums(rows: Floats, vocabulary: int) -> Floats:
    """sums[t * length + k] = rows[row of t] + rows[row of k]."""
    length = len(rows) - vocabulary
    sums = empty(vocabulary * length, rows.shape[1])
    for t in range(vocabulary):
        for k in range(length):
            for d in range(rows.shape[1]):
                sums[t * length + k, d] = rows[t, d] + rows[vocabulary + k, d]
    return sums


@kernel
def _sums_backward(d_sums: Floats, vocabulary: int, d_rows: Floats) -> None:
    length = len(d_rows) - vocabulary
    for t in range(vocabulary):
        add(d_rows[vocabulary:], d_sums[t * length : (t + 1) * length])
        for k in range(length):
            for d in range(d_rows.shape[1]):
                d_rows[t, d] += d_sums[t * length + k, d]


@kernel
def _project(seen: Floats, matrix: Floats, bias: Floats) -> Floats:
    """out[h] = seen @ matrix[h], with bias[h] added to the bias row."""
    heads = len(bias)
    out = empty(heads * len(seen), matrix.shape[1])
    for h in range(heads):
        own = of_head(out, h, heads)
        np.dot(seen, of_head(matrix, h, heads), out=own)
        add(own[-1:], bias[h : h + 1])
    return out


@kernel
def _project_backward(
    seen: Floats, matrix: Floats, d_out: Floats, d_matrix: Floats, d_bias: Floats, d_seen: Floats
) -> None:
    heads = len(d_bias)
    for h in range(heads):
        d_own = of_head(d_out, h, heads)
        put(d_bias[h : h + 1], d_own[-1:])
        np.dot(seen.T, d_own, out=of_head(d_matrix, h, heads))
        add(d_seen, np.dot(d_own, of_head(matrix, h, heads).T))


@kernel
def _input_scores(row_scores: Floats, scale: Floats, shape: Shape, d_head: int) -> Floats:
    """For token t at reading position k, and each head, with s = row_scores:

    scores[i] = (scale[t, k] * (s[row of t] + s[row of k]) + s[bias row]) / sqrt(d_head)
    """
    rows, places = row_scores.shape[1], len(shape.positions)
    vocabulary, shrink = rows - 1 - shape.length, ONE / np.sqrt(np.float32(d_head))
    scores = empty(shape.heads * vocabulary * places, rows)
    for h in range(shape.heads):
        s, out = of_head(row_scores, h, shape.heads), of_head(scores, h, shape.heads)
        for i in range(len(out)):
            t, k = i // places, shape.positions[i % places]
            own_scale = scale[t * shape.length + k]
            for r in range(rows):
                out[i, r] = shrink * (own_scale * (s[t, r] + s[vocabulary + k, r]) + s[-1, r])
    return scores


@kernel
def _input_scores_backward(
    row_scores: Floats, scale: Floats, shape: Shape, d_head: int, d_tables: HeadTables
) -> Floats:
    """Returns `d_row_scores`, and adds to the gradient of the scale."""
    rows, places = row_scores.shape[1], len(shape.positions)
    vocabulary, shrink = rows - 1 - shape.length, ONE / np.sqrt(np.float32(d_head))
    d_row_scores = zeros(len(row_scores), rows)
    for h in range(shape.heads):
        s, d_s = of_head(row_scores, h, shape.heads), of_head(d_row_scores, h, shape.heads)
        d_out = of_head(d_tables.scores, h, shape.heads)
        for i in range(len(d_out)):
            t, k = i // places, shape.positions[i % places]
            own_scale, d_scale = scale[t * shape.length + k], ZERO
            for r in range(rows):
                d_scale += d_out[i, r] * (s[t, r] + s[vocabulary + k, r])
            d_tables.scale[t * shape.length + k] += shrink * d_scale
            for row, factor in ((t, own_scale), (vocabulary + k, own_scale), (rows - 1, ONE)):
                for r in range(rows):
                    d_s[row, r] += shrink * factor * d_out[i, r]
    return d_row_scores


@kernel
def _values_and_writes(value: Floats, W_O: Floats, heads: int) -> tuple[Floats, Floats]:
    """A head writes `mix @ value @ W_O`, where `mix` is how much it takes of each row.

    That is regrouped as `(mix @ values) @ writes`. Only the bracket is computed for each question,
    so it should be short. A narrow head has `values = value`, and the bracket is its z. A head with
    more dimensions than there are rows has `values = identity`, and the bracket is the mix itself.
    """
    rows = len(value) // heads
    if value.shape[1] <= rows:
        return value, W_O
    identity, writes = zeros(heads * rows, rows), empty(heads * rows, W_O.shape[1])
    for index in range(heads * rows):
        identity[index, index % rows] = ONE
    for h in range(heads):
        np.dot(of_head(value, h, heads), of_head(W_O, h, heads), out=of_head(writes, h, heads))
    return identity, writes


@kernel
def _values_and_writes_backward(
    value: Floats, W_O: Floats, heads: int, d_values: Floats, d_writes: Floats, d_W_O: Floats
) -> Floats:
    """Sets `d_W_O`, and returns `d_value`."""
    if value.shape[1] <= len(value) // heads:
        put(d_W_O, d_writes)
        return d_values
    d_value = empty(*value.shape)
    for h in range(heads):
        d_own = of_head(d_writes, h, heads)
        np.dot(of_head(value, h, heads).T, d_own, out=of_head(d_W_O, h, heads))
        np.dot(d_own, of_head(W_O, h, heads).T, out=of_head(d_value, h, heads))
    return d_value
