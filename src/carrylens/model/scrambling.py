"""An untrained twin of any model, as a control."""

import torch
from numpy.random import Generator

from carrylens.model.any_model import AnyModel


def scrambled(rng: Generator, model: AnyModel) -> AnyModel:
    """Random weights, each tensor with the mean and spread of the model's own. Unlike a run's first
    checkpoint, any model has these, and they give a search as much to work with."""
    drawn = {}
    for name, weight in (model.parameters or {}).items():
        spread, mean = torch.std_mean(weight.detach(), correction=0)
        noise = torch.as_tensor(rng.standard_normal(weight.shape)).to(spread)
        with torch.inference_mode(weight.is_inference()):  # or it could not stand in for the weight
            drawn[name] = mean + spread * noise
    return model.with_parameters(drawn)
