"""Presets, training data and the one training loop."""
