"""The questions in slabs, each small enough to keep a mark for every question in it.

An answer is wrong if any place is, and the places need their boxes split in different ways. So
each place is searched by itself, and the marks join their results.
"""

import copy
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from carrylens.arithmetic.questions import Questions
from carrylens.model.layout import Layout
from carrylens.proof.boxes import STATES, slot_tokens, trim
from carrylens.proof.leaves import THIN, WRONG
from carrylens.proof.search import decide
from carrylens.proof.tables import Floats, Tables, Units, leads, margins
from carrylens.support.streams import Stream

FREE_COLUMNS = 4  # 100 MB of marks
EXAMPLES = 64  # wrong questions kept from a slab
# The digit pairs in a scattered order, but those that sum to 9 first: errors are likeliest there.
_ORDER = sorted((37 * i % 100 for i in range(100)), key=lambda pair: sum(divmod(pair, 10)) != 9)
LIKELIEST = 10  # slabs


@dataclass(frozen=True)
class Slab:
    """Counts are of each place, and last of whole answers."""

    questions: int
    wrong: list[int]
    undecided: list[int]
    examples: Questions


def fixed_columns(digits: int) -> range:
    """Those in the middle: most places read them, and so would be split by them anyway."""
    count = max(digits - FREE_COLUMNS, 1)
    return range((digits - count) // 2, (digits + count) // 2)


def slab_count(digits: int) -> int:
    return int(100 ** len(fixed_columns(digits)))


def compile_search(tables: Tables) -> None:
    """Numba takes about half a minute the first time, and keeps the result on disk."""
    reader, constant = next(iter(tables.readers.values()))
    only_zeros = np.tile(np.arange(STATES) == 0, (len(reader.kinds), 1))
    marks, strides = np.zeros(1, np.uint8), np.zeros(len(reader.kinds), np.int64)
    decide(reader, _for_reader(margins(tables, 0), constant, 0), only_zeros, marks, strides)


def search_slab(
    tables: Tables, layout: Layout, index: int, stop: Callable[[], bool]
) -> Slab | None:
    """None if it was told to stop first."""
    digits, fixed = layout.digits, fixed_columns(layout.digits)
    pairs = np.zeros(digits, int)
    pairs[fixed] = [_ORDER[index // 100**i % 100] for i in range(len(fixed))]
    free = np.setdiff1d(range(digits), fixed)
    strides = np.zeros(digits, np.int64)
    strides[free] = 100 ** np.arange(len(free))
    slab = (strides > 0)[:, None] | (np.arange(STATES) % 100 == pairs[:, None])
    marks, counts = np.zeros(100 ** len(free), np.uint8), np.zeros((digits + 1, THIN + 1), np.int64)
    units = [margins(tables, digit) for digit in range(10)]
    # Threads that share an array queue up for its reference count.
    for (place, token), (reader, constant) in copy.deepcopy(tables.readers).items():
        column, digit_of = slot_tokens(f"c{place}", digits)
        for digit in np.unique(digit_of).tolist():
            if stop():
                return None
            box = slab.copy()
            box[reader.columns[-1]] &= reader.tokens[-1] == token
            box[column] &= digit_of == digit
            if trim(box):
                counts[place] += decide(
                    reader, _for_reader(units[digit], constant, digit), box, marks, strides
                )
    marks = marks if counts.any() else marks[:1]  # most of a good model's are never touched
    undecided = int(np.count_nonzero(marks == THIN))
    marks &= WRONG
    # The first wrong question in each stretch: listing them all could take eight times the memory.
    stretches = marks.reshape(min(len(marks), 10_000), -1)
    found = np.flatnonzero(stretches.any(1))
    found = np.random.default_rng([Stream.COUNTEREXAMPLES, index]).permutation(found)[:EXAMPLES]
    found = found * stretches.shape[1] + stretches[found].argmax(1)
    found_pairs = found[:, None] // np.maximum(strides, 1) % 100
    wrong = np.where(strides > 0, found_pairs, pairs).astype(np.int8)
    return Slab(
        100 ** len(free),
        [*counts[:, WRONG].tolist(), int(np.count_nonzero(marks))],
        [*counts[:, THIN].tolist(), undecided],
        Questions(wrong // 10, wrong % 10),
    )


def _for_reader(units: Units, constant: Floats, digit: int) -> Units:
    return units._replace(constant=leads(constant, units.out.shape[1], digit))
