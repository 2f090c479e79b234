"""The tables that a study stores about each run, and that claims and charts read."""
