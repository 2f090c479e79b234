"""Other tools' models in, and ours out."""
