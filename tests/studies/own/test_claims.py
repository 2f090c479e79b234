"""A user's own claims, through real measurements of models that add one digit."""

import json
import shutil

import numpy as np
import pandas as pd
import pytest
import torch

import carrylens
from carrylens import InputError

QUESTIONS = carrylens.sample(400, digits=1)
HERE = {"jobs": 1, "progress": False, "redraw": False}
FIRST, SECOND = "quick weight_decay=0", "quick weight_decay=1"
NO_HEADS = carrylens.Intervention("z")


def right(model, interventions=()):
    said = carrylens.logits(model, QUESTIONS, interventions).argmax(-1)
    return (said == carrylens.expected(QUESTIONS)).all(1)


def right_without_heads(model):
    return right(model, NO_HEADS)


@pytest.fixture
def adder(tmp_path):
    return carrylens.handbuilt(out=tmp_path / "adder", digits=1)


def test_a_true_claim_is_supported_beside_its_controls(adders):
    found = adders.judge(
        "adds", "It adds.", right, at_least=0.4, control=right_without_heads, **HERE
    )
    assert found.verdict == "supported"
    measured, untrained, control = found.recipes[0].parts
    assert len(measured.seeds) == 5
    assert [part.decides for part in (measured, untrained, control)] == [True, False, False]
    assert max(untrained.effect, control.effect) < 0.2
    assert adders.findings[-1] == found


def test_a_false_claim_is_refuted_and_says_what_that_rests_on(adders):
    found = adders.judge("headless", "No heads.", right_without_heads, at_least=0.9, **HERE)
    assert found.verdict == "refuted"
    assert "No positive control" in found.sentence


def test_an_instrument_that_could_not_say_yes_refutes_nothing(adders, adder):
    options = {"at_least": 0.9, "positive_control": adder, **HERE}
    blind = adders.judge("blind", "No heads.", right_without_heads, **options)
    assert blind.verdict == "inconclusive"
    assert "positive control fails" in blind.sentence

    def silent(model):  # as most of the hand-built adder's weights are
        return (model.weights["blocks.0.attn.W_V"] == 0).flatten()

    assert (
        adders.judge("sparse", "Sparse.", silent, **options | {"at_least": 0.5}).verdict
        == "refuted"
    )


def test_what_a_control_passes_too_is_not_supported(adders):
    def size(model):
        return model.weights["embed.W_E"].norm()

    free = adders.judge("free", "Big.", size, at_least=0.1, unit="number", **HERE)
    assert free.verdict == "inconclusive"
    assert "untrained" in free.sentence
    same = adders.judge("same", "It adds.", right, at_least=0.4, control=right, **HERE)
    assert same.verdict == "inconclusive"


def test_every_part_must_hold(adders):
    def parts(model):
        return {"intact": right(model), "headless": right_without_heads(model)}

    found = adders.judge("both", "Both.", parts, at_least=0.4, **HERE)
    intact, headless = (part for part in found.recipes[0].parts if part.decides)
    assert (intact.verdict, headless.count_against) == ("supported", 5)
    # Either part could refute it, so they share the risk, and five seeds fall just short.
    assert found.verdict == "inconclusive"
    assert "About 6 seeds like these would settle it" in found.sentence


@pytest.mark.parametrize("names", [["intact", "headless"], [0, 1]])
def test_a_series_of_parts_is_judged_as_the_same_dict(names, adders):
    def parts(model):
        shares = (float(f(model).float().mean()) for f in (right, right_without_heads))
        return dict(zip(names, shares, strict=True))

    as_dict = adders.judge("both", "Both.", parts, at_least=0.4, **HERE)
    assert (
        adders.judge("both", "Both.", lambda m: pd.Series(parts(m)), at_least=0.4, **HERE)
        == as_dict
    )


def by_recipe(study, first, second):
    """Values for the five seeds of each recipe."""
    return pd.Series([*first, *second], index=study.runs.run)


def test_a_claim_is_about_the_recipe_that_it_names(adders):
    values = by_recipe(adders, [0.7] * 5, [1.0] * 5)
    both = adders.judge("deep", "Deep.", values, at_least=0.95, **HERE)
    assert both.verdict == "inconclusive"
    assert "recipe=" in both.sentence
    for recipe, verdict in ((FIRST, "refuted"), (SECOND, "supported")):
        found = adders.judge("deep", "Deep.", values, at_least=0.95, recipe=recipe, **HERE)
        assert (found.verdict, [own.recipe for own in found.recipes]) == (verdict, [recipe])
        assert carrylens.load_study(adders.path).findings[-1] == found


@pytest.mark.parametrize(
    ("gains", "bar", "verdict"),
    [
        ([0.01] * 5, {"at_least": 0}, "supported"),
        ([0.05] * 5, {"at_least": 0.05}, "supported"),
        ([0.01] * 5, {"at_least": 0.05}, "refuted"),
        ([0] * 5, {"at_least": 0}, "refuted"),
        ([0] * 5, {"at_most": 0}, "refuted"),
        ([0] * 5, {"at_least": -0.01}, "supported"),
        ([0.01] * 4 + [0], {"at_least": 0}, "inconclusive"),
        ([0.01] * 4 + [np.nan], {"at_least": 0}, "inconclusive"),
        ([-0.01] * 5, {"at_most": 0}, "supported"),
    ],
)
def test_a_recipe_is_compared_with_its_baseline_seed_by_seed(gains, bar, verdict, adders):
    usual = np.array([0.1, 0.9, 0.5, 0.3, 0.7])  # far more varied than any gain
    values = by_recipe(adders, usual, usual + gains)[::-1]
    found = adders.judge("better", "Better.", values, recipe=SECOND, baseline=FIRST, **bar, **HERE)
    assert found.verdict == verdict
    assert f"difference from {FIRST}" in found.sentence
    assert carrylens.load_study(adders.path).findings[-1] == found


def test_a_function_can_be_compared_with_a_baseline(adders):
    def size(model):
        return model.weights["embed.W_E"].norm()

    found = adders.judge("decay", "Less.", size, at_most=0, unit="number", baseline=FIRST, **HERE)
    assert (found.verdict, found.recipes[0].recipe) == ("supported", SECOND)


def test_a_part_with_no_value_does_not_hide_one_that_fails(adders):
    found = adders.judge("a", "A.", lambda _: {"a": 0.0, "c": None}, at_least=0.9, **HERE)
    assert found.recipes[0].parts[0].count_against == 5
    assert "c: no run gave a value" in found.sentence


def test_a_sentence_tells_the_value_from_the_bar(adders):
    values = by_recipe(adders, [0.9996] * 5, [0.9996] * 5)
    found = adders.judge("nines", "Nines.", values, at_least=0.9999, recipe=FIRST, **HERE)
    assert "Measured: 99.96% in the median seed, and 0 of 5" in found.sentence
    assert "The bar is at least 99.99%." in found.sentence


def test_seeds_are_counted_and_one_that_cannot_tell_counts_for_neither_side(adders):
    holds = adders.runs.set_index("run").assign(holds=True).holds
    found = adders.judge("count", "Holds.", holds, at_least=0.5, **HERE)
    assert found.verdict == "supported"
    assert found.recipes[0].parts[0].low == pytest.approx(0.05 ** (1 / 5))
    fewer = adders.judge("count", "Holds.", holds.iloc[1:5], at_least=0.5, **HERE)
    assert [(r.verdict, r.parts[0].unknown) for r in fewer.recipes] == [("inconclusive", 0.2)]
    assert [finding.id for finding in adders.findings].count("count") == 1


def test_a_number_that_one_seed_lacks_decides_nothing_and_breaks_nothing(adders):
    steps = adders.runs.set_index("run").seed.astype(float)
    steps.iloc[0] = float("nan")
    found = adders.judge("soon", "Soon.", steps, at_most=100, unit="number", **HERE)
    assert [recipe.verdict for recipe in found.recipes] == ["inconclusive", "supported"]
    stored = json.loads((adders.path / "findings.json").read_text())["findings"][-1]
    assert stored["recipes"][0]["parts"][0]["high"] is None


def test_a_claim_about_models_that_do_not_add_is_not_tested(tiny_study, tmp_path):
    study = carrylens.load_study(shutil.copytree(tiny_study.path, tmp_path / "study"))
    found = study.judge("any", "Anything.", lambda model: 0.0, at_least=0.5, **HERE)
    assert found.verdict == "not_tested"
    given = study.runs.set_index("run").loss
    assert study.judge("loss", "High.", given, at_least=0, unit="number", **HERE).recipes


@pytest.mark.usefixtures("no_charts")
def test_a_claim_stays_in_the_report_as_text(adders):
    found = adders.judge("terms", "<b>It</b> adds.", right, at_least=0.4, jobs=1, progress=False)
    assert "&lt;b&gt;It&lt;/b&gt; adds." in adders.report.read_text()
    adders.report.unlink()
    assert carrylens.report(adders.path).findings[-1] == found
    assert adders.report.read_text().count('id="own-terms"') == 1
    assert json.loads((adders.path / "findings.json").read_text())["findings"][-1]["id"] == "terms"


def test_a_damaged_claim_is_named(adders):
    adders.judge("adds", "It adds.", right, at_least=0.4, **HERE)
    (adders.path / "claims" / "adds.json").write_text('{"format": 1, "cla')
    with pytest.raises(InputError, match=r"adds\.json is truncated.*judge that claim again"):
        carrylens.load_study(adders.path)


@pytest.mark.parametrize(
    ("id", "measure", "options", "cause"),
    [
        ("../up", right, {"at_least": 0.5}, "lower-case letters"),
        ("grokking", right, {"at_least": 0.5}, "one of the paper's"),
        ("a", right, {}, "one bar"),
        ("a", right, {"at_least": 0.1, "at_most": 0.9}, "one bar"),
        ("a", right, {"at_least": 90}, 'unit="number"'),
        ("a", right, {"at_least": 0}, "could not fail"),
        ("a", right, {"at_least": 0.5, "unit": "percent"}, "unknown unit"),
        ("a", lambda model: 3.0, {"at_least": 0.5}, 'unit="number"'),
        ("a", lambda model: None, {"at_least": 0.5}, "no value for any run"),
        ("a", lambda model: "yes", {"at_least": 0.5}, "must be a number"),
        ("a", lambda model: torch.ones(2, 2), {"at_least": 0.5}, "flat array"),
        ("a", right, {"at_least": 0.5, "control": lambda model: {"x": 0}}, "same keys"),
        ("a", right, {"at_least": 0.5, "recipe": "quick"}, "no recipe 'quick'; it has"),
        ("a", right, {"at_least": 0, "recipe": FIRST, "baseline": FIRST}, "its own baseline"),
        ("a", right, {"at_least": 0, "baseline": FIRST, "control": right}, "drop control"),
        ("a", lambda model: True, {"at_least": 0.3, "baseline": FIRST}, "a bar of 0"),
    ],
)
def test_a_claim_that_means_nothing_is_refused(adders, id, measure, options, cause):
    with pytest.raises(InputError, match=cause):
        adders.judge(id, "A claim.", measure, **options, **HERE)
    assert not (adders.path / "claims").exists()
