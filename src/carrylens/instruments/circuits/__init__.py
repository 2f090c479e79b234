"""Which heads and neurons of one model do the work."""
