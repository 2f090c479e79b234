"""A proof for long sums, of a model that sees only three columns. See `docs/certify.md`.

`cases` lists all that the model can see at a place, and `judging` tries each of those cases, in the
arithmetic of `rounding`. `counting` turns the verdicts into numbers of whole sums, and `stored`
runs the proof place by place, and saves it.
"""
