"""Runs any experiment: its plan to runs, tables, findings and a page. `study.py` has the stages."""
