"""Experiments on the order in which digits are learnt: one seed in, a table out.

`docs/order.md` gives the explanation that they test. `trials.py` trains for all the others.
"""
