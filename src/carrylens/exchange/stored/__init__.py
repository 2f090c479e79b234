"""Another tool's checkpoints and configs, made into a run. `storing.py` is the way in."""
