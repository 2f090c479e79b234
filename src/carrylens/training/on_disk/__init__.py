"""A run's files while it trains: opening them, adding to them, inheriting and mending them."""
