"""From runs to verdicts.

A `Measurement` makes one table of a run, and `tables.py` declares those that experiments share. A
`Claim` reads the stored tables of many seeds, and `finding.py` gives it a verdict.
"""
