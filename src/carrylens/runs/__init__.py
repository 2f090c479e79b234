"""Runs on disk, and readers of checkpoints and curves saved by other tools."""
