"""The five claims, each with the rule that judges it."""
