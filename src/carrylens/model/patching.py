"""Try many sets of neurons on the same questions, without redoing the work before them.

Neurons are numbered through the whole model: layer * d_mlp + index.
"""

from collections.abc import Callable, Sequence

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from carrylens.addition.questions import Questions
from carrylens.model.forward import logits, read
from carrylens.model.interventions import Intervention
from carrylens.model.transformer import Model, unembed

Neurons = NDArray[np.int64]
# The logits `[question, place, output]` with these neurons replaced.
Patch = Callable[[Neurons], Tensor]


def neuron_activations(model: Model, questions: Questions, places: Sequence[int]) -> Tensor:
    """`[question, place, neuron]`."""
    sites = [(layer, "mlp.post") for layer in range(model.config.layers)]
    return torch.cat(read(model, questions, sites, places=places), -1)


def neuron_patch(
    model: Model,
    questions: Questions,
    places: Sequence[int],
    replacement: str,
    source: Questions | None,
) -> Patch:
    """Like an `Intervention` on `mlp.post` at `places`, with the neurons left open."""
    config = model.config

    def through_every_layer(neurons: Neurons) -> Tensor:
        layers, units = np.divmod(neurons, config.d_mlp)
        changes = [
            Intervention("mlp.post", units[layers == i].tolist(), i, places, replacement, source)
            for i in np.unique(layers).tolist()
        ]
        return logits(model, questions, changes, places)

    if config.layers > 1:
        return through_every_layer

    post, resid = read(model, questions, [(0, "mlp.post"), (0, "resid_post")], places=places)
    new = torch.tensor(0.0) if source is None else neuron_activations(model, source, places)
    shift = (new.mean(0) if replacement == "mean" else new) - post
    shift = shift.flatten(0, 1).T.contiguous()  # by neuron, so that a set is a cheap gather
    out = model.weights["blocks.0.mlp.W_out"].detach()
    intact = unembed(model, resid)
    to_logits = out @ model.weights["unembed.W_U"]

    def from_the_neurons_on(neurons: Neurons) -> Tensor:
        chosen = torch.from_numpy(np.ascontiguousarray(neurons))
        if config.layer_norm:
            return unembed(model, resid + (shift[chosen].T @ out[chosen]).view_as(resid))
        return intact + (to_logits[chosen].T @ shift[chosen]).T.reshape(intact.shape)

    return from_the_neurons_on
