"""An untrained twin of any model, as a control."""

from collections.abc import Mapping
from dataclasses import replace

import torch
from numpy.random import Generator
from torch import Tensor

from carrylens.model.transformer import Model
from carrylens.model.wrapped.models import WrappedModule


def scrambled(rng: Generator, model: Model) -> Model:
    """Random weights, each tensor with the mean and spread of the model's own. Unlike a run's first
    checkpoint, any model has these, and they give a search as much to work with."""
    if isinstance(model, WrappedModule):
        return replace(model, stand_ins=_noise_like(rng, dict(model.module.named_parameters())))
    return Model(model.config, _noise_like(rng, model.weights))


def _noise_like(rng: Generator, weights: Mapping[str, Tensor]) -> dict[str, Tensor]:
    drawn = {}
    for name, weight in weights.items():
        spread, mean = torch.std_mean(weight.detach(), correction=0)
        noise = torch.as_tensor(rng.standard_normal(weight.shape)).to(spread)
        with torch.inference_mode(weight.is_inference()):  # or it could not stand in for the weight
            drawn[name] = mean + spread * noise
    return drawn
