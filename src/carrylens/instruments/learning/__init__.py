"""A run's history: when each digit and each task is learnt."""
