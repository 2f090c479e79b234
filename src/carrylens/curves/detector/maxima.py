"""Local maxima, as `scipy.signal` finds them. Importing that takes as long as all of `phases`."""

import numpy as np
from numpy.typing import NDArray


def local_maxima(values: NDArray[np.float64]) -> NDArray[np.int64]:
    """Where the values are higher than on both sides. A flat top counts once, at its middle."""
    moves = np.flatnonzero(np.diff(values))  # each lies between that point and the next
    rises = values[moves + 1] > values[moves]
    turns = np.flatnonzero(rises[:-1] & ~rises[1:])
    return (moves[turns] + 1 + moves[turns + 1]) // 2


def valleys_beside(values: NDArray[np.float64], top: int) -> tuple[int, int]:
    """The lowest point on each side of a maximum, looking no further than a higher point."""
    return top - _steps_to_valley(values[top::-1]), top + _steps_to_valley(values[top:])


def _steps_to_valley(from_top: NDArray[np.float64]) -> int:
    higher = np.flatnonzero(from_top > from_top[0])
    stop = higher[0] if len(higher) else len(from_top)
    return int(from_top[:stop].argmin())
