"""From the heads' output to the logits, by the tables of `mlp_tables.py`."""

from typing import NamedTuple

import numpy as np

from carrylens.model.engine.arrays import (
    ZERO,
    Floats,
    Shape,
    add,
    add_to_rows,
    centre,
    kernel,
    norm_scales,
    norm_scales_backward,
    sum_of_rows,
    zeros,
)
from carrylens.model.engine.attention import Readers
from carrylens.model.engine.mlp_tables import MlpTables


class Finished(NamedTuple):
    mid: Floats  # [n, stream], before the MLP
    mid_scale: Floats  # [n], of the LayerNorm before the MLP
    post: Floats  # [n, m]
    out: Floats  # [n, stream], after the MLP
    out_scale: Floats  # [n], of the last LayerNorm
    logits: Floats  # [n, output]


@kernel
def finish(tables: MlpTables, readers: Readers, shape: Shape, z: Floats) -> Finished:
    """With x holding z, a 1 for the position's token and a 1 for the position:

    mid    = x @ to_stream
    post   = relu(mid_scale * (x @ to_neurons) + bias)
    out    = mid + post @ from_neurons + stream_bias
    logits = out + logit_bias, or with LayerNorm (out_scale * centre(out)) @ to_logits + logit_bias
    """
    places = len(shape.positions)
    mid = _from_sources(tables.to_stream, readers, places, z)
    post = _from_sources(tables.to_neurons[:-1], readers, places, z)
    mid_scale = norm_scales(mid) if shape.layer_norm else np.ones(len(mid), np.float32)
    _rectify(post, mid_scale, tables.to_neurons[-1])
    out = np.dot(post, tables.from_neurons)
    add(out, mid)
    add_to_rows(out, tables.stream_bias)
    out_scale, logits = mid_scale, out
    if shape.layer_norm:
        centre(out)
        out_scale = norm_scales(out)
        logits = np.dot(out, tables.to_logits)
        _scale_rows(logits, out_scale)
    add_to_rows(logits, tables.logit_bias)
    return Finished(mid, mid_scale, post, out, out_scale, logits)


@kernel
def finish_backward(
    tables: MlpTables,
    readers: Readers,
    shape: Shape,
    z: Floats,
    kept: Finished,
    d_logits: Floats,
    d: MlpTables,
) -> Floats:
    """Adds to the gradients of the tables, `d`, and returns `d_z`."""
    places = len(shape.positions)
    add(d.logit_bias, sum_of_rows(d_logits))
    d_out = d_logits
    if shape.layer_norm:
        _scale_rows(d_logits, kept.out_scale)
        add(d.to_logits, np.dot(kept.out.T, d_logits))
        d_out = np.dot(d_logits, tables.to_logits.T)
        d_out_scale = _scale_gradient(kept.out, kept.out_scale, d_out)
        norm_scales_backward(kept.out, kept.out_scale, d_out_scale, d_out)
        centre(d_out)
    add(d.stream_bias, sum_of_rows(d_out))
    add(d.from_neurons, np.dot(kept.post.T, d_out))
    d_post = np.dot(d_out, tables.from_neurons.T)
    bias, d_bias = tables.to_neurons[-1], d.to_neurons[-1]
    d_mid_scale = _rectify_backward(kept.post, kept.mid_scale, bias, d_post, d_bias)
    if shape.layer_norm:
        norm_scales_backward(kept.mid, kept.mid_scale, d_mid_scale, d_out)
    to_neurons, d_to_neurons = tables.to_neurons[:-1], d.to_neurons[:-1]
    d_z = _from_sources_backward(to_neurons, readers, places, z, d_post, d_to_neurons)
    add(d_z, _from_sources_backward(tables.to_stream, readers, places, z, d_out, d.to_stream))
    return d_z


@kernel
def _from_sources(table: Floats, readers: Readers, places: int, z: Floats) -> Floats:
    """out[n] = z[:, n] @ table[heads' rows] + table[row of n's token] + table[row of n's place]."""
    out: Floats = np.dot(z.T, table[: len(z)])
    by_token, by_place = table[len(z) :], table[len(table) - places :]
    for n in range(len(out)):
        t, p = readers.token[n], readers.place[n]
        for column in range(out.shape[1]):
            out[n, column] += by_token[t, column] + by_place[p, column]
    return out


@kernel
def _from_sources_backward(
    table: Floats, readers: Readers, places: int, z: Floats, d_out: Floats, d_table: Floats
) -> Floats:
    """Adds to `d_table`, and returns `d_z`."""
    add(d_table, np.dot(z, d_out))
    d_by_token, d_by_place = d_table[len(z) :], d_table[len(table) - places :]
    for n in range(len(d_out)):
        t, p = readers.token[n], readers.place[n]
        for column in range(d_out.shape[1]):
            d_by_token[t, column] += d_out[n, column]
        for column in range(d_out.shape[1]):
            d_by_place[p, column] += d_out[n, column]
    d_z: Floats = np.dot(table[: len(z)], d_out.T)
    return d_z


@kernel
def _rectify(x: Floats, scales: Floats, bias: Floats) -> None:
    """In place: x[n] = relu(scales[n] * x[n] + bias). NaN stays NaN."""
    for n in range(x.shape[0]):
        scale = scales[n]
        for m in range(x.shape[1]):
            pre = scale * x[n, m] + bias[m]
            x[n, m] = ZERO if pre < ZERO else pre


@kernel
def _rectify_backward(
    post: Floats, scales: Floats, bias: Floats, d_x: Floats, d_bias: Floats
) -> Floats:
    """`d_x` comes in as `d_post`. Adds to `d_bias`, and returns `d_scales`.

    x itself is gone, but where a neuron fired it was (post - bias) / scale.
    """
    d_scales = np.empty(len(post), np.float32)
    for n in range(post.shape[0]):
        scale, total = scales[n], ZERO
        for m in range(post.shape[1]):
            d_pre = d_x[n, m] if post[n, m] > ZERO else ZERO
            total += d_pre * (post[n, m] - bias[m])
            d_bias[m] += d_pre
            d_x[n, m] = d_pre * scale
        d_scales[n] = total / scale
    return d_scales


@kernel
def _scale_rows(x: Floats, scales: Floats) -> None:
    for n in range(x.shape[0]):
        for column in range(x.shape[1]):
            x[n, column] *= scales[n]


@kernel
def _scale_gradient(x: Floats, scales: Floats, d_x: Floats) -> Floats:
    """For y[n] = scales[n] * x[n], once d_x is known: d_scales[n] = x[n] . d_x[n] / scales[n]."""
    d_scales = np.empty(len(x), np.float32)
    for n in range(x.shape[0]):
        total = ZERO
        for column in range(x.shape[1]):
            total += x[n, column] * d_x[n, column]
        d_scales[n] = total / scales[n]
    return d_scales
