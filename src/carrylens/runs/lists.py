"""Settings whose value is a list: read as people give them, and written as `--set` takes them."""

import re
from collections.abc import Iterable, Mapping, Set
from itertools import islice
from typing import Any

MAX_ITEMS = 10_000


def is_list(value: object) -> bool:
    """For a setting that takes a number too: "5" is a number, and "5," and "[5]" are lists."""
    if isinstance(value, str):
        return re.search(r"[\[(,\s]", value.strip()) is not None
    return isinstance(plain_value(value), Iterable)


def plain_value(value: Any) -> Any:
    """A NumPy array or a tensor as a list, and one of their numbers as Python's own."""
    return value.tolist() if hasattr(value, "tolist") else value


def as_items(value: object) -> tuple[object, ...]:
    """From text such as "4,1,1" or "[4, 1, 1]", any collection, or a lone item."""
    value = plain_value(value)
    if value is None:
        return ()
    if isinstance(value, str):
        return _items_of_text(value)
    if isinstance(value, Mapping):
        raise ValueError("it must be a list")
    if not isinstance(value, Iterable):
        value = [value]
    items = tuple(plain_value(item) for item in islice(value, MAX_ITEMS + 1))
    if len(items) > MAX_ITEMS:
        raise ValueError(f"it must have at most {MAX_ITEMS:,} items")
    if any(isinstance(item, bool) for item in items):  # a mask would pass for the places 0 and 1
        raise ValueError("it must be a list of the values themselves, not of True and False")
    return items


def as_ordered_items(value: object) -> tuple[object, ...]:
    if isinstance(value, Set):
        raise ValueError("it must be a list, since a set has no order")
    return as_items(value)


def sorted_once(items: tuple[Any, ...]) -> tuple[Any, ...]:
    """Where the order means nothing, two spellings of a list must make the same recipe."""
    return tuple(sorted(set(items)))


def none_one_or_several(items: tuple[int, ...]) -> tuple[int, ...] | int | None:
    """Where a lone item is the usual case, 3 and [3] must make the same recipe."""
    if len(items) > 1:
        return items
    return items[0] if items else None


def setting_text(name: str, value: object) -> str:
    if value is None or value in ("", ()):
        return "none"
    if not isinstance(value, tuple):
        return str(value)
    text = ",".join(str(item).removesuffix(".0") for item in value)
    if name == "checkpoints" and len(value) == 1:  # or it would read as a count
        return f"[{text}]"
    return text


def _items_of_text(text: str) -> tuple[str, ...]:
    text = text.strip()
    if text.startswith(("[", "(")) and text.endswith(("]", ")")):
        text = text[1:-1].strip()
    if text.lower() in ("", "none"):
        return ()
    words = re.split(r"\s*,\s*|\s+", text.removesuffix(",").strip())
    return tuple(word.strip("'\"") for word in words)
