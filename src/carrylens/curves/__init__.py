"""Anyone's training curves: reading them, and finding their phase changes. It needs no PyTorch."""
