"""What one model answers: how often it is right, and how it errs."""
