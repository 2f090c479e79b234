"""Questions, the five tasks, and the operations that answer them. It needs only NumPy."""
