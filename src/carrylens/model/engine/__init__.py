"""The engine: a one-layer ReLU model's forward pass, gradients and AdamW, compiled by Numba.

It computes the function of `transformer.py` on the CPU, in float32. Every input vector is one token
row plus one position row, so most of the arithmetic can be done once for those few rows, and not
once for each question. A step has four stages:

1. *Fold* the weights into small tables (`head_tables.py`, `mlp_tables.py`).
2. Run the questions through the tables, and back again (`attention.py`, `mlp.py`, `questions.py`).
3. *Unfold* the tables' gradients into those of the weights (beside each fold).
4. Apply AdamW (`steps.py`, which also repeats all four for many steps in one call).

Each function `x` has its formula above it, and `x_backward` or `unfold_x` is `x` read from the
bottom up. `d_name` is the gradient of the loss with respect to `name`. `calls.py` is the way in.

Axes as in `transformer.py`, and:
t  a token id
r  a row: the token rows, then the position rows, and last a row for the biases
i  an input: a token id at one of the reading positions, numbered `t * places + p`
n  one reading position of one question, numbered `q * places + p`
m  a neuron
"""
