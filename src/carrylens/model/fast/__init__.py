"""Faster ways to the same logits as `transformer.py`. `support.py` says which model takes which."""
