"""Sums: their carries, exact shares and samplers. Instruments reach these through `operations/`."""
