"""What every part of the engine is given, and the small loops that they share.

NumPy's broadcasting would do for most of these, but Numba compiles it slowly into slow code.
Matrix products are left to `np.dot`, which Numba hands to BLAS, the machine's matrix library.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from carrylens.model.fast.compiling import compiler
from carrylens.model.transformer import LAYER_NORM_EPS

Floats = NDArray[np.float32]
Indices = NDArray[np.uint32]  # unsigned, so that no index needs a test for being negative
Integers = NDArray[np.int64]

# A plain 0.0 is a float64, and would turn all that it touches into one.
ZERO, ONE, EPS = np.float32(0), np.float32(1), np.float32(LAYER_NORM_EPS)

# Sums may be reordered, and a product fused with a sum, so that a loop can do eight numbers at
# once. NaN and infinity keep their meaning.
_OPTIONS = {"fastmath": {"reassoc", "contract"}, "error_model": "numpy", "no_cfunc_wrapper": True}
entry = compiler("training engine", **_OPTIONS)
# Only compiled code can call a kernel. That spares compiling the conversion of its arguments.
kernel = compiler(None, **_OPTIONS, no_cpython_wrapper=True)


class Shape(NamedTuple):
    heads: int
    length: int  # tokens in a question
    positions: Integers  # `[p]`, where logits are wanted
    layer_norm: bool
    chunk: int  # how many questions go through together


class Weights(NamedTuple):
    """All as matrices, so that one loop updates them: a vector is one row, and heads are stacked.

    A model that lacks a bias has zeros here, and one that lacks a LayerNorm's scale has ones.
    """

    W_E: Floats
    W_pos: Floats
    ln1_w: Floats
    ln1_b: Floats
    W_Q: Floats  # [h * d, e]
    W_K: Floats
    W_V: Floats
    b_Q: Floats  # [h, e]
    b_K: Floats
    b_V: Floats
    W_O: Floats  # [h * e, d]
    b_O: Floats
    ln2_w: Floats
    ln2_b: Floats
    W_in: Floats
    b_in: Floats
    W_out: Floats
    b_out: Floats
    ln_final_w: Floats
    ln_final_b: Floats
    W_U: Floats
    b_U: Floats


@kernel
def zeros(rows: int, columns: int) -> Floats:
    return np.zeros((rows, columns), np.float32)


@kernel
def empty(rows: int, columns: int) -> Floats:
    return np.empty((rows, columns), np.float32)


@kernel
def of_head(x: Floats, head: int, heads: int) -> Floats:
    """One head's rows of a matrix in which the heads are stacked. It is a view."""
    size = len(x) // heads
    return x[head * size : (head + 1) * size]


@kernel
def put(into: Floats, x: Floats) -> None:
    """`into[:] = x`."""
    for row in range(x.shape[0]):
        for column in range(x.shape[1]):
            into[row, column] = x[row, column]


@kernel
def add(into: Floats, x: Floats) -> None:
    """`into += x`."""
    for row in range(x.shape[0]):
        for column in range(x.shape[1]):
            into[row, column] += x[row, column]


@kernel
def add_to_rows(into: Floats, row: Floats) -> None:
    """`into += row`."""
    for index in range(into.shape[0]):
        for column in range(into.shape[1]):
            into[index, column] += row[0, column]


@kernel
def sum_of_rows(x: Floats) -> Floats:
    total = zeros(1, x.shape[1])
    for row in range(x.shape[0]):
        for column in range(x.shape[1]):
            total[0, column] += x[row, column]
    return total


@kernel
def scaled_rows(x: Floats, factors: Floats) -> Floats:
    """`x * factors[:, None]`."""
    out = empty(*x.shape)
    for row in range(x.shape[0]):
        for column in range(x.shape[1]):
            out[row, column] = x[row, column] * factors[row]
    return out


@kernel
def row_dots(x: Floats, y: Floats) -> Floats:
    """`(x * y).sum(1)`."""
    dots = np.empty(len(x), np.float32)
    for row in range(x.shape[0]):
        total = ZERO
        for column in range(x.shape[1]):
            total += x[row, column] * y[row, column]
        dots[row] = total
    return dots


@kernel
def stacked(top: Floats, bottom: Floats) -> Floats:
    both = empty(len(top) + len(bottom), top.shape[1])
    put(both[: len(top)], top)
    put(both[len(top) :], bottom)
    return both


# LayerNorm(x) = scale * centre(x) * w + b, with scale = 1 / sqrt(mean(centre(x)^2) + eps).
# Only the scale needs the whole of x. The rest is linear, and can be done to each row of a sum.


@kernel
def centre(x: Floats) -> None:
    """Take its mean from each row. This is its own backward pass."""
    for row in range(x.shape[0]):
        total = ZERO
        for column in range(x.shape[1]):
            total += x[row, column]
        for column in range(x.shape[1]):
            x[row, column] -= total / np.float32(x.shape[1])


@kernel
def norm_scales(centred: Floats) -> Floats:
    """LayerNorm's scale for each row."""
    scales = row_dots(centred, centred)
    for row in range(len(scales)):
        scales[row] = ONE / np.sqrt(scales[row] / np.float32(centred.shape[1]) + EPS)
    return scales


@kernel
def norm_scales_backward(
    centred: Floats, scales: Floats, d_scales: Floats, d_centred: Floats
) -> None:
    """d_centred -= d_scale * scale^3 * centred / d_model."""
    for row in range(centred.shape[0]):
        cube = scales[row] * scales[row] * scales[row]
        factor = d_scales[row] * cube / np.float32(centred.shape[1])
        for column in range(centred.shape[1]):
            d_centred[row, column] -= factor * centred[row, column]


@kernel
def with_norm_weights(x: Floats, w: Floats, b: Floats) -> Floats:
    """The rows `x * w`, and under them the row `b`."""
    out = stacked(x, b)
    for row in range(x.shape[0]):
        for column in range(x.shape[1]):
            out[row, column] *= w[0, column]
    return out


@kernel
def with_norm_weights_backward(
    x: Floats, w: Floats, d_out: Floats, d_w: Floats, d_b: Floats
) -> Floats:
    """Sets `d_w` and `d_b`, and returns `d_x`."""
    put(d_b, d_out[len(x) :])
    d_x, d_w_by_row = empty(*x.shape), empty(*x.shape)
    for row in range(x.shape[0]):
        for column in range(x.shape[1]):
            d_x[row, column] = d_out[row, column] * w[0, column]
            d_w_by_row[row, column] = d_out[row, column] * x[row, column]
    put(d_w, sum_of_rows(d_w_by_row))
    return d_x
