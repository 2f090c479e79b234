"""The same work as carrylens, a plain PyTorch model and TransformerLens each do it.

Every function here prepares some work and returns a callable that does it once, and how many
units of work that is. `speed.py` times those callables in processes of their own.
"""

import itertools
import os
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch

from carrylens.arithmetic.addition import samplers
from carrylens.exchange.lens import to_lens
from carrylens.exchange.stored.checkpoints import read_checkpoint
from carrylens.exchange.stored.importing import ImportFlags, make_model
from carrylens.instruments.circuits.knockouts import knockout_table
from carrylens.model.batch import teacher_forced, true_digits
from carrylens.model.forward import logits
from carrylens.model.transformer import Model, digit_loss, plain_forward
from carrylens.training import data
from carrylens.training.optimiser import new_state, take_steps
from carrylens.training.presets import PRESETS

OURS, PLAIN, LENS = SIDES = ("carrylens", "plain PyTorch", "TransformerLens")
SCORED = 100_000
ABLATED_ON = 1000
# The slow sides do a sample of the work, and their time is scaled up.
SAMPLED_QUESTIONS, SAMPLED_NEURONS = 10_000, 4
CHUNK = 250  # questions per call: larger chunks fall out of the cache and are slower

Work = tuple[Callable[[], object], float]


def hooked(model: Model):
    """The same model in TransformerLens, checked to give the same logits."""
    lens, c = to_lens(model).train(), model.config
    questions = samplers.uniform(np.random.default_rng(0), 8, c.digits)
    tokens, _ = teacher_forced(model.config.layout, questions)
    torch.testing.assert_close(
        lens(tokens)[:, c.layout.positions],
        plain_forward(model, tokens, c.layout.positions),
        atol=1e-3,
        rtol=1e-3,
    )
    return lens


def training(side: str, preset: str, steps: int) -> Work:
    """Optimiser steps, drawing the questions included."""
    recipe = replace(PRESETS[preset], folded=side == OURS, steps=10**6, cooldown=0)
    model, batches = data.initial_model(recipe, 0), data.batches(recipe, 0, 0)
    if side != LENS:
        state, firsts = new_state(model, torch.device("cpu")), itertools.count(0, steps)

        def take() -> None:
            tokens, digits = zip(*itertools.islice(batches, steps), strict=True)
            take_steps(state, recipe, next(firsts), torch.stack(tokens), torch.stack(digits))

        return take, steps
    lens = hooked(model)
    optimiser = torch.optim.AdamW(
        lens.parameters(), recipe.lr, (0.9, 0.98), weight_decay=recipe.weight_decay, fused=True
    )

    def run() -> None:
        for tokens, digits in itertools.islice(batches, steps):
            optimiser.zero_grad()
            digit_loss(lens(tokens)[:, model.config.layout.positions], digits).mean().backward()
            optimiser.step()

    return run, steps


def scoring(side: str) -> Work:
    """Whole-answer accuracy on uniform questions."""
    model = public_model()
    count = SCORED if side == OURS else SAMPLED_QUESTIONS
    questions = samplers.uniform(np.random.default_rng(0), count, 5)
    forward = _forward(side, model)

    @torch.no_grad()
    def run() -> float:
        if side == OURS:
            out, true = logits(model, questions), true_digits(questions)
        else:
            tokens, true = teacher_forced(model.config.layout, questions)
            out = torch.cat([forward(chunk) for chunk in tokens.split(CHUNK)])
        return float((out.numpy().argmax(-1) == true.numpy()).all(1).mean())

    return run, count / SCORED


def ablating(side: str) -> Work:
    """The loss with each neuron zeroed in turn."""
    model = public_model()
    if side == OURS:
        return lambda: knockout_table(model, ABLATED_ON), 1
    tokens, true = teacher_forced(
        model.config.layout, samplers.uniform(np.random.default_rng(0), ABLATED_ON, 5)
    )
    forward = _forward(side, model)

    @torch.no_grad()
    def run() -> None:
        for neuron in range(SAMPLED_NEURONS):
            digit_loss(torch.cat([forward(c, neuron) for c in tokens.split(CHUNK)]), true).mean()

    return run, SAMPLED_NEURONS / model.config.d_mlp


def public_model() -> Model:
    """Without the public data, a model of its shape: the weights do not change the time."""
    if folder := os.environ.get("CARRYLENS_PUBLIC_DATA"):
        path = Path(folder) / "5_digit_addition_infinite.pth"
        return make_model(read_checkpoint(path), ImportFlags())
    return data.initial_model(replace(PRESETS["quick"], d_model=128, d_mlp=512), 0)


def _forward(side: str, model: Model) -> Callable[..., torch.Tensor]:
    lens, positions = hooked(model) if side == LENS else None, model.config.layout.positions

    def forward(tokens: torch.Tensor, neuron: int | None = None) -> torch.Tensor:
        def zero(post: torch.Tensor, hook: object = None) -> torch.Tensor:
            if neuron is not None:
                post[..., neuron] = 0
            return post

        if lens is None:
            return plain_forward(
                model, tokens, positions, lambda _, kind, x: zero(x) if kind == "mlp.post" else x
            )
        hooks = [] if neuron is None else [("blocks.0.mlp.hook_post", zero)]
        return lens.run_with_hooks(tokens, fwd_hooks=hooks)[:, positions]

    return forward
