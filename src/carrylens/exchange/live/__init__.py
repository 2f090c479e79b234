"""A user's module or function in memory: wrapping it, checking its sites, tracking its training."""
