"""The claims on training that eight seeds leave open, on many: `python findings/more_seeds.py DIR`.

Over the full study's eight seeds, a curriculum's effect on log2 of the training time has a standard
deviation of 0.8. An interval as narrow as that claim's bar, 0.14, then takes about 128 seeds. Only
their training histories are measured, and the verdicts follow the usual rules.
"""

import sys
from pathlib import Path

from carrylens.claims.needs import HISTORY
from carrylens.claims.task_order import ORDER_EFFICIENCY
from carrylens.measurements import tables
from carrylens.studies.plan import plan_training
from lean_study import lean_study

SEEDS = range(1000, 1128)
WITH_CURRICULUM = (tables.MASTERY, tables.HELDOUT)


def wanted(member):
    return WITH_CURRICULUM if member.recipe.curriculum else (*HISTORY, tables.GRADUAL)


if __name__ == "__main__":
    members = plan_training(ORDER_EFFICIENCY.needs.presets, SEEDS, {"checkpoints": 1})
    for finding in lean_study(Path(sys.argv[1]), members, wanted).findings:
        if finding.recipes:
            print(f"{finding.id}: {finding.verdict}. {finding.sentence}")
