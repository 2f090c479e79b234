"""The folded pass taken as far as it goes, for ReLU models with no LayerNorm, on the CPU.

With nothing between them, neighbouring matrices multiply out, and the residual stream is never
formed. What is left for each question is two compiled steps with their gradients written by hand.
"""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from carrylens.model import kernels
from carrylens.model.folded import input_rows, score_table
from carrylens.model.transformer import Model, unembed


def can_fuse(model: Model) -> bool:
    config = model.config
    simple = not (config.layer_norm or config.attention_bias) and config.activation == "relu"
    return simple and config.layers == 1 and model.device.type == "cpu"


def fused_forward(model: Model, tokens: Tensor, positions: Sequence[int]) -> Tensor:
    """As `plain_forward`, with no tap."""
    config, w = model.config, model.weights
    ids, at = tokens.numpy().astype(np.uint32), np.array(positions, np.uint32)
    which = np.ascontiguousarray(ids[:, at] * len(at) + np.arange(len(at), dtype=np.uint32))
    rows, inputs = input_rows(model, tokens.shape[1], positions)
    mix = _attend(score_table(model, rows, inputs, rows), which, ids, at)  # [q * p, h, r]

    # The heads' work is described by whichever is shorter: their z, or their mix of rows.
    value, writes = rows @ w["blocks.0.attn.W_V"], w["blocks.0.attn.W_O"]
    if config.d_head < 0.75 * len(rows):
        mix = torch.bmm(mix.transpose(0, 1), value).transpose(0, 1)
    else:
        writes = value @ writes

    # The stream's direct way to the logits rides along as extra neurons with no ReLU.
    # Matrices of ten columns are multiplied transposed, which is several times faster.
    out, basis = w["unembed.W_U"], torch.cat([writes.flatten(0, 1), rows])
    into = torch.cat([basis @ w["blocks.0.mlp.W_in"], (out.T @ basis.T).T], 1)
    from_heads, from_rows = torch.split(into, [len(into) - len(rows), len(rows)])
    bias = torch.cat([w["blocks.0.mlp.b_in"], unembed(model, w["blocks.0.mlp.b_out"])])
    to_logits = torch.cat([out.T @ w["blocks.0.mlp.W_out"].T, torch.eye(config.outputs).to(out)], 1)
    own = torch.addmm(bias, inputs, from_rows)
    logits = _neurons(mix.flatten(1), from_heads, own, to_logits, which.ravel())
    return logits.T.view(len(tokens), len(at), -1)


class _Attend(torch.autograd.Function):
    """From the table of scores to how much of each row each head takes."""

    @staticmethod
    def forward(ctx: Any, table: Tensor, which: Any, ids: Any, at: Any) -> Tensor:
        scores = kernels.look_up_scores(table.contiguous().numpy(), which, ids, at)
        pattern = torch.from_numpy(scores).softmax(-1).numpy()
        mix = kernels.mix_rows(pattern, ids, table.shape[2] - ids.shape[1])
        ctx.saved = mix, which, ids, table.shape
        return torch.from_numpy(mix).flatten(0, 1)

    @staticmethod
    def backward(ctx: Any, d_mix: Tensor) -> tuple[Tensor | None, ...]:
        mix, which, ids, shape = ctx.saved
        d_table = d_mix.new_zeros(shape)
        wanted = d_mix.contiguous().numpy().reshape(mix.shape)
        kernels.table_gradient(mix, wanted, which, ids, d_table.numpy())
        return d_table, None, None, None


class _Neurons(torch.autograd.Function):
    """Logits `[output, n]` = to_logits @ relu(heads @ from_heads + own[which]).T."""

    @staticmethod
    def forward(
        ctx: Any, heads: Tensor, from_heads: Tensor, own: Tensor, to_logits: Tensor, which: Any
    ) -> Tensor:
        post, neurons = heads @ from_heads, own.shape[1] - len(to_logits)
        kernels.add_and_rectify(post.numpy(), own.numpy(), which, neurons)
        ctx.save_for_backward(heads, from_heads, own, to_logits)
        ctx.saved = post, which, neurons
        return to_logits @ post.T

    @staticmethod
    def backward(ctx: Any, d_logits: Tensor) -> tuple[Tensor | None, ...]:
        (heads, from_heads, own, to_logits), (post, which, neurons) = ctx.saved_tensors, ctx.saved
        d_pre, d_own = d_logits.T @ to_logits, torch.zeros_like(own)
        kernels.rectify_gradient(d_pre.numpy(), post.numpy(), which, neurons, d_own.numpy())
        return d_pre @ from_heads.T, heads.T @ d_pre, d_own, d_logits @ post, None


_attend: Callable[..., Tensor] = _Attend.apply
_neurons: Callable[..., Tensor] = _Neurons.apply
