"""Layouts in which a place is shown lower answer digits, which give its carry away."""

from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest

import carrylens
from carrylens.arithmetic.operations.families import families
from carrylens.evidence import tables
from carrylens.evidence.results import Group
from carrylens.evidence.subject import Subject
from carrylens.experiments.rule import tables as rule_tables
from carrylens.instruments.circuits.neurons import family_rng, halves, neuron_table
from carrylens.instruments.learning.probes import probe_table
from carrylens.model.layout import Layout
from carrylens.runs.recipe import Recipe
from carrylens.support.errors import InputWarning, UnmeasurableError
from carrylens.training.data import initial_model

SCRAMBLED = "a2 a1 a0 10 b2 b1 b0 11 c3 c1 c2 c0"  # only place 2 sees a lower digit


def blind(layout, operation="add"):
    """Its heads write nothing, so all that it knows of a question is the last digit written."""
    model = initial_model(Recipe(digits=3, layout=layout, operation=operation), 0)
    model.weights["blocks.0.attn.W_O"].zero_()
    return model


@pytest.fixture(scope="module")
def units_first(tiny_settings, tmp_path_factory):
    settings = tiny_settings | {"digits": 3, "layout": "reversed-answer"}
    return carrylens.train(out=tmp_path_factory.mktemp("units"), progress=False, **settings)


@pytest.mark.parametrize(
    ("layout", "hidden", "places"),
    [
        ("standard", (), []),
        ("~a 10 ~b 11 c", (), []),
        ("mingpt", (), [1, 2, 3]),
        (SCRAMBLED, (), [2]),
        ("reversed-answer", (0,), [2, 3]),
        ("reversed-answer", (0, 1, 2), []),
    ],
)
def test_what_a_place_sees_follows_from_the_slots_and_not_the_name(layout, hidden, places):
    layout = replace(Layout.parse(layout, 3), hidden_places=hidden)
    assert list(filter(layout.sees_lower_digits, layout.places)) == places


@pytest.mark.parametrize("operation", ["add", "subtract"])
def test_forcecarry_controls_lose_the_carry_and_keep_the_digit(operation):
    layout = Layout.parse("reversed-answer", 3, operation)
    arithmetic = layout.only_operation
    for family in families(3, operation=arithmetic):
        if family.task == "ForceCarry" and family.places[0] <= 3:
            (questions, controls), _ = halves(layout, family, family_rng(family))
            place = family.places[0]
            assert (arithmetic.depth(questions)[:, place] == 1).all()
            assert (arithmetic.depth(controls)[:, place] == 0).all()
            seen = layout.visible_places(place)
            own, matched = (arithmetic.answer(each)[:, seen] for each in (questions, controls))
            np.testing.assert_array_equal(own, matched)


def test_no_neuron_is_selective_for_a_digit_that_it_was_shown(few_questions):
    table = carrylens.neurons(blind("reversed-answer"))
    assert set(table.task) == {"ForceCarry"}
    assert set(table.column.dropna()) == {0, 1, 2}
    assert (table.set_selectivity == 0).all()
    with pytest.raises(UnmeasurableError, match="give the carry away"):
        carrylens.neurons(blind("reversed-answer"), task="UseSum9")


def test_only_the_families_that_leak_are_left_out(few_questions):
    table = neuron_table(blind(SCRAMBLED), [f for f in families(3) if f.task == "Sum9"])
    assert set(table.column) == {0, 2}


@pytest.mark.parametrize(
    ("layout", "operation", "forcecarry", "sum9"),
    [
        ("reversed-answer", "add", [1, 2, 3], []),
        (SCRAMBLED, "add", [1, 2, 3], [3]),
        ("a op b 12 ~c sign", "subtract", [1, 2], []),
    ],
)
def test_a_probe_learns_nothing_from_the_digits_written(layout, operation, forcecarry, sum9):
    model = blind(layout, operation)
    table = probe_table(SimpleNamespace(checkpoints=[0], model=lambda _: model), model, None)
    assert table.place[table.task == "ForceCarry"].tolist() == forcecarry
    assert table.place[table.task == "Sum9"].tolist() == sum9
    assert table.probe[table.task != "BaseAdd"].max() < 0.6


def test_a_probe_of_your_own_says_how_much_the_digits_written_tell():
    with pytest.warns(InputWarning) as caught:
        carrylens.probes(blind("mingpt"), variable=lambda q: q.a[:, 1] + q.b[:, 1], place=2)
    assert any("tell part of the variable" in str(warning.message) for warning in caught)


@pytest.mark.parametrize(
    "table", [rule_tables.SAYS, rule_tables.RULE_TERMS, tables.CASCADE_CHANGES]
)
def test_a_table_that_would_credit_a_shown_carry_is_not_measured(table, units_first):
    with pytest.raises(UnmeasurableError, match="give the carry away"):
        table.measure(Subject(units_first))


def test_usesum9_is_not_dated(units_first, measure):
    table = measure(units_first, ["mastery"])["mastery"]
    assert set(table.task) == {"BaseAdd", "UseForceCarry", "Digit"}


@pytest.mark.parametrize(
    ("id", "reason"),
    [
        ("first-tokens", "written from the left"),
        ("sum9-neurons", "gives Sum9 away"),
        ("usesum9-neurons", "gives UseSum9 away"),
        ("base-before-compound", "give that carry away"),
        ("column-chain", "give that carry away"),
        ("sum9-invisible", "give that carry away"),
        ("order-per-digit", "give that carry away"),
        ("order-efficiency", "give that carry away"),
    ],
)
def test_a_claim_is_not_tested_even_with_no_recipe_to_name_the_layout(
    id, reason, units_first, tiny_run, measure, results_of, finding_of
):
    def finding(run):
        results = results_of("imported", measure(run, ["answer_order"]))
        return finding_of(id, Group("imported", run.config.digits, None, (results,)))

    assert finding(units_first).verdict == "not_tested"
    assert reason in finding(units_first).sentence
    assert reason not in finding(tiny_run).sentence
