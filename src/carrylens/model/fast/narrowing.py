"""The same model with a narrower residual stream, so that analysing a wide one costs less.

In a one-layer model, the neurons can only ever see a mix of the token and position rows and of what
each head makes of those rows. With 5 digits and 4 heads these span at most 145 dimensions, however
wide the model is, and the logits read 10 more. So the weights are rewritten in an orthonormal basis
of that space. In the same way, a head's keys and values need one dimension for each row.
LayerNorm depends on every dimension, so a model that has it is left as it is.
"""

import math
import re
from dataclasses import replace

import torch
from torch import Tensor

from carrylens.model.any_model import AnyModel
from carrylens.model.by_operation import Kind
from carrylens.model.fast.support import NARROWABLE, supports
from carrylens.model.transformer import Model, has_weights, own_model

_ATTN = "blocks.0.attn"
# The weights whose last axis is the residual stream, and those with it next to last.
_WRITES = re.compile(r".*\.(W_E|W_pos|W_O|b_O|W_out|b_out)")
_READS = re.compile(r".*\.(W_Q|W_K|W_V|W_in|W_U)")
MIN_SAVING = 2  # a stream that is not this many times too wide is not worth rewriting


def narrowed(model: Kind) -> Kind | Model:
    """The logits, patterns and neurons stay as they are, also when heads or neurons are replaced.

    `resid_pre`, `z` and `resid_mid` are only rotated. `resid_post` loses what no logit reads.
    """
    basis = stream_basis(model)
    return model if basis is None else in_basis(own_model(model), basis)


@torch.no_grad()
def stream_basis(model: AnyModel) -> Tensor | None:
    """Orthonormal columns `[d, narrow d]`, or None if the model is best left as it is."""
    if not has_weights(model) or not supports(NARROWABLE, model.config):
        return None
    config, w = model.config, model.weights
    from_heads = _projected_rows(model, "V") @ w[f"{_ATTN}.W_O"]  # [h, row, d]
    vectors = [_rows(model), *from_heads, w["unembed.W_U"].T]
    if config.attention_bias:
        vectors.append(w[f"{_ATTN}.b_O"][None])
    spanning = torch.cat(vectors)
    if MIN_SAVING * len(spanning) > config.d_model:
        return None
    return _orthonormal_columns(spanning)


@torch.no_grad()
def in_basis(model: Model, basis: Tensor) -> Model:
    weights = dict(model.weights)
    for name, weight in model.weights.items():
        if _WRITES.fullmatch(name):
            weights[name] = weight @ basis
        elif _READS.fullmatch(name):
            weights[name] = (basis.T @ weight).contiguous()
    return _with_narrow_heads(Model(replace(model.config, d_model=basis.shape[1]), weights))


def _with_narrow_heads(model: Model) -> Model:
    keys, values = (_orthonormal_columns(_projected_rows(model, name)) for name in "KV")
    weights, d_head = dict(model.weights), keys.shape[-1]
    # Scores are divided by the root of `d_head`, so the queries make up for its change.
    queries = keys * math.sqrt(d_head / model.config.d_head)
    for name, basis in {"Q": queries, "K": keys, "V": values}.items():  # each [h, e, narrow e]
        weights[f"{_ATTN}.W_{name}"] = weights[f"{_ATTN}.W_{name}"] @ basis
        if model.config.attention_bias:
            bias = f"{_ATTN}.b_{name}"
            weights[bias] = torch.einsum("he,hen->hn", weights[bias], basis)
    weights[f"{_ATTN}.W_O"] = values.mT @ weights[f"{_ATTN}.W_O"]
    return Model(replace(model.config, d_head=d_head), weights)


def _rows(model: Model) -> Tensor:
    """`[row, d]`: the token rows, then the position rows."""
    w = model.weights
    return torch.cat([w["embed.W_E"], w["pos_embed.W_pos"][: model.config.layout.length]])


def _projected_rows(model: Model, name: str) -> Tensor:
    """`[h, row, e]`: every key or value of a head is a sum of these. Its bias is the last."""
    projected = _rows(model) @ model.weights[f"{_ATTN}.W_{name}"]
    if not model.config.attention_bias:
        return projected
    return torch.cat([projected, model.weights[f"{_ATTN}.b_{name}"][:, None]], 1)


def _orthonormal_columns(rows: Tensor) -> Tensor:
    """Their span holds every row."""
    columns: Tensor = torch.linalg.qr(rows.mT.double()).Q
    return columns.to(rows)
