"""Users' text, made safe to show."""

import re

# Control characters, and what else XML does not allow.
_UNPRINTABLE = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028\u2029\ud800-\udfff\ufffe\uffff]")


def printable(name: str) -> str:
    """With control characters spelt out: they would steer a terminal, and abort a drawing."""
    return _UNPRINTABLE.sub(lambda found: ascii(found[0])[1:-1], name)


def printable_lines(text: str) -> str:
    return "\n".join(map(printable, text.split("\n")))
