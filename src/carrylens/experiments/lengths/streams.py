"""This experiment's random streams, numbered as `support/streams.py` explains."""

from enum import IntEnum


class Stream(IntEnum):
    LONG_SUMS = 130  # keyed as [seed, stream, digits]
