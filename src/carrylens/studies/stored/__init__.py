"""A study's folder. `docs/formats.md` describes the files."""
