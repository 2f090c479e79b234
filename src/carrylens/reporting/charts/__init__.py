"""The charts that several experiments or commands draw, and their common style."""
