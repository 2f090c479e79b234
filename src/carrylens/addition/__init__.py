"""Column addition: questions, the five tasks, exact shares and samplers. NumPy only."""
