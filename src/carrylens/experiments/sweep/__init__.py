"""Many runs, of which only a few numbers are kept. `docs/sweeps.md` shows how to use it.

It has no claims. Its page is the comparison that opens any grid's, from `reporting/comparison/`.
"""

from carrylens.experiments.sweep.page import PAGE
from carrylens.experiments.sweep.plan import OFFERED, sweep_plan
from carrylens.studies.experiment import Experiment

# 10,000 questions give an accuracy to a point or better, in the time of about 50 steps.
SWEEP = Experiment("sweep", sweep_plan, OFFERED, (), PAGE, questions=10_000, keeps_runs=False)
