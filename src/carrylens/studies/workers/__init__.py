"""A study's work as jobs, on this machine or on a cluster."""
