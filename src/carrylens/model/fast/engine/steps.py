"""Whole training steps: fold, run the questions, unfold, and update the weights by AdamW."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from carrylens.model.fast.engine.arrays import ONE, Floats, Integers, Shape, Weights, entry, kernel
from carrylens.model.fast.engine.head_tables import HeadFolding, fold_heads, unfold_heads
from carrylens.model.fast.engine.mlp_tables import fold_mlp, unfold_mlp
from carrylens.model.fast.engine.questions import Doubles, Tables, table_gradients


class Folding(NamedTuple):
    """The tables, and the working that `unfold` needs."""

    tables: Tables
    heads: HeadFolding
    sources: Floats


class Learner(NamedTuple):
    """All that a step changes, in place."""

    weights: Weights
    gradients: Weights
    first_moments: Weights
    second_moments: Weights
    trained: NDArray[np.bool_]  # for each weight, whether the model has it and it is not frozen


class AdamW(NamedTuple):
    beta1: float
    beta2: float
    eps: float
    weight_decay: float


@entry
def fold(w: Weights, shape: Shape) -> Folding:
    head_tables, writes, working = fold_heads(w, shape)
    mlp_tables, sources = fold_mlp(w, shape, writes)
    return Folding(Tables(head_tables, mlp_tables), working, sources)


@entry
def unfold(w: Weights, shape: Shape, folding: Folding, d_tables: Tables, d_w: Weights) -> None:
    """Sets `d_w`."""
    d_writes = unfold_mlp(w, shape, folding.sources, d_tables.mlp, d_w)
    scale = folding.tables.heads.scale
    unfold_heads(w, shape, folding.heads, scale, d_tables.heads, d_writes, d_w)


@entry
def update(learner: Learner, adamw: AdamW, step: int, rate: float) -> None:
    for index in range(len(learner.trained)):
        if learner.trained[index]:
            weight, gradient = learner.weights[index], learner.gradients[index]
            first, second = learner.first_moments[index], learner.second_moments[index]
            _adamw(
                weight.ravel(), gradient.ravel(), first.ravel(), second.ravel(), adamw, step, rate
            )


@entry
def train(
    learner: Learner,
    shape: Shape,
    adamw: AdamW,
    first_step: int,
    rates: Doubles,
    tokens: Integers,
    digits: Integers,
    loss_weights: Doubles,
    losses: Doubles,
) -> None:
    """A step for each rate, on `tokens[step, q, k]`. Sets `losses[step, p]`, summed over q."""
    for index in range(len(rates)):
        folding = fold(learner.weights, shape)
        d_tables, summed = table_gradients(
            folding.tables, shape, tokens[index], digits[index], loss_weights
        )
        unfold(learner.weights, shape, folding, d_tables, learner.gradients)
        update(learner, adamw, first_step + index, rates[index])
        for p in range(len(summed)):
            losses[index, p] = summed[p]


@kernel
def _adamw(
    weight: Floats, gradient: Floats, m: Floats, v: Floats, adamw: AdamW, step: int, rate: float
) -> None:
    """As PyTorch's, with t = step + 1:

    m      += (1 - beta1) * (gradient - m)
    v      += (1 - beta2) * (gradient^2 - v)
    weight -= rate * (decay * weight + m / (1 - beta1^t) / (sqrt(v / (1 - beta2^t)) + eps))
    """
    m_share, v_share = np.float32(1 - adamw.beta1), np.float32(1 - adamw.beta2)
    stride = np.float32(rate / (1 - adamw.beta1 ** (step + 1.0)))
    v_correction = np.float32(1 / (1 - adamw.beta2 ** (step + 1.0)))
    kept, eps = np.float32(1 - rate * adamw.weight_decay), np.float32(adamw.eps)
    for j in range(len(weight)):
        m[j] += m_share * (gradient[j] - m[j])
        v[j] = (ONE - v_share) * v[j] + v_share * gradient[j] * gradient[j]
        weight[j] = kept * weight[j] - stride * m[j] / (np.sqrt(v_correction * v[j]) + eps)
