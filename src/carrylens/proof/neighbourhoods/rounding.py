"""The steps of a transformer in float64, each with a bound on how far rounding has taken it.

Every bound rests on one fact: after n roundings, in any order, a sum is off by at most n * EPS
times the total size of its terms. |x| is a vector's length. The bounds are themselves rounded, by
a tiny share of their size, which `judging.SPARE` covers.
"""

import math
from dataclasses import dataclass

import numpy as np

from carrylens.model.transformer import LAYER_NORM_EPS
from carrylens.proof.tables import MAX_SPAN, Floats, UnprovableError

EPS = float(np.finfo(float).eps)  # twice the most that one rounding can cost


@dataclass(frozen=True)
class Rounded:
    """Vectors as they were computed. Each is within `error` of the one in exact arithmetic."""

    value: Floats  # [vector, dimension]
    error: Floats  # [vector]

    @property
    def size(self) -> Floats:
        return _lengths(self.value)

    def row(self, index: int) -> "Rounded":
        return Rounded(self.value[[index]], self.error[[index]])


def exact(value: Floats) -> Rounded:
    return Rounded(value, np.zeros(len(value)))


def add(x: Rounded, y: Rounded) -> Rounded:
    total = x.value + y.value
    return Rounded(total, x.error + y.error + EPS * _lengths(total))


def relu(x: Rounded) -> Rounded:
    """It rounds nothing, and moves no two vectors further apart."""
    return Rounded(np.maximum(x.value, 0), x.error)


class Linear:
    """x @ matrix + bias."""

    def __init__(self, matrix: Floats, bias: Floats | None = None) -> None:
        self.matrix = matrix
        self.bias = np.zeros(matrix.shape[1]) if bias is None else bias
        self.stretch = float(np.linalg.norm(matrix, 2))  # the most that it lengthens an error
        self.size = float(np.linalg.norm(matrix))  # the same, even if no terms cancel

    def __call__(self, x: Rounded) -> Rounded:
        value = x.value @ self.matrix
        value += self.bias
        terms = self.size * x.size + np.linalg.norm(self.bias)
        return Rounded(value, self.stretch * x.error + (len(self.matrix) + 1) * EPS * terms)


def layer_norm(x: Rounded, scale: Floats, shift: Floats) -> Rounded:
    """centred / spread * scale + shift, where spread = sqrt(|centred|² / d + LAYER_NORM_EPS).

    Dividing by a small spread magnifies an error, but by no more than 2 / spread. To see why, give
    the centred vector one more entry, sqrt(d * LAYER_NORM_EPS), and call that u. Then |u| is
    sqrt(d) * spread, so centred / spread is part of sqrt(d) * u / |u|. And for any two vectors,
    |u / |u| - v / |v|| <= 2 |u - v| / |u|. We take as u the one that we computed.
    """
    d = x.value.shape[1]
    roundings = (d + 6) * EPS
    centred = x.value - x.value.mean(1, keepdims=True)
    centred_error = x.error + roundings * x.size  # centring lengthens no error
    spread = np.sqrt(_lengths(centred) ** 2 / d + LAYER_NORM_EPS)
    centred /= spread[:, None]
    error = 2 * centred_error / spread + roundings * math.sqrt(d)  # its length is below sqrt(d)
    centred *= scale
    centred += shift
    largest = np.abs(scale).max()
    terms = largest * math.sqrt(d) + np.linalg.norm(shift)
    return Rounded(centred, largest * error + 2 * EPS * terms)


class Head:
    """Attention from one query, over any selection from the same rows.

    It gives sum(weight * value) / sum(weight), with weight = exp(score). If no score is off by more
    than s, no row's share is off by more than a factor of exp(2 s).
    """

    def __init__(self, query: Rounded, keys: Rounded, values: Rounded) -> None:
        rows, d_head = keys.value.shape
        scores = keys.value @ query.value[0] / math.sqrt(d_head)
        span = float(np.ptp(scores))
        if span > MAX_SPAN:  # so that no weight underflows
            raise UnprovableError(
                f"this model's attention scores span {span:,.0f}; the limit is {MAX_SPAN}"
            )
        self.weight = np.exp(scores - scores.max())  # [row]
        self.weighted = self.weight[:, None] * values.value  # [row, dimension]

        inherited = query.error * (keys.size + keys.error) + query.size * keys.error
        product_error = inherited + (d_head + 2) * EPS * query.size * keys.size
        # Then the largest score is taken off, and the exponential may cost a few roundings.
        score_error = product_error.max() / math.sqrt(d_head) + (span + 4) * EPS
        share_error = np.expm1(2 * score_error) + (2 * rows + 2) * EPS
        self.error = float(share_error * values.size.max() + values.error.max())

    def __call__(self, counts: Floats) -> Rounded:
        """`counts` is `[case, row]`: how often each row is seen."""
        mean = counts @ self.weighted
        mean /= (counts @ self.weight)[:, None]
        return Rounded(mean, np.full(len(mean), self.error))


def _lengths(vectors: Floats) -> Floats:
    return np.asarray(np.sqrt(np.vecdot(vectors, vectors)))
