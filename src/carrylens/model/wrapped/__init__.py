"""A user's own module or function, standing in for a `Model`.

`forward.py` runs one as it runs any model. What is not known of it, such as its weights or a site
that was not mapped, raises `UnmeasurableError` when it is asked for. So an analysis needs no code
of its own for wrapped models: it either works on one, or ends with the reason why it cannot.

config.py    what is known of its shape
models.py    a module, and a function
calling.py   one call of a module, which leaves it as it was
hooks.py     a submodule's activation, shown to a `Tap` with our axes
"""
