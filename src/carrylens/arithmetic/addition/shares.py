"""Exact shares of carries among uniform questions, and the loss shelves that follow from them."""

import math
from fractions import Fraction

from carrylens.arithmetic.tasks import BASE_ADD, NEAR_MISS, USE_FORCE_CARRY, USE_SUM9

_SUMS = [a + b for a in range(10) for b in range(10)]
FORCE_CARRY_SHARE = Fraction(sum(total >= 10 for total in _SUMS), len(_SUMS))
SUM9_SHARE = Fraction(_SUMS.count(9), len(_SUMS))


def depth_shares(place: int) -> list[Fraction]:
    """The share of questions with each depth from 0 to `place`."""
    carried = [FORCE_CARRY_SHARE * SUM9_SHARE**crossed for crossed in range(place)]
    return [1 - sum(carried, Fraction()), *carried]


def case_shares(place: int) -> dict[str, Fraction]:
    """The three digit tasks, which add up to 1, and the near misses among BaseAdd."""
    shares = depth_shares(place)
    return {
        BASE_ADD: shares[0],
        USE_FORCE_CARRY: sum(shares[1:2], Fraction()),
        USE_SUM9: sum(shares[2:], Fraction()),
        NEAR_MISS: SUM9_SHARE * depth_shares(place - 1)[0] if place else Fraction(),
    }


def look_back_accuracy(digits: int, k: int) -> Fraction:
    """The share of whole answers that look-back k gets right: those with no depth above k."""
    alive = [Fraction(1)] + [Fraction()] * k  # by the depth at the current place
    for _ in range(digits):
        total = sum(alive, Fraction())
        stopped = total * (1 - FORCE_CARRY_SHARE - SUM9_SHARE) + alive[0] * SUM9_SHARE
        crossed = [share * SUM9_SHARE for share in alive[1:]]
        alive = [stopped, total * FORCE_CARRY_SHARE, *crossed][: k + 1]
    return sum(alive, Fraction())


def loss_shelves(digits: int, place: int) -> dict[str, float]:
    """The lowest loss at a place for a model that knows only so much. A loss of 0 is no shelf."""
    if place == digits:  # the leading digit is nothing but the carry
        shelves = {"guessing": _carry_entropy(place)}
    else:
        shelves = {"guessing": math.log(10), "BaseAdd alone": _carry_entropy(place)}
    # With the column below in view, doubt remains only where that column sums to 9.
    shelves["with UseForceCarry"] = float(SUM9_SHARE) * _carry_entropy(max(place - 1, 0))
    return {name: loss for name, loss in shelves.items() if loss > 0}


def _carry_entropy(place: int) -> float:
    none = float(depth_shares(place)[0])
    return -sum(p * math.log(p) for p in (none, 1 - none) if p > 0)
