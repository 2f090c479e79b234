"""`study --preset order` from end to end, with a design small enough for a test."""

import json
from collections import Counter
from dataclasses import replace

import pytest

import carrylens
from carrylens.cli import main
from carrylens.experiments.order import ORDER, plan as order_plan
from carrylens.experiments.order.plan import DESIGNS, Design
from carrylens.studies.planning.request import Request
from carrylens.support.errors import InputError
from carrylens.training.presets import PRESETS


def test_the_plan_uses_unexplored_seeds_and_tests_every_claim():
    members = ORDER.plan(Request(seeds=None))
    assert min(member.seed for member in members) >= 1000
    given = Counter(table for m in members if m.group == "quick" for table in m.tables)
    for claim in ORDER.claims:
        assert all(given[table] >= 12 for table in claim.needs.tables), claim.id
    assert Counter(m.group for m in ORDER.plan(Request(seeds=4))) == dict.fromkeys(DESIGNS, 4)
    assert {member.seed for member in ORDER.plan(Request(seeds=[7, 5000, 9]))} == {7, 9, 5000}


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"preset": ["order", "quick"]}, "no other preset"),
        ({"digits": 3}, "its own recipes"),
        ({"grid": {"lr": [1, 2]}}, "its own recipes"),
        ({"stack": 4}, "one seed at a time"),
        ({"seeds": 999}, "more than 160 seeds"),
    ],
)
def test_what_it_cannot_honour_is_refused(options, cause, tmp_path):
    with pytest.raises(InputError, match=cause):
        carrylens.study(out=tmp_path / "order", **{"preset": "order"} | options)
    assert not (tmp_path / "order").exists()


def test_train_points_to_the_study(tmp_path):
    with pytest.raises(InputError, match="study --preset order"):
        carrylens.train("order", out=tmp_path)


@pytest.mark.usefixtures("no_workers", "few_questions")
def test_a_small_order_study(monkeypatch, tmp_path, capsys):
    recipe = replace(DESIGNS["quick"].recipe, steps=20, d_mlp=16, evaluations=1, checkpoints=1)
    everything = dict.fromkeys(ORDER.tables, 3)
    monkeypatch.setattr(order_plan, "DESIGNS", {"quick": Design(recipe, 2000, everything)})
    monkeypatch.setitem(PRESETS, "quick", replace(recipe, steps=100))
    monkeypatch.setattr(
        "carrylens.experiments.order.trials.sources.MAX_DIGITS", 0
    )  # tested by itself
    monkeypatch.setattr("carrylens.experiments.order.trials.chance.DATA_SEEDS", range(2))
    monkeypatch.setattr("carrylens.experiments.order.trials.looks.QUESTIONS", 64)
    with pytest.raises(SystemExit, match=r"^0$"):
        main(["study", "--preset", "Order", "--out", str(tmp_path), "--json"])
    findings = json.loads(capsys.readouterr().out)["findings"]
    assert [finding["id"] for finding in findings] == [claim.id for claim in ORDER.claims]
    assert "supported" not in {finding["verdict"] for finding in findings}  # it learnt nothing
    page = (tmp_path / "report.html").read_text("utf-8")
    assert page.count("<figure ") == len(ORDER.claims)

    study = carrylens.load_study(tmp_path)
    assert set(study.table("forks").seed) == {2000, 2001, 2002}
    assert "one-shared-query" in carrylens.charts(study)
    assert len(study.measure(lambda model: 1, jobs=1, progress=False)) == 3
    monkeypatch.setattr(
        "carrylens.studies.workers.local.do_job", None
    )  # there is nothing left to do
    monkeypatch.setattr("carrylens.studies.study.write_report", lambda *_: None)
    again = carrylens.study(out=tmp_path, preset="order", progress=False)
    assert list(again.verdicts.sentence) == list(study.verdicts.sentence)
