"""The terms of `glossary.toml`, and links to them from a sentence."""

import re
import tomllib
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from markupsafe import Markup, escape

from carrylens.curves.delay import HOLD
from carrylens.learning.timeline import MASTERY
from carrylens.order import drops
from carrylens.order.rivals import LATE

_OF_THE_ORDER, _OF_THE_RULE = "The order of the digits", "The rule"  # each page has one of these
_OF_SIGNS = "Differences and signs"
_NUMBERS = {
    "mastery": MASTERY,
    "hold": HOLD,
    "late": LATE,
    "window": drops.WINDOW,
    "level": drops.LEVEL,
    "leading_level": drops.LEADING_LEVEL,
}


@dataclass(frozen=True)
class Term:
    topic: str
    name: str
    forms: re.Pattern[str]
    meaning: str
    is_common: bool

    @property
    def id(self) -> str:
        return "term-" + re.sub(r"\W+", "-", self.name.lower())


def glossary(of_order_study: bool, with_signs: bool = False) -> list[Term]:
    topics = tomllib.loads(Path(__file__).with_suffix(".toml").read_text(encoding="utf-8"))
    del topics[_OF_THE_RULE if of_order_study else _OF_THE_ORDER]
    of_signs = topics.pop(_OF_SIGNS)
    if with_signs:
        for entries in topics.values():
            entries |= {name: of_signs.pop(name) for name in entries if name in of_signs}
        first, *others = topics.items()
        topics = dict([first, (_OF_SIGNS, of_signs), *others])
    return [
        Term(
            topic,
            name,
            re.compile(rf"\b(?:{entry['forms']})\b", re.IGNORECASE),
            entry["meaning"].format(**_NUMBERS),
            entry.get("common", False),
        )
        for topic, entries in topics.items()
        for name, entry in entries.items()
    ]


def linked(text: str, terms: Sequence[Term], names: Sequence[str] = ()) -> Markup:
    """The text, escaped, with a link from the first use of each term, but none from `names`."""
    uses, words = [], text
    for name in names:
        words = re.sub(rf"\b{re.escape(name)}\b", " " * len(name), words)
    for term in terms:
        if not term.is_common and (use := term.forms.search(words)):
            uses.append((use.start(), use.end(), term.id))
    html, done = Markup(), 0
    for start, end, id in sorted(uses):
        if start >= done:
            link = Markup('<a class="term" tabindex="-1" href="#{}">{}</a>')
            html += escape(text[done:start]) + link.format(id, text[start:end])
            done = end
    return html + escape(text[done:])
