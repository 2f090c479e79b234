"""Run the model on every neighbourhood of a place, and say of each if its digit is right."""

import math
from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from carrylens.arithmetic.questions import Integers
from carrylens.model.transformer import Model
from carrylens.proof.neighbourhoods.cases import RIGHT, UNDECIDED, WRONG, neighbourhoods, shape
from carrylens.proof.neighbourhoods.rounding import (
    Head,
    Linear,
    Rounded,
    add,
    exact,
    layer_norm,
    relu,
)
from carrylens.proof.tables import Floats

Verdicts = NDArray[np.uint8]  # of one place: [carry, low, middle, top]

SPARE = 4  # a margin must be this many times its bound on rounding
UNDERFLOW = 1e-30  # far more than is lost where numbers are too small for float64
CHUNK = 11  # lower cases at a time, each with every top column: the work then fits the cache


class Network:
    """The model's weights in float64, which holds each of them exactly."""

    def __init__(self, model: Model) -> None:
        self.config = model.config
        w = self.weights = {
            name.removeprefix("blocks.0."): weight.numpy().astype(float)
            for name, weight in model.weights.items()
        }

        def of_heads(name: str) -> list[Linear]:
            biases = w.get(f"attn.b_{name}", [None] * model.config.heads)
            return list(map(Linear, w[f"attn.W_{name}"], biases))

        self.queries, self.keys, self.values = of_heads("Q"), of_heads("K"), of_heads("V")
        self.head_outputs = [Linear(matrix) for matrix in w["attn.W_O"]]
        self.attention_bias = exact(w.get("attn.b_O", np.zeros(model.config.d_model))[None])
        self.mlp_in = Linear(w["mlp.W_in"], w["mlp.b_in"])
        self.mlp_out = Linear(w["mlp.W_out"], w["mlp.b_out"])
        self.unembed = Linear(w["unembed.W_U"], w.get("unembed.b_U"))

    def normed(self, x: Rounded, name: str) -> Rounded:
        if not self.config.layer_norm:
            return x
        return layer_norm(x, self.weights[f"{name}.w"], self.weights[f"{name}.b"])

    def reading(self, rows: Rounded, reader: int) -> Callable[[Floats], Rounded]:
        """A function from the rows that one reader sees, `[case, row]`, to its logits."""
        x = self.normed(rows, "ln1")
        parts = zip(self.queries, self.keys, self.values, self.head_outputs, strict=True)
        heads = [Head(q(x.row(reader)), k(x), out(v(x))) for q, k, v, out in parts]
        own = add(rows.row(reader), self.attention_bias)

        def logits(counts: Floats) -> Rounded:
            resid = own
            for head in heads:
                resid = add(resid, head(counts))
            neurons = relu(self.mlp_in(self.normed(resid, "ln2")))
            return self.unembed(self.normed(add(resid, self.mlp_out(neurons)), "ln_final"))

        return logits


@np.errstate(over="ignore", invalid="ignore")  # a bound that overflows decides nothing
def judge_place(network: Network, place: int, stop: Callable[[], bool]) -> Verdicts | None:
    """None if it was told to stop."""
    cases, w = neighbourhoods(network.config.layout, place), network.weights
    rows = add(exact(w["embed.W_E"][cases.tokens]), exact(w["pos_embed.W_pos"][cases.positions]))
    lower, top = cases.lower.astype(float), cases.top.astype(float)
    verdicts = np.full(cases.digit.shape, UNDECIDED, np.uint8)
    for reader in np.unique(cases.reader):
        logits = network.reading(rows, reader)
        its_own = np.flatnonzero(cases.reader == reader)
        for chunk in np.array_split(its_own, math.ceil(len(its_own) / CHUNK)):
            if stop():
                return None
            counts = (lower[chunk, None] + top).reshape(-1, len(cases.tokens))
            found = _verdicts(logits(counts), cases.digit[chunk].ravel())
            verdicts[chunk] = found.reshape(len(chunk), -1)
    return verdicts.reshape(shape(network.config.digits, place))


def _verdicts(logits: Rounded, digit: Integers) -> Integers:
    is_true = np.arange(logits.value.shape[1]) == digit[:, None]
    margin = logits.value[is_true] - np.where(is_true, -np.inf, logits.value).max(1)
    # An error of length e moves the difference of two logits by at most sqrt(2) * e.
    tolerance = SPARE * math.sqrt(2) * logits.error + UNDERFLOW
    return np.select([margin > tolerance, margin < -tolerance], [RIGHT, WRONG], UNDECIDED)
