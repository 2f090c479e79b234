"""Fill the tables of docs/findings.md from a checked study: `python findings/publish.py out/full`.

Each stands between `<!-- NAME -->` and `<!-- end -->`. The prose around them is left alone.
"""

import json
import re
import shutil
import sys
from pathlib import Path

import pandas as pd

from carrylens.evidence.parts import shown
from carrylens.experiments.paper.claims import CLAIMS
from carrylens.support.statistics import across_seeds
from labels import LABELS, SEEDS

PAGE = Path(__file__).parents[1] / "docs" / "findings.md"
MARKS = {"supported": "✓", "refuted": "✗", "inconclusive": "?"}


def table(header, rows):
    lines = [header, ["---"] * len(header), *rows]
    return "\n".join(f"| {' | '.join(map(str, line))} |" for line in lines)


def runs_table(runs):
    rows = [
        [f"`{recipe}`", len(a), f"{a.median():.1%}", f"{a.min():.1%} to {a.max():.1%}"]
        for recipe, a in pd.DataFrame(runs).groupby("recipe", sort=False).accuracy
    ]
    return table(["recipe", "seeds", "whole answers right, median", "range"], rows)


def fragile(found):
    return " (fragile)" if found["verdict_without"] else ""


def verdict_table(findings, recipes):
    rows = []
    for finding in findings:
        marks = {j["recipe"]: MARKS[j["verdict"]] + fragile(j) for j in finding["recipes"]}
        verdict = f"**{finding['verdict']}**{fragile(finding)}"
        link = "[{id}](#{id})".format(**finding)
        rows.append([link, verdict, *(marks.get(r, "") for r in recipes)])
    return table(["claim", "verdict", *(f"`{recipe}`" for recipe in recipes)], rows)


def _shown(part, key):
    """An end that the seeds do not bound is null."""
    return "…" if part[key] is None else shown(part[key], part["unit"], part["threshold"])


def claim_table(finding):
    """The deciding parts, with a column for each recipe."""
    cells, bars = {}, {}
    for judged in finding["recipes"]:
        for part in (part for part in judged["parts"] if part["decides"]):
            effect, low, high, bar = (
                _shown(part, key) for key in ("effect", "low", "high", "threshold")
            )
            interval = "" if low == high else f" [{low}, {high}]".replace("%", "")
            name = re.sub(r" \(place \d+\)", "", part["name"])  # a token's place varies with length
            cells[name, judged["recipe"]] = f"{MARKS[part['verdict']]} {effect}{interval}"
            bars[name] = f"{'≥' if part['at_least'] else '≤'} {bar}"
    recipes = [judged["recipe"] for judged in finding["recipes"]]
    titles = [f"`{recipe}`" for recipe in recipes]
    if not any(part["seeds"] for part in finding["recipes"][0]["parts"]):  # no run matters
        recipes, titles = recipes[:1], ["exactly"]
    rows = [
        [name, bar, *(cells[name, recipe] for recipe in recipes)]
        for name, bar in bars.items()
        if (name, recipes[0]) in cells
    ]
    source = "Abstract" if finding["section"] == "abstract" else f"Section {finding['section']}"
    heading = f"{source}: {finding['claim']} Verdict: **{finding['verdict']}**."
    return f"{heading}\n\n{table(['part', 'needs', *titles], rows)}"


def route_table(figures, labels):
    """Means over seeds, with Student's 95 % interval."""
    figures = figures[figures.figure.isin(labels)].dropna()
    recipes, rows = list(figures.recipe.unique()), []
    for figure, (label, format) in labels.items():
        values = figures[figures.figure == figure].groupby("recipe").value
        cells = {recipe: _mean(own, format) for recipe, own in values}
        rows.append([label, *(cells.get(recipe, "") for recipe in recipes)])
    names = [name if name in ("hand-built", "public") else f"`{name}`" for name in recipes]
    return table(["second route", *names], rows)


def _mean(values, format):
    if format == SEEDS:
        return f"{values.sum():.0f} of {len(values)}"
    if values.nunique() == 1:
        return f"{values.mean():{format}}"
    mean = across_seeds(list(values))
    return f"{mean.value:{format}} ± {mean.high - mean.value:{format}}".removesuffix("%")


def blocks(study):
    document = json.loads((study / "findings.json").read_text("utf-8"))
    of_the_paper = {claim.id for claim in CLAIMS}
    findings = [finding for finding in document["findings"] if finding["id"] in of_the_paper]
    figures = pd.read_csv(study / "second_routes.csv")
    recipes = list(dict.fromkeys(run["recipe"] for run in document["runs"]))
    return (
        {"runs": runs_table(document["runs"]), "verdicts": verdict_table(findings, recipes)}
        | {finding["id"]: claim_table(finding) for finding in findings}
        | {f"route {name}": route_table(figures, labels) for name, labels in LABELS.items()}
    )


def filled(text, blocks):
    def block(match):
        return f"<!-- {match[1]} -->\n{blocks[match[1]]}\n<!-- end -->"

    return re.sub(r"<!-- (.+?) -->\n.*?<!-- end -->", block, text, flags=re.DOTALL)


def publish(page, blocks, study):
    """Fill a page's tables, and copy those of the study's figures that it shows."""
    page.write_text(text := filled(page.read_text("utf-8"), blocks), "utf-8")
    for name in re.findall(r"\]\(figures/(.+?)\)", text):
        shutil.copy(study / "figures" / name, page.parent / "figures" / name)


if __name__ == "__main__":
    publish(PAGE, blocks(study := Path(sys.argv[1])), study)
