"""What follows the heads of a one-layer model, in the pieces that `patching.py` resumes from.

Axes as in `transformer.py`, and: m neuron, n one place of one question, numbered
`place * questions + question`. Neurons come first and n last, so that a set of neurons is a set of
whole rows. A product with ten rows is also several times faster than one with ten columns.
"""

from collections.abc import Sequence
from functools import cached_property

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from carrylens.arithmetic.questions import Questions
from carrylens.model.forward import read
from carrylens.model.transformer import LAYER_NORM_EPS, Model, activate


class Activations:
    """Those of the intact model: `z[n, h, e]`, `mid[n, d]` after the heads, and `neurons[m, n]`."""

    def __init__(self, model: Model, questions: Questions, places: Sequence[int]) -> None:
        self.model = model
        seen = read(model, questions, [(0, "z"), (0, "resid_mid")], places=places)
        self.z, self.mid = (x.transpose(0, 1).flatten(0, 1).to(model.device) for x in seen)

    @cached_property
    def neurons(self) -> Tensor:
        return neurons_from(self.model, self.mid)


@torch.no_grad()
def neurons_from(model: Model, mid: Tensor) -> Tensor:
    """`mlp.post[m, n]` from `resid_mid[n, d]`."""
    pre = model.weights["blocks.0.mlp.W_in"].T @ model.normed(mid, "blocks.0.ln2").T
    pre += model.weights["blocks.0.mlp.b_in"][:, None]
    # In place where possible: fresh memory of this size costs a quarter as much as the product.
    return pre.relu_() if model.config.activation == "relu" else activate(model, pre)


class Readout:
    """From the neurons to the logits, by way of the *stream* `[s, n]`.

    That is as much of `resid_post` as the logits need. The last LayerNorm needs all of it, less its
    mean. Without one, `W_U` is multiplied into whatever writes to it, and it is ten numbers wide.
    """

    def __init__(self, model: Model) -> None:
        w = {name: weight.detach() for name, weight in model.weights.items()}
        self.layer_norm, self.unembed = model.config.layer_norm, w["unembed.W_U"]
        self.logit_bias = w.get("unembed.b_U", torch.zeros_like(self.unembed[0]))
        if self.layer_norm:
            self.logit_bias = self.logit_bias + w["ln_final.b"] @ self.unembed
            self.unembed = w["ln_final.w"][:, None] * self.unembed
        self.stream_bias = w["blocks.0.mlp.b_out"]
        self.from_neurons = self._as_stream(w["blocks.0.mlp.W_out"]).T.contiguous()  # [m, s]

    def stream(self, mid: Tensor, neurons: Tensor) -> Tensor:
        return self._as_stream(mid + self.stream_bias).addmm(self.from_neurons.T, neurons)

    def logits(self, stream: Tensor) -> Tensor:
        """`[output, n]`."""
        if self.layer_norm:
            stream = self.unembed.T @ stream * _norm_scale(stream)
        return stream + self.logit_bias[:, None]

    def neuron_gradients(self, stream: Tensor, toward: Tensor, away: Tensor) -> Tensor:
        """`[m, n]`: how each neuron moves the logit of `toward[n]` against that of `away[n]`."""
        digits = torch.eye(len(self.logit_bias)).to(stream)
        d_stream = digits[:, toward] - digits[:, away]
        if self.layer_norm:
            # The lead is u . (scale * stream), and scaling takes away any change along the stream.
            u, scale = self.unembed @ d_stream, _norm_scale(stream)
            normed = scale * stream
            d_stream = scale * (u - normed * (u * normed).mean(0))
        return self.from_neurons @ d_stream

    def _as_stream(self, resid: Tensor) -> Tensor:
        """`[s, n]` from `[n, d]`."""
        if self.layer_norm:
            return (resid - resid.mean(1, keepdim=True)).T
        return self.unembed.T @ resid.T


@torch.no_grad()
def logits_from(model: Model, mid: Tensor) -> Tensor:
    """`[output, n]` from `resid_mid[n, d]`."""
    readout = Readout(model)
    return readout.logits(readout.stream(mid, neurons_from(model, mid)))


def digits_from(model: Model, mid: Tensor) -> NDArray[np.int64]:
    return np.asarray(logits_from(model, mid).cpu().numpy().argmax(0))


def _norm_scale(centred: Tensor) -> Tensor:
    return (centred.square().mean(0) + LAYER_NORM_EPS).rsqrt()
