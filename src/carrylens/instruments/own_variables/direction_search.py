"""Distributed alignment search (Geiger and others, 2023): learn the directions to interchange.

The model stays as it is. Gradient descent turns a few directions until a donor's activation along
them gives the recipient the counterfactual digit, and a control donor's leaves its digit alone.
"""

from dataclasses import replace

import numpy as np
import torch
from numpy.random import Generator
from scipy import linalg
from torch import Tensor

from carrylens.arithmetic.questions import Questions, join
from carrylens.instruments.own_variables.own_pairs import Trials
from carrylens.model.any_model import AnyModel
from carrylens.model.forward import LOGITS, read
from carrylens.model.interventions import Intervention
from carrylens.model.transformer import digit_loss

STEPS = 200
BATCH = 128
RATE = 0.05
COMPONENTS = 128
_NO_VARIANCE = 1e-8  # of the largest: what rounding leaves along an axis that never changes


def random_directions(
    rng: Generator, model: AnyModel, trials: Trials, site: Intervention, count: int
) -> Tensor:
    """Drawn from the space that the search looks in."""
    shifts = _at(model, trials.donors, site) - _at(model, trials.recipients, site)
    axes = _main_axes(shifts, count)
    return torch.from_numpy(rng.standard_normal((count, len(axes)))).to(axes) @ axes


@torch.inference_mode(False)
@torch.enable_grad()
def learn_directions(
    rng: Generator, model: AnyModel, trials: Trials, site: Intervention, count: int
) -> Tensor:
    """`count` orthonormal rows at the site's kind, layer and positions."""
    model = model.detached()
    asked, pairs = join([trials.recipients, trials.recipients]), trials.pairs
    given = _at(model, join([trials.donors, trials.controls]), site)
    wanted = torch.from_numpy(np.concatenate([pairs.counterfactual, pairs.original]))
    shifts = given[: len(trials)] - _at(model, trials.recipients, site)
    axes = _main_axes(shifts, count)

    def loss(mix: Tensor, rows: np.ndarray) -> Tensor:
        change = replace(site, replacement="given", value=given[rows], directions=mix @ axes)
        (out,) = read(model, asked[rows], [LOGITS], change, [trials.place], gradients=True)
        # The logarithm keeps a few confidently wrong pairs from outweighing all the rest.
        return digit_loss(out[:, 0], wanted[rows]).log1p().mean()

    def descend(start: Tensor) -> Tensor:
        mix = start.clone().requires_grad_()  # [direction, axis]
        optimiser = torch.optim.Adam([mix], RATE)
        schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimiser, STEPS)
        for _ in range(STEPS):
            (mix.grad,) = torch.autograd.grad(loss(mix, rng.integers(len(asked), size=BATCH)), mix)
            optimiser.step()
            schedule.step()
            with torch.no_grad():
                mix.copy_(_orthonormal(mix))
        return mix.detach()

    # Descent can get stuck, so it has two starts: where the variable moves the activation most
    # when nothing else changes, and anywhere.
    own_shifts = _at(model, trials.changed, site) - _at(model, trials.recipients, site)
    likely = _main_axes(own_shifts @ axes.T, count)[:count]
    anywhere = _orthonormal(torch.from_numpy(rng.standard_normal(likely.shape)).to(axes))
    tried = [likely, descend(likely), descend(anywhere)]
    return min(tried, key=lambda mix: loss(mix, np.arange(len(asked))).item()) @ axes


def _at(model: AnyModel, questions: Questions, site: Intervention) -> Tensor:
    """`[question, position, unit]`."""
    return read(model, questions, [(site.layer, site.kind)], positions=site.positions)[0]


def _main_axes(shifts: Tensor, fewest: int) -> Tensor:
    """Orthonormal rows along which questions differ, largest first.

    The search keeps to these. Along any other, it could make the model do what no question does.
    """
    x = shifts.flatten(0, 1).double().numpy()
    width = x.shape[1]
    largest = (max(width - max(COMPONENTS, fewest), 0), width - 1)
    variances, axes = linalg.eigh(x.T @ x, subset_by_index=largest)
    kept = max(int((variances > _NO_VARIANCE * variances[-1]).sum()), fewest)
    return torch.from_numpy(axes.T[::-1][:kept].copy()).to(shifts)


def _orthonormal(rows: Tensor) -> Tensor:
    """The nearest such rows, which keep their signs and so suit the optimiser's momentum."""
    left, _, right = torch.linalg.svd(rows, full_matrices=False)
    nearest: Tensor = left @ right
    return nearest
