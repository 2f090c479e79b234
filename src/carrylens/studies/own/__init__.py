"""A user's own measurements, summaries and claims, over the runs of a study."""
