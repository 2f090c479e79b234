"""A proof of how many questions a one-layer model gets right. See `docs/certify.md`."""
