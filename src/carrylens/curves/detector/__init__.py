"""Where one curve falls or rises. `changes.py` is the way in, and `docs/detector.md` the method."""
