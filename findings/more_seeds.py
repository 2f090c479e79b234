"""The claims on training that eight seeds leave open, on many: `python findings/more_seeds.py DIR`.

Over the full study's eight seeds, a curriculum's effect on log2 of the training time has a standard
deviation of 0.8. An interval as narrow as that claim's bar, 0.14, then takes about 128 seeds. Only
their training histories are measured, and the verdicts follow the usual rules.
"""

import sys
from dataclasses import replace
from pathlib import Path

from carrylens.claims.needs import HISTORY
from carrylens.claims.task_order import ORDER_EFFICIENCY
from carrylens.measurements import tables
from carrylens.progress import progress_bar
from carrylens.studies.plan import plan_training
from carrylens.studies.study import run_study
from carrylens.studies.workers import WorkerOptions

SEEDS = range(1000, 1128)
PLAIN = (tables.ACCURACY, *HISTORY)
WITH_CURRICULUM = (tables.ACCURACY, tables.MASTERY, tables.HELDOUT)


def plan(seeds, **settings):
    members = plan_training(ORDER_EFFICIENCY.needs.presets, seeds, {"checkpoints": 1} | settings)
    return [replace(member, tables=_tables(member)) for member in members]


def _tables(member):
    return tuple(table.name for table in (WITH_CURRICULUM if member.recipe.curriculum else PLAIN))


if __name__ == "__main__":
    members = plan(SEEDS)
    with progress_bar("study", len(members), True) as update:
        run_study(Path(sys.argv[1]), members, {}, WorkerOptions(), lambda done: update(done, ""))
