"""The claims on training that eight seeds leave open, on many: `python findings/more_seeds.py DIR`.

Over the full study's eight seeds, a curriculum's effect on log2 of the training time has a standard
deviation of 0.8. An interval as narrow as that claim's bar, 0.14, then takes about 128 seeds. Only
their training histories are measured, and the verdicts follow the usual rules.
"""

import sys
from dataclasses import replace
from pathlib import Path

from carrylens.evidence import tables
from carrylens.evidence.needs import HISTORY
from carrylens.experiments.paper import PAPER
from carrylens.experiments.paper.claims.task_order import ORDER_EFFICIENCY
from carrylens.studies.experiment import make_plan
from carrylens.studies.planning.request import Request
from carrylens.studies.study import run_study
from carrylens.support.progress import progress_bar

SEEDS = range(1000, 1128)
WITH_CURRICULUM = (tables.MASTERY, tables.HELDOUT)


def wanted(member):
    return WITH_CURRICULUM if member.recipe.curriculum else (*HISTORY, tables.GRADUAL)


def plan(request):
    return [replace(m, tables=(tables.ACCURACY, *wanted(m))) for m in PAPER.plan(request)]


if __name__ == "__main__":
    request = Request(ORDER_EFFICIENCY.needs.presets, SEEDS, {"checkpoints": 1})
    lean = make_plan(replace(PAPER, plan=plan), request)
    with progress_bar("study", len(lean.members), True) as update:
        found = run_study(
            Path(sys.argv[1]), lean, [PAPER], {}, request.workers, lambda done: update(done, "")
        )
    for finding in found.findings:
        if finding.recipes:
            print(f"{finding.id}: {finding.verdict}. {finding.sentence}")
