"""`study --preset lengths` from end to end, with a design small enough for a test."""

import re
from dataclasses import replace
from pathlib import Path

import pytest

import publish
from carrylens.experiments.lengths import LENGTHS, plan
from carrylens.studies.planning.request import Request
from carrylens.training.presets import PRESETS

MANUAL = Path(__file__).parents[3] / "docs" / "lengths.md"


def test_each_claim_gets_the_seeds_that_were_fixed_for_it():
    members = LENGTHS.plan(Request())
    for claim in LENGTHS.claims:
        own = [m for m in members if m.group == claim.recipe and claim.needs.tables[0] in m.tables]
        assert [member.seed for member in own] == list(range(3000, 3008))


def test_the_preset_is_judged_as_it_is_and_the_control_lacks_only_the_penalty():
    recipes = {name: design.recipe for name, design in plan.DESIGNS.items()}
    assert recipes[plan.WINDOW] == replace(PRESETS["long"], checkpoints=1)
    assert recipes[plan.NO_PENALTY] == replace(recipes[plan.PENALTY], far_penalty=0)
    assert recipes[plan.PENALTY].window is None


@pytest.mark.usefixtures("no_workers", "few_long_sums")
def test_a_study_of_one_seed_has_all_that_the_manual_shows(cli_json, tmp_path, monkeypatch):
    small = {"d_model": 8, "heads": 1, "d_mlp": 8, "steps": 4, "evaluations": 2}
    small |= {"digits": 2, "min_digits": 1}
    designs = {k: replace(d, recipe=replace(d.recipe, **small)) for k, d in plan.DESIGNS.items()}
    monkeypatch.setattr(plan, "DESIGNS", designs)
    monkeypatch.setitem(vars(LENGTHS), "questions", 100)
    out = tmp_path / "study"
    findings = cli_json("study", "--preset", "lengths", "--seeds", 1, "--out", out)["findings"]
    assert [finding["id"] for finding in findings] == [claim.id for claim in LENGTHS.claims]
    assert "supported" not in {finding["verdict"] for finding in findings}  # it learnt nothing
    assert (out / "report.html").read_text("utf-8").count("<figure ") == 9

    page = tmp_path / "page.md"
    page.write_text(MANUAL.read_text("utf-8"), "utf-8")
    publish.publish(out, page)
    pictures = re.findall(r"\]\((figures/.+?)\)", page.read_text("utf-8"))
    assert all((tmp_path / picture).is_file() for picture in pictures)
