"""The same model with a narrower residual stream, so that analysing a wide one costs less.

In a one-layer model, the neurons can only ever see a mix of the token and position rows and of what
each head makes of those rows. With 5 digits and 4 heads these span at most 145 dimensions, however
wide the model is, and the logits read 10 more. So the weights are rewritten in an orthonormal basis
of that space. LayerNorm depends on every dimension, so a model that has it is left as it is.
"""

import re
from dataclasses import replace

import torch
from torch import Tensor

from carrylens.model.support import NARROWABLE, supports
from carrylens.model.transformer import Model

# The weights whose last axis is the residual stream, and those with it next to last.
_WRITES = re.compile(r".*\.(W_E|W_pos|W_O|b_O|W_out|b_out)")
_READS = re.compile(r".*\.(W_Q|W_K|W_V|W_in|W_U)")
MIN_SAVING = 2  # a stream that is not this many times too wide is not worth rewriting


def narrowed(model: Model) -> Model:
    """The logits, patterns, heads' `z` and neurons stay as they are, under interventions too.

    `resid_pre` and `resid_mid` are only rotated. `resid_post` loses the part that no logit reads.
    """
    basis = stream_basis(model)
    return model if basis is None else in_basis(model, basis)


@torch.no_grad()
def stream_basis(model: Model) -> Tensor | None:
    """Orthonormal columns `[d, narrow d]`, or None if the model is best left as it is."""
    config, w = model.config, model.weights
    if not supports(NARROWABLE, config):
        return None
    rows = torch.cat([w["embed.W_E"], w["pos_embed.W_pos"][: config.layout.length]])
    from_heads = rows @ w["blocks.0.attn.W_V"] @ w["blocks.0.attn.W_O"]  # [h, row, d]
    vectors = [rows, *from_heads, w["unembed.W_U"].T]
    if config.attention_bias:
        from_biases = w["blocks.0.attn.b_V"][:, None] @ w["blocks.0.attn.W_O"]
        vectors += [*from_biases, w["blocks.0.attn.b_O"][None]]
    spanning = torch.cat(vectors)
    if MIN_SAVING * len(spanning) > config.d_model:
        return None
    basis: Tensor = torch.linalg.qr(spanning.T.double()).Q
    return basis.to(spanning)


@torch.no_grad()
def in_basis(model: Model, basis: Tensor) -> Model:
    weights = dict(model.weights)
    for name, weight in model.weights.items():
        if _WRITES.fullmatch(name):
            weights[name] = weight @ basis
        elif _READS.fullmatch(name):
            weights[name] = (basis.T @ weight).contiguous()
    return Model(replace(model.config, d_model=basis.shape[1]), weights)
