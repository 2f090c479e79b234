"""Another tool's token ids, and ours. We put the digits first, and then + and -."""

from dataclasses import dataclass, replace
from typing import Any

from carrylens.model.layout import Layout
from carrylens.support.errors import InputError

MAX_ID = 10**6  # beyond any tokeniser's


@dataclass(frozen=True)
class TokenIds:
    zero: int = 0  # their id for the digit 0, which 1 to 9 follow
    signs: tuple[int, ...] = ()  # for + and -, unless those are their first two other ids

    @property
    def are_ours(self) -> bool:
        return self == OUR_IDS

    @property
    def last(self) -> int:
        return max([self.zero + 9, *self.signs])

    def order(self, count: int) -> list[int]:
        """Their id for each of ours: the digits, the signs, and the rest of `count` in order."""
        first = [*range(self.zero, self.zero + 10), *self.signs]
        return first + sorted(set(range(max(count, self.last))).difference(first))

    def ours(self, theirs: Layout) -> Layout:
        order = self.order(theirs.vocabulary)
        slots = [str(order.index(int(slot))) if slot.isdigit() else slot for slot in theirs.slots]
        return replace(theirs, slots=tuple(slots))

    def theirs(self, ours: Layout) -> Layout:
        order = self.order(ours.vocabulary)
        slots = [str(order[int(slot)]) if slot.isdigit() else slot for slot in ours.slots]
        return replace(ours, slots=tuple(slots))


OUR_IDS = TokenIds()


def token_ids(zero_token: Any, sign_tokens: Any) -> TokenIds:
    """From a user's arguments."""
    if not _is_id(zero_token):
        raise InputError(f"zero_token is the token id of the digit 0, not {zero_token!r}")
    if sign_tokens is None:
        return TokenIds(zero_token)
    is_pair = isinstance(sign_tokens, tuple | list) and len(sign_tokens) == 2
    if not is_pair or not all(map(_is_id, sign_tokens)) or sign_tokens[0] == sign_tokens[1]:
        raise InputError(
            f"the sign tokens are two ids, that of + and that of -, not {sign_tokens!r}"
        )
    for sign in sign_tokens:
        if zero_token <= sign < zero_token + 10:
            raise InputError(
                f"the sign token {sign} is a digit, as the zero token is {zero_token}. Give the "
                "id of the digit 0 too"
            )
    return TokenIds(zero_token, tuple(sign_tokens))


def _is_id(value: Any) -> bool:
    return isinstance(value, int) and 0 <= value < MAX_ID
