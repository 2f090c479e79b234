"""From a chart to the pictures of a page and the files beside it. `drawer.py` is the way in."""
