"""What every page shares. It draws from stored tables alone, and `page.py` is the way in."""
