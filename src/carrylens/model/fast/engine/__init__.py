"""The engine: a one-layer ReLU model's forward pass, gradients and AdamW, compiled by Numba.

It computes the function of `transformer.py` on the CPU, in float32, and rests on one identity. The
input for token t at position k is `W_E[t] + W_pos[k]`, so for any matrix W

    input @ W = (W_E @ W)[t] + (W_pos @ W)[k].

A batch of 64 five-digit sums has 1,088 inputs, but only 12 token rows and 17 position rows. So W is
applied to those 29 rows, and each question looks its results up. `folded.py` does the same for
attention in PyTorch, and is the easier one to read first. A step has four stages:

1. *Fold* the weights into small tables (`head_tables.py`, `mlp_tables.py`).
2. Run the questions through the tables, and back again (`attention.py`, `mlp.py`, `questions.py`).
3. *Unfold* the tables' gradients into those of the weights (beside each fold).
4. Apply AdamW (`steps.py`, which also repeats all four for many steps in one call).

`calls.py` is the way in, and `arrays.py` has the shared types and loops. On a first reading, skip
the branches for LayerNorm, and take every `scale` to be 1.

`x_backward` or `unfold_x` is the function `x` read from the bottom up, and `d_name` is the gradient
of the loss with respect to `name`. A function marked `@kernel` can be called by compiled code only.
To step through one in a debugger, set the environment variable NUMBA_DISABLE_JIT=1.

Axes as in `transformer.py`, and the following. `[h * r, e]` is `[h, r, e]` with two axes merged.
t  a token id
r  a row: the token rows, then the position rows, and last a row for the biases
i  an input: a token id at one of the reading positions, `t * p`
n  one reading position of one question, `q * p`
c  a coordinate of a head's output (see `head_tables._values_and_writes`)
s  a source of the residual stream (see `mlp_tables.py`)
m  a neuron
"""
