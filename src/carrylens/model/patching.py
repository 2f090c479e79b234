"""Try many sets of neurons on the same questions, without redoing the work before them.

This is no further model. A search tries thousands of sets, so the plain pass is run once and then
resumed from the first neurons, with its own functions. The tests hold that to an `Intervention`.

Neurons are numbered through the whole model: layer * d_mlp + index.
"""

from collections.abc import Callable, Sequence

import numpy as np
import torch
import torch.nn.functional as F
from numpy.typing import NDArray
from torch import Tensor

from carrylens.addition.questions import Questions
from carrylens.model.batch import teacher_forced
from carrylens.model.folded import can_fold, folded_forward
from carrylens.model.forward import logits, read
from carrylens.model.interventions import Intervention
from carrylens.model.support import ORDINARY, supports
from carrylens.model.transformer import Model, finish_block, plain_forward, project, unembed

_GRADIENTS_AT_ONCE = 500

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

    def through_the_whole_model(neurons: Neurons) -> Tensor:
        units = neurons.tolist()
        changes = unit_interventions(model, "mlp.post", units, places, replacement, source)
        return logits(model, questions, changes, places)

    if not supports(ORDINARY, model.config):
        return through_the_whole_model
    if source is None:
        new = torch.zeros(1, dtype=torch.float32)
    else:
        new = neuron_activations(model, source, places)
    if replacement == "mean":
        new = new.mean(0, keepdim=True)
    patch = _one_layer if model.config.layers == 1 else _several_layers
    return patch(model, questions, places, new)


def _one_layer(model: Model, questions: Questions, places: Sequence[int], new: Tensor) -> Patch:
    """Only the read-out follows the neurons, so their change can simply be added."""
    config = model.config
    post, resid = read(model, questions, [(0, "mlp.post"), (0, "resid_post")], places=places)
    shift = new - post
    # By neuron, so that a set is a cheap gather.
    shift, resid = shift.flatten(0, 1).T.contiguous().to(model.device), resid.to(model.device)
    out = model.weights["blocks.0.mlp.W_out"].detach()
    intact = unembed(model, resid).flatten(0, 1).T.contiguous()
    to_logits = out @ model.weights["unembed.W_U"]

    def from_the_neurons_on(neurons: Neurons) -> Tensor:
        chosen = torch.from_numpy(np.ascontiguousarray(neurons)).to(model.device)
        if config.layer_norm:
            return unembed(model, resid + (shift[chosen].T @ out[chosen]).view_as(resid)).cpu()
        moved = torch.addmm(intact, to_logits[chosen].T, shift[chosen])
        return moved.T.view(*resid.shape[:2], -1).cpu()

    return from_the_neurons_on


@torch.no_grad()
def _several_layers(
    model: Model, questions: Questions, places: Sequence[int], new: Tensor
) -> Patch:
    """Positions before the patched ones cannot change, so their keys and values are kept."""
    config, device = model.config, model.device
    positions = [config.layout.positions[place] for place in places]
    first, stop = min(positions), max(positions) + 1
    at = [position - first for position in positions]
    tokens = teacher_forced(config.layout, questions)[0][:, :stop]
    seen: dict[tuple[int, str], Tensor] = {}

    def keep(layer: int, kind: str, x: Tensor) -> Tensor:
        return seen.setdefault((layer, kind), x) if kind in ("resid_pre", "z") else x

    def by_head(layer: int, resid: Tensor, names: str) -> list[Tensor]:
        x = model.normed(resid, f"blocks.{layer}.ln1")
        return [project(model, layer, x, name).transpose(1, 2).contiguous() for name in names]

    plain_forward(model, tokens.to(device), positions, keep)
    kept = {i: by_head(i, seen[i, "resid_pre"], "KV") for i in range(1, config.layers)}
    start, z = (seen[0, kind][:, first:].clone() for kind in ("resid_pre", "z"))
    seen.clear()
    visible = (torch.arange(stop) <= torch.arange(first, stop)[:, None]).to(device)
    values = new.expand(len(questions), len(places), config.layers * config.d_mlp).to(start)

    @torch.no_grad()
    def from_the_first_neurons_on(neurons: Neurons) -> Tensor:
        def tap(layer: int, kind: str, x: Tensor) -> Tensor:
            if kind == "mlp.post":
                own = neurons[neurons // config.d_mlp == layer]
                for index, position in enumerate(at):
                    x[:, position, own % config.d_mlp] = values[:, index, own]
            return x

        resid = finish_block(model, 0, start, z, tap)
        for layer, (keys, held) in kept.items():
            query, keys[:, :, first:], held[:, :, first:] = by_head(layer, resid, "QKV")
            gathered = F.scaled_dot_product_attention(query, keys, held, visible)
            resid = finish_block(model, layer, resid, gathered.transpose(1, 2), tap)
        return unembed(model, resid[:, at]).cpu()

    return from_the_first_neurons_on


@torch.inference_mode(False)
@torch.enable_grad()
def neuron_gradients(
    model: Model, questions: Questions, place: int, toward: Tensor, away: Tensor
) -> Tensor:
    """`[question, neuron]`: how each neuron moves one digit's logit against another's."""
    # Copies, because weights that were loaded under `torch.inference_mode` give no gradients.
    model = Model(model.config, {name: weight.clone() for name, weight in model.weights.items()})
    layout = model.config.layout
    forward = folded_forward if can_fold(model.config) else plain_forward
    position = layout.positions[place]
    tokens = teacher_forced(layout, questions)[0].to(model.device)
    digits = torch.stack([toward, away], 1).to(model.device)
    posts: list[Tensor] = []

    def tap(layer: int, kind: str, activation: Tensor) -> Tensor:
        if kind == "mlp.post":
            posts.append(activation.requires_grad_())
        return activation

    parts = []
    for rows in torch.split(torch.arange(len(questions)), _GRADIENTS_AT_ONCE):
        posts.clear()
        lead = forward(model, tokens[rows], [position], tap)[:, 0].gather(1, digits[rows])
        gradients = torch.autograd.grad((lead[:, 0] - lead[:, 1]).sum(), posts)
        *earlier, last = gradients  # the last layer has the one position alone
        parts.append(torch.cat([*(g[:, position] for g in earlier), last[:, 0]], -1))
    return torch.cat(parts).cpu()


def unit_interventions(
    model: Model,
    kind: str,
    units: Sequence[int],
    places: Sequence[int],
    replacement: str,
    source: Questions | None,
) -> list[Intervention]:
    """One intervention per layer, for heads (`z`) or neurons numbered through the whole model."""
    per_layer = model.config.heads if kind == "z" else model.config.d_mlp
    layers, within = np.divmod(np.asarray(units, int), per_layer)
    return [
        Intervention(kind, within[layers == layer].tolist(), layer, places, replacement, source)
        for layer in np.unique(layers).tolist()
    ]
