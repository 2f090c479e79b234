"""What a model computes: a rule in which the lower columns vote on each carry.

The paper's study includes it, and `study --preset rule` runs it alone. `docs/rule.md` has its
results, and `instruments/rule/` fits the rule to one model.
"""

from carrylens.evidence import tables as shared
from carrylens.evidence.measurement import declared_in
from carrylens.experiments.rule import tables
from carrylens.experiments.rule.claims import CLAIMS
from carrylens.experiments.rule.page import PAGE
from carrylens.studies.experiment import Experiment
from carrylens.studies.planning.request import as_requested

# These tell whether a run suits a claim, and date the changes that the rule's terms should explain.
_OF_THE_RUN = (
    shared.ANSWER_ORDER,
    shared.PLACES,
    shared.SCORING,
    shared.HELDOUT,
    shared.CURVES,
    shared.CHANGES,
    shared.MASTERY,
)

RULE = Experiment(
    "rule",
    as_requested,
    tables=(*_OF_THE_RUN, shared.RULE_SCORES, shared.RULE_PARAMETERS, *declared_in(tables)),
    claims=CLAIMS,
    page=PAGE,
)
