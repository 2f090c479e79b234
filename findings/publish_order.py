"""Fill the table and the figures of docs/order.md: `python findings/publish_order.py out/order`."""

import json
import sys
from pathlib import Path

from publish import MARKS, PAGE, fragile, publish, table


def verdict_table(findings):
    recipes = list(dict.fromkeys(j["recipe"] for finding in findings for j in finding["recipes"]))
    rows = []
    for finding in findings:
        marks = {j["recipe"]: MARKS[j["verdict"]] + fragile(j) for j in finding["recipes"]}
        seeds = finding["recipes"][0]["runs"]
        rows.append([finding["claim"], seeds, *(marks.get(recipe, "") for recipe in recipes)])
    return table(["claim", "seeds", *(f"`{recipe}`" for recipe in recipes)], rows)


if __name__ == "__main__":
    study = Path(sys.argv[1])
    findings = json.loads((study / "findings.json").read_text("utf-8"))["findings"]
    publish(PAGE.with_name("order.md"), {"verdicts": verdict_table(findings)}, study)
