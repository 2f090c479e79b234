"""The folded forward pass: a one-layer model's function and gradients, with far less arithmetic.

Every input vector is one token row plus one position row. So keys and values are needed for those
few rows only, attention scores are look-ups, and only the answer's positions need computing.

Axes as in `transformer.py`, and: t token id, r row (the token rows, then the position rows).
"""

import math
from collections.abc import Sequence

import torch
import torch.nn.functional as F
from torch import Tensor

from carrylens.model.transformer import (
    LAYER_NORM_EPS,
    Model,
    Tap,
    activate,
    finish_block,
    project,
    unembed,
    untouched,
)


def folded_forward(
    model: Model, tokens: Tensor, positions: Sequence[int], tap: Tap = untouched
) -> Tensor:
    """As `plain_forward`, but `tap` sees `positions` alone, and no `resid_pre`."""
    config, w = model.config, model.weights
    vocabulary, (count, length), reading = config.vocabulary, tokens.shape, len(positions)
    at = torch.tensor(positions, device=tokens.device)
    rows = torch.cat([w["embed.W_E"], w["pos_embed.W_pos"][:length]])  # [r, d]
    one_hot = torch.eye(len(rows), dtype=rows.dtype, device=rows.device)

    # A reading position holds one of few inputs, listed here as sums of rows.
    inputs = (one_hot[:vocabulary, None] + one_hot[vocabulary + at]).flatten(0, 1)  # [t * p, r]
    which = (tokens[:, at] * reading + torch.arange(reading, device=at.device)).flatten()

    seen, scale = _normed_rows(model, rows, tokens)
    key, value = seen @ w["blocks.0.attn.W_K"], seen @ w["blocks.0.attn.W_V"]  # [h, r, e]
    if config.layer_norm:
        query = project(model, 0, model.normed(inputs @ rows, "blocks.0.ln1"), "Q").transpose(0, 1)
    else:
        query = inputs @ (rows @ w["blocks.0.attn.W_Q"])
        query = query + w["blocks.0.attn.b_Q"][:, None] if config.attention_bias else query
    # Biases of the keys shift all scores alike, so the softmax never sees them.
    table = (query @ key.mT / math.sqrt(config.d_head)).transpose(0, 1)  # [t * p, h, r]
    looked_up = table.flatten(1).index_select(0, which).view(count, -1, len(rows))
    by_token, by_position = torch.split(looked_up, [vocabulary, length], -1)

    present = F.embedding(tokens, one_hot[:vocabulary, :vocabulary])  # [q, k, t]
    scores = torch.baddbmm(by_position, by_token, present.mT)  # [q, p * h, k]
    scores = (scores if scale is None else scores * scale).view(count, reading, -1, length)
    future = torch.arange(length, device=at.device) > at[:, None, None]
    pattern = tap(0, "pattern", (scores + torch.where(future, -math.inf, 0.0)).softmax(-1))
    attention = pattern.flatten(1, 2) if scale is None else pattern.flatten(1, 2) * scale
    mix = torch.cat([attention @ present, attention], -1)  # how much of each row a head takes
    mix = mix.view(count, reading, config.heads, len(rows))
    own = inputs.index_select(0, which).view(count, reading, len(rows))

    if tap is untouched and not (config.layer_norm or config.attention_bias):
        return _logits_from_rows(model, rows, value, mix, own)
    shift = w["blocks.0.ln1.b"] if config.layer_norm else torch.zeros_like(rows[0])
    z = torch.einsum("qphr,hre->qphe", mix, value)
    z = z + pattern.sum(-1, keepdim=True) * project(model, 0, shift, "V")
    return unembed(model, finish_block(model, 0, own @ rows, z, tap))


def _normed_rows(model: Model, rows: Tensor, tokens: Tensor) -> tuple[Tensor, Tensor | None]:
    """LayerNorm of a sum of two rows is the sum of two centred rows times a scale `[q, 1, k]`."""
    if not model.config.layer_norm:
        return rows, None
    centred = rows - rows.mean(-1, keepdim=True)
    by_token, by_position = torch.split(centred, [model.config.vocabulary, tokens.shape[1]])
    variance = (by_token[:, None] + by_position).square().mean(-1)  # [t, k]
    scale = (variance + LAYER_NORM_EPS).rsqrt().gather(0, tokens)
    return centred * model.weights["blocks.0.ln1.w"], scale[:, None]


def _logits_from_rows(
    model: Model, rows: Tensor, value: Tensor, mix: Tensor, own: Tensor
) -> Tensor:
    """With nothing in between, neighbouring matrices multiply out and d_model drops away."""
    w = model.weights
    amounts = torch.cat([mix.flatten(2), own], -1).flatten(0, 1)  # resid_mid = amounts @ basis
    basis = torch.cat([(value @ w["blocks.0.attn.W_O"]).flatten(0, 1), rows])
    into, bias = w["blocks.0.mlp.W_in"], w["blocks.0.mlp.b_in"]
    # Folding W_in into the basis pays when the model is wider than the basis is tall.
    left, right = (
        (amounts, basis @ into) if len(into) > 1.5 * len(basis) else (amounts @ basis, into)
    )
    post = activate(model, torch.addmm(bias, left, right))
    # Transposed, since a matrix product with as few as ten columns runs several times slower.
    out = w["unembed.W_U"].T
    logits: Tensor = out @ w["blocks.0.mlp.W_out"].T @ post.T + out @ basis.T @ amounts.T
    return (logits.T + unembed(model, w["blocks.0.mlp.b_out"])).view(*own.shape[:2], -1)
