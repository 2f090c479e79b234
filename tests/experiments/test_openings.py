"""What opens each kind of page: a user's own claims, and the order study's headlines."""

import re
from dataclasses import replace

import pandas as pd
import pytest

from carrylens.evidence import tables
from carrylens.evidence.finding import find
from carrylens.evidence.own import OwnClaim, own_finding
from carrylens.evidence.parts import Bar
from carrylens.evidence.results import Group, Results
from carrylens.experiments.order import ORDER, tables as order_tables
from carrylens.experiments.order.headlines import order_headlines
from carrylens.experiments.paper import PAPER
from carrylens.reporting import page
from carrylens.support.statistics import Reading
from carrylens.training.presets import PRESETS

LONE, TOGETHER = [500, 200, 600, 550, 80, 50], [210, 200, 220, 230, 80, 50]  # place 1 wins
ADDS = pd.DataFrame([{"accuracy": 1.0, "low": 1.0, "high": 1.0, "loss": 0.0}])


def order_group(name, steps, seeds, **settings):
    """Attention picks the winner in all seeds but one, and the lowest loss in every other one."""

    def run(seed):
        drops = pd.DataFrame({"trial": "ordinary", "place": range(6), "step": steps, "last": 1000})
        lean, loss = [1, 2, 1, 1] if seed else [2, 1, 1, 1], [2, 1 + 2 * (seed % 2), 2, 2]
        last = pd.DataFrame({"step": 150, "place": range(4), "lean": lean, "loss": loss})
        looks = pd.concat([last.assign(step=0, lean=[2, 1, 1, 1]), last])
        stored = {tables.ACCURACY: ADDS, tables.DROPS: drops, order_tables.EARLY_LOOKS: looks}
        return Results(f"{name}-{seed}", seed, "complete", stored)

    return Group(name, 5, replace(PRESETS["quick"], **settings), tuple(map(run, range(seeds))))


def order_findings(groups):
    return [find(claim, groups) for claim in ORDER.claims]


def test_the_order_pages_headlines_have_their_rivals_and_limits():
    groups = [order_group("quick", LONE, 10), order_group("normed", TOGETHER, 6, layer_norm=True)]
    lone, foresight = order_headlines(groups, order_findings(groups))
    assert lone.heading == "One low digit comes long before the others in 10 of 10 seeds."
    assert "The third is that far behind the second in 0%." in lone.text
    assert "the lone winner vanishes: there is one in 0 of 6 seeds of normed." in lone.text
    assert "a lone winner is supported. The claim is refuted in normed." in lone.text
    assert foresight.heading == (
        "Attention names the winner in 9 of 10 seeds, and picking the lowest loss in 5."
    )
    assert "It is undecided whether attention is right in at least 80% of seeds" in foresight.text


def test_the_lone_winner_is_not_said_to_vanish_unless_it_does():
    groups = [order_group("quick", LONE, 6), order_group("normed", LONE, 6, layer_norm=True)]
    both, alone = (order_headlines(g, order_findings(g))[0].text for g in (groups, groups[:1]))
    assert "there is a lone winner in 6 of 6 seeds of normed." in both
    assert "It was not tested with LayerNorm" in alone


@pytest.mark.parametrize("kind", ["main", "signed", "order"])
def test_own_claims_open_the_page_with_every_seed_drawn(kind, no_charts, tmp_path):
    """Three seeds set no bounds on the interval."""

    def recipe(name):
        group = order_group(name, LONE, 3)
        if kind == "order":
            return group
        accuracy = ADDS.assign(operation="subtract") if kind == "signed" else ADDS
        runs = (replace(run, stored={tables.ACCURACY: accuracy}) for run in group.runs)
        return replace(group, recipe=None, runs=tuple(runs))

    groups = [recipe("<i>a"), recipe("b")]
    differences = zip(groups[0].runs, [0.1, 0.2, 0.4], strict=True)
    values = {"<u>loss": {run.name: Reading(more) for run, more in differences}}
    bar = Bar(0, unit="number", strict=True)
    claim = OwnClaim("more", "<s>More.", bar, False, values, {}, None, "<i>a", "b")
    findings = [*(order_findings(groups) if kind == "order" else ()), own_finding(claim, groups)]
    page.write_report(
        tmp_path / "report.html",
        (ORDER if kind == "order" else PAPER).whole_page,
        findings,
        groups,
        [],
    )

    html = (tmp_path / "report.html").read_text("utf-8")
    opening = html[html.index("</h1>") : html.index("Main results")]
    assert opening.count("<article") == html.count('id="own-more"') == 1
    assert html.index("Main results") < html.index('class="statements"')
    assert re.findall(r'<circle cx="([\d.]+)%"', opening) == ["33.3", "50.0", "83.3"]
    assert 'class="interval runs-off" x1="0%" x2="100%"' in opening
    assert "&lt;s&gt;More." in opening
    assert not re.search(r"<[ius]>|\b(inf|nan|None)\b", opening)
