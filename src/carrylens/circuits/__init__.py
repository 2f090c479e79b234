"""One model: how well it adds, and which of its heads and neurons do the work."""
