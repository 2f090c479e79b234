"""What is done to one seed, besides training it."""
