"""The tables of docs/findings.md, and the page as it stands."""

import re

import pandas as pd
import pytest

import publish
from carrylens.experiments.paper.claims import CLAIMS
from labels import LABELS


def test_only_the_marked_blocks_change():
    page = "Prose.\n<!-- runs -->\nold\n<!-- end -->\nMore.\n<!-- heads -->\n<!-- end -->\n"
    blocks = {"runs": r"a \1 table", "heads": "another"}
    new = publish.filled(page, blocks)
    assert new == page.replace("old", r"a \1 table").replace("heads -->", "heads -->\nanother")
    assert publish.filled(new, blocks) == new
    with pytest.raises(KeyError, match="heads"):
        publish.filled(page, {"runs": ""})


def test_a_route_gives_means_with_students_interval_and_counts_of_seeds():
    values = {("quick", "lost"): [0.5, 0.6, 0.7], ("quick", "won"): [1, 0, 1]}
    values["public", "lost"] = [0.25]
    rows = [(*names, value) for names, own in values.items() for value in own]
    figures = pd.DataFrame(rows, columns=["recipe", "figure", "value"])
    table = publish.route_table(figures, {"lost": ("Lost", ".0%"), "won": ("Won", "seeds")})
    assert table.splitlines()[2:] == ["| Lost | 60% ± 25 | 25% |", "| Won | 2 of 3 |  |"]


def test_a_claim_gives_its_deciding_parts_for_each_recipe():
    def judged(recipe, name, verdict, effect):
        part = {"name": name, "verdict": verdict, "effect": effect, "threshold": 0.9}
        part |= {"low": effect - 0.02, "high": effect + 0.01, "at_least": True, "unit": "share"}
        part |= {"seeds": {"a": effect}, "decides": True}
        return {"recipe": recipe, "parts": [part, part | {"name": "Aside", "decides": False}]}

    recipes = [
        judged("quick", "Lost (place 5)", "supported", 0.95),
        judged("fifteen", "Lost (place 15)", "refuted", 0.4),
    ]
    finding = {"section": "2.8", "claim": "So.", "verdict": "inconclusive", "recipes": recipes}
    heading, *_, rule, row = publish.claim_table(finding).splitlines()
    assert heading == "Section 2.8: So. Verdict: **inconclusive**."
    assert (rule[:5], row) == ("| ---", "| Lost | ≥ 90% | ✓ 95% [93, 96] | ✗ 40% [38, 41] |")


def test_the_page_has_a_verdict_on_every_claim_and_every_second_route():
    text = publish.PAGE.read_text("utf-8")
    blocks = dict(re.findall(r"<!-- (.+?) -->\n(.*?)<!-- end -->", text, re.DOTALL))
    for claim in CLAIMS:
        assert claim.statement in blocks[claim.id]
        # The verdict follows from the marks in the claim's own table, and the summary repeats it.
        (verdict,) = re.findall(r"Verdict: \*\*(\w+)\*\*", blocks[claim.id])
        assert publish.MARKS[verdict] in blocks[claim.id] or verdict == "inconclusive"
        assert f"[{claim.id}](#{claim.id}) | **{verdict}**" in blocks["verdicts"]
    for name, labels in LABELS.items():
        assert [label for label, _ in labels.values() if label not in blocks[f"route {name}"]] == []
