"""The folded pass taken as far as it goes, for ReLU models with no LayerNorm, on the CPU.

With nothing between them, neighbouring matrices multiply out, and the residual stream is never
formed. A small model's step is then so cheap that autograd's bookkeeping would be a third of it,
so the gradients are written by hand: `_backward` is `_forward` read from the bottom up.

Axes as in `folded.py`, and: n a question's position, i an input (a token id at a position).
"""

from collections.abc import Sequence
from types import SimpleNamespace
from typing import Any

import numpy as np
import torch
from torch import Tensor

from carrylens.model import kernels
from carrylens.model.folded import can_fold, input_rows
from carrylens.model.support import FUSED, supports
from carrylens.model.transformer import Model


def can_fuse(model: Model) -> bool:
    return supports(FUSED, model.config) and can_fold(model.config) and model.device.type == "cpu"


def fused_forward(model: Model, tokens: Tensor, positions: Sequence[int]) -> Tensor:
    """As `plain_forward`, with no tap."""
    logits: Tensor = _Fused.apply(model, tokens, positions, *model.weights.values())  # type: ignore[no-untyped-call]
    return logits.T.view(len(tokens), len(positions), -1)


class _Fused(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any, model: Model, tokens: Tensor, positions: Sequence[int], *_: Tensor
    ) -> Tensor:
        ctx.model, ctx.kept = model, SimpleNamespace()
        return _forward(model, tokens, positions, ctx.kept)

    @staticmethod
    def backward(ctx: Any, d_logits: Tensor) -> tuple[Tensor | None, ...]:
        gradients = _backward(ctx.model, d_logits, ctx.kept)
        return None, None, None, *(gradients[name] for name in _short_names(ctx.model))


def _short_names(model: Model) -> dict[str, Tensor]:
    return {name.rpartition(".")[2]: weight for name, weight in model.weights.items()}


def _forward(model: Model, tokens: Tensor, positions: Sequence[int], s: SimpleNamespace) -> Tensor:
    """Logits `[output, n]`: with ten columns, a matrix product is several times slower."""
    config, w = model.config, _short_names(model)
    s.ids, at = tokens.numpy().astype(np.uint32), np.array(positions, np.uint32)
    s.which = np.ascontiguousarray(s.ids[:, at] * len(at) + np.arange(len(at), dtype=np.uint32))
    s.rows, s.inputs = input_rows(model, tokens.shape[1], positions)  # [r, d], [i, r]
    per_head = s.rows.expand(config.heads, -1, -1)
    s.query, s.key, s.value = (per_head.bmm(w[f"W_{x}"]) for x in "QKV")  # [h, r, e]
    s.query *= config.d_head**-0.5
    table = s.inputs.expand(config.heads, -1, -1).bmm(s.query.bmm(s.key.mT))  # [h, i, r]

    scores = kernels.look_up_scores(table.numpy(), s.which, s.ids, at)
    pattern = torch.from_numpy(scores).softmax(-1).numpy()
    s.mix = torch.from_numpy(kernels.mix_rows(pattern, s.ids, config.vocabulary))  # [q, p, h, r]

    # The heads' work is described by whichever is shorter: their z, or their mix of rows.
    s.through_z = config.d_head < 0.75 * len(s.rows)
    if s.through_z:
        s.by_head = s.mix.flatten(0, 1).transpose(0, 1)  # [h, n, r]
        s.heads, writes = s.by_head.bmm(s.value).transpose(0, 1).flatten(1), w["W_O"]
    else:
        s.heads, writes = s.mix.flatten(0, 1).flatten(1), s.value.bmm(w["W_O"])

    # The stream's direct way to the logits rides along as extra neurons with no ReLU.
    s.basis = torch.cat([writes.flatten(0, 1), s.rows])
    into = torch.cat([s.basis @ w["W_in"], (w["W_U"].T @ s.basis.T).T], 1)
    s.from_heads, from_rows = into[: -len(s.rows)], into[-len(s.rows) :]
    bias = torch.cat([w["b_in"], w["b_out"] @ w["W_U"] + w.get("b_U", 0)])
    own = torch.addmm(bias, s.inputs, from_rows)  # [i, neuron]
    s.post = s.heads @ s.from_heads
    kernels.add_and_rectify(s.post.numpy(), own.numpy(), s.which.ravel(), config.d_mlp)
    direct = torch.eye(config.outputs, dtype=own.dtype)
    s.to_logits = torch.cat([w["W_U"].T @ w["W_out"].T, direct], 1)
    logits: Tensor = s.to_logits @ s.post.T
    return logits


def _backward(model: Model, d_logits: Tensor, s: SimpleNamespace) -> dict[str, Tensor]:
    config, w, neurons = model.config, _short_names(model), model.config.d_mlp
    d: dict[str, Tensor] = {}
    d_out = (d_logits @ s.post)[:, :neurons]  # of W_U.T @ W_out.T
    d_pre = d_logits.T @ s.to_logits
    d_own = d_pre.new_zeros(len(s.inputs), d_pre.shape[1])
    kernels.rectify_gradient(d_pre.numpy(), s.post.numpy(), s.which.ravel(), neurons, d_own.numpy())
    d_heads, d_bias = d_pre @ s.from_heads.T, d_own.sum(0)
    d_into = torch.cat([s.heads.T @ d_pre, s.inputs.T @ d_own])
    d_neurons, d_direct = d_into[:, :neurons], d_into[:, neurons:]
    d["b_in"], d["b_U"] = d_bias[:neurons], d_bias[neurons:]
    d["b_out"] = w["W_U"] @ d["b_U"]
    d["W_out"] = d_out.T @ w["W_U"].T
    d["W_in"] = s.basis.T @ d_neurons
    d["W_U"] = (d_out @ w["W_out"]).addmm_(d_direct.T, s.basis).addr_(d["b_U"], w["b_out"]).T
    d_basis = (d_neurons @ w["W_in"].T).addmm_(d_direct, w["W_U"].T)
    d_rows = d_basis[-len(s.rows) :]
    d_writes = d_basis[: -len(s.rows)].view(config.heads, -1, config.d_model)

    if s.through_z:
        d_z = d_heads.view(len(d_heads), config.heads, -1).transpose(0, 1)
        d["W_O"], d_value = d_writes, s.by_head.mT.bmm(d_z)
        d_mix = d_z.bmm(s.value.mT).transpose(0, 1).contiguous()
    else:
        d["W_O"], d_value, d_mix = s.value.mT.bmm(d_writes), d_writes.bmm(w["W_O"].mT), d_heads

    d_table = d_mix.new_zeros(config.heads, *s.inputs.shape)
    wanted = d_mix.view_as(s.mix).numpy()
    kernels.table_gradient(s.mix.numpy(), wanted, s.which, s.ids, d_table.numpy())

    d_by_row = s.inputs.T.expand(config.heads, -1, -1).bmm(d_table)
    d_query, d_key = d_by_row.bmm(s.key).mul_(config.d_head**-0.5), d_by_row.mT.bmm(s.query)
    per_head = s.rows.T.expand(config.heads, -1, -1)
    for name, gradient in (("W_Q", d_query), ("W_K", d_key), ("W_V", d_value)):
        d[name] = per_head.bmm(gradient)
        d_rows += gradient.bmm(w[name].mT).sum(0)
    d["W_E"], d["W_pos"] = d_rows[: config.vocabulary], torch.zeros_like(w["W_pos"])
    d["W_pos"][: s.ids.shape[1]] = d_rows[config.vocabulary :]
    return d
