"""What the card of a claim draws."""

from dataclasses import replace

import numpy as np
import pytest

from carrylens.evidence.finding import Finding, RecipeFinding
from carrylens.evidence.parts import Bar, Part
from carrylens.reporting import cards


def part(values, unit="share", **others):
    seeds = {f"run-{seed}": value for seed, value in enumerate(values)}
    return replace(Part("p", "refuted", 0.5, 0.4, 0.6, 0.9, True, unit, seeds), **others)


def test_equal_seeds_are_piled_up_and_each_is_named():
    equal = part([1, 1, 1, 0.25, 1])
    assert cards.strip(equal).piles == [[25], [100] * 4]
    labels = {f"run-{seed}": str(seed) for seed in range(5)}
    assert cards.seed_values(equal, labels) == [
        ("25%", "seed 3"),
        ("100%", "seeds 0\N{EN DASH}2, 4"),
    ]


def test_a_strip_has_room_for_its_control_and_for_an_endless_interval():
    marks = cards.strip(part([0.5], "number", control=2.0, high=np.inf))
    assert (marks.effect, marks.bar, marks.control, marks.high) == (25, 45, 100, 100)


@pytest.mark.parametrize(
    ("values", "unit", "bar", "ends"),
    [
        ([0.004, 0.012, 0.021], "points", 0, ("-1 points", "+3 points")),
        ([0.3, 0.31, 0.32], "points", 0.25, ("-10 points", "+40 points")),
        ([0.9996, 0.9997, 0.9998], "share", 0.9999, ("99.95%", "100%")),
        ([1000.1, 1000.2, 1000.3], "number", 1000, ("999.9", "1,000.4")),
        ([7, 7, 7], "number", 7, ("0", "7")),
        ([0, 0, 0], "number", 0, ("-1", "1")),
    ],
)
def test_a_close_up_spans_the_seeds_and_the_bar_though_the_interval_has_no_bounds(
    values, unit, bar, ends
):
    low, high = Bar(bar, unit=unit).limits
    unbounded = part(values, unit, effect=values[1], threshold=bar, low=low, high=high)
    marks = cards.strip(unbounded, is_close_up=True)
    assert marks.ends == ends
    assert (marks.low, marks.high, marks.runs_off) == (0, 100, True)


def test_the_count_of_a_part_names_seeds_or_pairs():
    seeds = part([1, 1, 0], count=3, count_for=2, count_against=1)
    labels = dict.fromkeys(seeds.seeds, "")
    assert cards.sides(seeds, labels) == "Of the 3 seeds, 2 count for it and 1 against."
    pairs = replace(seeds, seeds={"run-0 and run-1": 1}, count_for=1, count_against=0)
    assert cards.sides(pairs, labels) == (
        "Of the 3 pairs of seeds, 1 counts for it, none against and 2 for neither side."
    )


@pytest.mark.parametrize(
    ("verdicts", "drawn"),
    [
        ({"a": "supported", "b": "inconclusive", "c": "refuted"}, ["a", "c"]),
        ({"a": "refuted", "b": "refuted", "c": "supported"}, ["a", "c"]),
        ({"a": "inconclusive", "b": "refuted", "c": "supported"}, ["a"]),
    ],
)
def test_a_card_draws_the_deciding_recipe_and_one_that_contradicts_it(verdicts, drawn):
    recipes = tuple(RecipeFinding(name, 8, own, "So.", ()) for name, own in verdicts.items())
    found = Finding("id", "inconclusive", "section", "It is so.", "So.", "The rule.", recipes)
    assert [judged.recipe for judged in cards.leading_recipes(found)] == drawn
