"""What holds of any experiment, and of one that another includes."""

from dataclasses import replace

import pytest

import carrylens
from carrylens.experiments import EXPERIMENTS
from carrylens.experiments.rule import RULE
from carrylens.support.errors import InputError
from carrylens.training.presets import PRESETS


def test_no_two_names_clash():
    presets = [name for each in EXPERIMENTS for name in (each.name, *each.other_presets)]
    ids = [claim.id for each in EXPERIMENTS for claim in each.claims]
    tables = [[table.name for table in each.all_tables] for each in EXPERIMENTS]
    for names in ([*presets, *PRESETS], ids, *tables):
        assert len(set(names)) == len(names)


def test_a_claim_whose_table_is_not_measured_is_refused_at_once():
    with pytest.raises(ValueError, match="add it to rule's tables"):
        replace(RULE, tables=())


def test_a_study_is_of_one_experiment(tmp_path):
    with pytest.raises(InputError, match="rule and order are several"):
        carrylens.study(out=tmp_path, preset=["rule", "order"])


@pytest.mark.usefixtures("no_workers", "brief_rules", "no_charts")
def test_the_rule_is_a_study_by_itself_too(voting_adder, tmp_path):
    model = voting_adder([1.0, 0.02], threshold=0.05)
    alone = carrylens.study(model, preset="rule", out=tmp_path / "rule", progress=False)
    assert [finding.id for finding in alone.findings] == [claim.id for claim in RULE.claims]
    assert alone.findings[0].verdict == "supported"
    assert f'<article id="{RULE.claims[0].id}"' in alone.report.read_text("utf-8")
