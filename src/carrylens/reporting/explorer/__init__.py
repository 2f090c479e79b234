"""The part of a page that runs one of the study's models in the browser."""
