"""What the report says in words, and what its cards draw."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from carrylens.claims import digit_order
from carrylens.claims.finding import Finding, RecipeFinding
from carrylens.claims.parts import Part
from carrylens.learning.timeline import MASTERY, mastery
from carrylens.measurements import tables
from carrylens.measurements.results import Group
from carrylens.reporting import cards, story
from carrylens.reporting.mastery_charts import task_mastery
from carrylens.reporting.mistake_sections import mistake_figures
from carrylens.reporting.outline import main_first
from carrylens.reporting.style import chart_spec


def with_tables(run, **changed):
    return replace(run, stored={m: changed.get(m.name, table) for m, table in run.stored.items()})


def scoring(group, *accuracies):
    run = group.runs[0]
    runs = (with_tables(run, accuracy=pd.DataFrame({"accuracy": [a]})) for a in accuracies)
    return replace(group, runs=tuple(runs))


def finding(claim, verdict, **by_recipe):
    recipes = tuple(RecipeFinding(name, 8, own, "So.", ()) for name, own in by_recipe.items())
    return Finding(claim.id, verdict, claim.section, claim.statement, "So.", claim.rule, recipes)


def said(statements):
    return " ".join(f"{statement.heading} {statement.text}" for statement in statements)


@pytest.mark.parametrize(
    ("accuracies", "words"),
    [
        ([0.9], "The model adds. It gets 90.00% of whole 2-digit answers right."),
        ([0.9, 0.1, 0.8], "Only 2 of the 3 seeds learnt to add. The median seed gets 80.00%"),
        ([0.1, 0.2], "The model does not add."),
    ],
)
def test_the_first_result_says_how_many_add(tiny_group, accuracies, words):
    assert said(story.main_results(scoring(tiny_group, *accuracies), [])).startswith(words)


def test_of_a_model_that_does_not_add_nothing_more_is_claimed(tiny_group, tiny_study):
    first, score = story.main_results(tiny_group, tiny_study.findings)
    assert (first.heading, score.link) == ("The model does not add.", "verdicts")


@pytest.mark.parametrize(
    ("deepest", "words"), [(0.6, "but 60% when it travels 2 columns"), (0.99, "nearly as well")]
)
def test_a_bare_model_is_told_of_without_a_history(results_of, deepest, words):
    depths = pd.DataFrame({"place": 2, "depth": [0, 1, 2], "accuracy": [1, 1, deepest]})
    text = said(story.main_results(Group("m", 2, None, (results_of("m", {"depths": depths}),)), []))
    assert "no training history of m" in text
    assert words in text


@pytest.mark.parametrize(
    ("verdict", "words"),
    [
        ("supported", "its own sudden drop"),
        ("refuted", "do not each have a drop"),
        ("inconclusive", "It is undecided whether each digit"),
    ],
)
def test_a_heading_follows_its_own_recipes_verdict(tiny_group, verdict, words):
    changes = pd.DataFrame({"curve": ["place 0", "place 1"], "step": [700.0, 90.0]})
    run = with_tables(tiny_group.runs[0], changes=changes.assign(before=2, after=0))
    group = scoring(replace(tiny_group, runs=(run,)), 0.9)
    found = finding(digit_order.DIGIT_PHASES, "refuted", other="refuted", quick=verdict)
    text = said(story.main_results(group, [found]))
    assert words in text
    assert "at step 90 and the last at step 700. Place 1 is first." in text
    assert ("The claim is refuted in other." in text) == (verdict != "refuted")


def test_the_report_tells_of_a_recipe_that_adds(tiny_group):
    bare = scoring(tiny_group, 0.9).only([tables.ACCURACY])
    trained = scoring(tiny_group, 0.9)
    assert main_first([tiny_group, bare])[0] is bare
    assert main_first([tiny_group, bare, trained, replace(trained)])[0] is trained


def test_deep_carries_are_called_rare_on_uniform_questions_alone(tiny_group):
    enriched = replace(tiny_group, recipe=replace(tiny_group.recipe, sum9_spread=0.9))
    plain, rich = (next(mistake_figures(group)).caption for group in (tiny_group, enriched))
    assert "On uniform questions, each depth after 1 is ten times rarer" in plain
    assert "enriched" in rich
    assert "enriched" not in plain


def test_a_tasks_line_meets_the_bar_at_the_step_of_its_mastery(tiny_group):
    """Whole digits stay at a coin toss here, as the sums are learnt but never the carries."""

    def learning_sums_at(step):
        heldout = tiny_group.runs[0][tables.HELDOUT]
        heldout = heldout.assign(base_accuracy=np.where(heldout.step >= step, 1, 0.2))
        heldout["accuracy"] = heldout.base_accuracy / 2
        return with_tables(tiny_group.runs[0], heldout=heldout, mastery=mastery(heldout, 2))

    steps = sorted(set(tiny_group.runs[0][tables.HELDOUT].step))
    group = replace(tiny_group, runs=(learning_sums_at(steps[1]), learning_sums_at(steps[3])))
    (rows,) = chart_spec(task_mastery(group))["datasets"].values()
    drawn = (
        pd.DataFrame(rows)
        .query(f"panel == 'place 1' and accuracy >= {MASTERY}")
        .dropna(subset="step")
    )
    assert drawn.groupby(["layer", "task"]).step.min().to_dict() == {
        ("curve", "BaseAdd"): steps[3],
        ("mastered", "BaseAdd"): steps[3],
    }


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


def test_a_card_draws_both_sides_when_recipes_disagree():
    verdicts = {"a": "inconclusive", "b": "refuted", "c": "supported"}
    found = finding(digit_order.DIGIT_PHASES, "inconclusive", **verdicts)
    assert [judged.recipe for judged in cards.leading_recipes(found)] == ["c", "b"]
