"""A user's own module or function, as a kind of `AnyModel`.

Only the code that builds one imports this folder. The rest asks a model what it offers.

config.py    its reasons for what it lacks
models.py    a module, and a function
calling.py   one call of a module, which leaves it as it was
hooks.py     a submodule's activation, shown to a `Tap` with our axes
"""
