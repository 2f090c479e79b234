"""Other tools' curve files and Python's data, as one long table. `reading.py` is the way in."""
