"""This experiment's random streams, numbered as `support/streams.py` explains."""

from enum import IntEnum


class Stream(IntEnum):
    OTHER_QUESTIONS = 60  # keyed as [seed, stream, ...]
    LOOKS = 61
    SHUFFLED_TIMES = 62
