"""Functions from a model or its curves to tables."""
