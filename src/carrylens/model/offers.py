"""What a model can give. Its config states that, and `config.require(...)` asks for some of it."""

from enum import Flag, auto


class Offer(Flag):
    NOTHING = 0
    ANSWERS = auto()  # the digits that it writes
    LOGITS = auto()  # so it has tokens and a loss, and can be shown digits that it did not write
    ACTIVATIONS = auto()  # to read and to change, though perhaps only at some sites
    WEIGHTS = auto()  # in our own form: it is a `Model`, which can be stored and trained
    EVERYTHING = ANSWERS | LOGITS | ACTIVATIONS | WEIGHTS
