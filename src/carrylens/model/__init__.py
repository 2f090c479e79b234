"""The transformer: its shape, token layout, forward passes and interventions."""
