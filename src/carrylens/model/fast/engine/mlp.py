"""From the heads' output to the logits, by the tables of `mlp_tables.py`."""

from typing import NamedTuple

import numpy as np

from carrylens.model.fast.engine.arrays import (
    ZERO,
    Floats,
    Shape,
    add,
    add_to_rows,
    centre,
    kernel,
    norm_scales,
    norm_scales_backward,
    row_dots,
    scaled_rows,
    sum_of_rows,
)
from carrylens.model.fast.engine.attention import Readers
from carrylens.model.fast.engine.mlp_tables import MlpTables


class Finished(NamedTuple):
    mid: Floats  # [n, stream], before the MLP
    mid_scale: Floats  # [n], of the LayerNorm before the MLP
    post: Floats  # [n, m]
    out: Floats  # [n, stream], after the MLP
    out_scale: Floats  # [n], of the last LayerNorm
    logits: Floats  # [n, output]


@kernel
def finish(tables: MlpTables, readers: Readers, shape: Shape, gathered: Floats) -> Finished:
    """With x holding what the heads gathered, a 1 for the token and a 1 for the position:

    mid    = x @ to_stream
    post   = relu(mid_scale * (x @ to_neurons) + bias)
    out    = mid + post @ from_neurons + stream_bias
    logits = out + logit_bias, or with LayerNorm (out_scale * centre(out)) @ to_logits + logit_bias
    """
    places = len(shape.positions)
    mid = _from_sources(tables.to_stream, readers, places, gathered)
    unscaled = _from_sources(tables.to_neurons[:-1], readers, places, gathered)
    mid_scale = norm_scales(mid) if shape.layer_norm else np.ones(len(mid), np.float32)
    post = _rectify(unscaled, mid_scale, tables.to_neurons[-1])
    out = np.dot(post, tables.from_neurons)
    add(out, mid)
    add_to_rows(out, tables.stream_bias)
    if shape.layer_norm:
        centre(out)
        out_scale = norm_scales(out)
        logits = scaled_rows(np.dot(out, tables.to_logits), out_scale)
    else:
        out_scale, logits = np.ones(len(out), np.float32), out
    add_to_rows(logits, tables.logit_bias)
    return Finished(mid, mid_scale, post, out, out_scale, logits)


@kernel
def finish_backward(
    tables: MlpTables,
    readers: Readers,
    shape: Shape,
    gathered: Floats,
    kept: Finished,
    d_logits: Floats,
    d_tables: MlpTables,
) -> Floats:
    """Adds to `d_tables`, and returns `d_gathered`."""
    places = len(shape.positions)
    add(d_tables.logit_bias, sum_of_rows(d_logits))
    if shape.layer_norm:
        add(d_tables.to_logits, np.dot(kept.out.T, scaled_rows(d_logits, kept.out_scale)))
        d_normed = np.dot(d_logits, tables.to_logits.T)
        d_out = scaled_rows(d_normed, kept.out_scale)
        norm_scales_backward(kept.out, kept.out_scale, row_dots(d_normed, kept.out), d_out)
        centre(d_out)
    else:
        d_out = d_logits
    add(d_tables.stream_bias, sum_of_rows(d_out))
    add(d_tables.from_neurons, np.dot(kept.post.T, d_out))
    d_post = np.dot(d_out, tables.from_neurons.T)
    bias, d_bias = tables.to_neurons[-1], d_tables.to_neurons[-1]
    d_unscaled, d_mid_scale = _rectify_backward(kept.post, kept.mid_scale, bias, d_post, d_bias)
    d_mid = d_out  # as `mid` is added to `out`
    if shape.layer_norm:
        norm_scales_backward(kept.mid, kept.mid_scale, d_mid_scale, d_mid)
    by_neurons = _from_sources_backward(
        tables.to_neurons[:-1], readers, places, gathered, d_unscaled, d_tables.to_neurons[:-1]
    )
    d_gathered = _from_sources_backward(
        tables.to_stream, readers, places, gathered, d_mid, d_tables.to_stream
    )
    add(d_gathered, by_neurons)
    return d_gathered


@kernel
def _from_sources(table: Floats, readers: Readers, places: int, gathered: Floats) -> Floats:
    """out[n] = gathered[:, n] @ by_head + by_token[n's token] + by_place[n's place]."""
    by_head = table[: len(gathered)]
    by_token, by_place = table[len(gathered) : -places], table[-places:]
    out: Floats = np.dot(gathered.T, by_head)
    for n in range(len(out)):
        t, p = readers.token[n], readers.place[n]
        for column in range(out.shape[1]):
            out[n, column] += by_token[t, column] + by_place[p, column]
    return out


@kernel
def _from_sources_backward(
    table: Floats, readers: Readers, places: int, gathered: Floats, d_out: Floats, d_table: Floats
) -> Floats:
    """Adds to `d_table`, and returns `d_gathered`."""
    add(d_table[: len(gathered)], np.dot(gathered, d_out))
    d_by_token, d_by_place = d_table[len(gathered) : -places], d_table[-places:]
    for n in range(len(d_out)):
        t, p = readers.token[n], readers.place[n]
        for column in range(d_out.shape[1]):
            d_by_token[t, column] += d_out[n, column]
        for column in range(d_out.shape[1]):
            d_by_place[p, column] += d_out[n, column]
    d_gathered: Floats = np.dot(table[: len(gathered)], d_out.T)
    return d_gathered


@kernel
def _rectify(x: Floats, scales: Floats, bias: Floats) -> Floats:
    """post[n] = relu(scales[n] * x[n] + bias), written over `x`. NaN stays NaN."""
    for n in range(x.shape[0]):
        scale = scales[n]
        for m in range(x.shape[1]):
            pre = scale * x[n, m] + bias[m]
            x[n, m] = ZERO if pre < ZERO else pre
    return x


@kernel
def _rectify_backward(
    post: Floats, scales: Floats, bias: Floats, d_post: Floats, d_bias: Floats
) -> tuple[Floats, Floats]:
    """Adds to `d_bias`. Returns `d_x`, which is written over `d_post`, and `d_scales`.

    x itself is gone, but where a neuron fired it was (post - bias) / scale.
    """
    d_scales = np.empty(len(post), np.float32)
    for n in range(post.shape[0]):
        scale, total = scales[n], ZERO
        for m in range(post.shape[1]):
            d_pre = d_post[n, m] if post[n, m] > ZERO else ZERO
            total += d_pre * (post[n, m] - bias[m])
            d_bias[m] += d_pre
            d_post[n, m] = d_pre * scale
        d_scales[n] = total / scale
    return d_post, d_scales
