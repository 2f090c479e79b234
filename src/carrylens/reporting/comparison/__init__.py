"""Recipes side by side: the figure for a paper, its table, and their place on a grid's page."""
