"""Whether our explanations of addition carry over to subtraction. See `docs/subtraction.md`.

plan.py      the four recipes, and the seeds that get each table
trials/      what is done to one seed: patches across operations, and three starts
tables.py    the table of each trial, and the count of a model's mistakes
claims/      what the tables must show, over the seeds
page.py      the sections; `headlines.py` opens the page, and `figures.py` draws
"""

from carrylens.evidence.measurement import declared_in
from carrylens.evidence.tables import DROPS
from carrylens.experiments.subtraction import tables
from carrylens.experiments.subtraction.page import PAGE
from carrylens.experiments.subtraction.plan import subtraction_plan
from carrylens.studies.experiment import Experiment

SUBTRACTION = Experiment(
    "subtraction",
    subtraction_plan,
    tables=(DROPS, *declared_in(tables)),
    claims=tuple(claim for section in PAGE.sections for claim in section.claims),
    page=PAGE,
)
