"""A study: recipes and seeds to runs, results, findings and a report."""
