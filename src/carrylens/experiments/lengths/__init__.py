"""Whether a model adds longer numbers than it was trained on, and why not. See `docs/lengths.md`.

plan.py      the recipes, and the seeds that get each table
trials/      what is done to one seed: asking long sums, editing its attention, and a forecast
tables.py    the table of each trial
claims.py    what the tables must show, over the seeds
page.py      the sections; `headlines.py` opens the page, and `figures.py` draws
"""

from carrylens.evidence.measurement import declared_in
from carrylens.evidence.tables import CHANGES
from carrylens.experiments.lengths import tables
from carrylens.experiments.lengths.page import PAGE
from carrylens.experiments.lengths.plan import lengths_plan
from carrylens.studies.experiment import Experiment

LENGTHS = Experiment(
    "lengths",
    lengths_plan,
    tables=(CHANGES, *declared_in(tables)),
    claims=tuple(claim for section in PAGE.sections for claim in section.claims),
    page=PAGE,
    questions=5000,
)
