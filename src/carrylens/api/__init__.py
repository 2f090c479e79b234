"""What `import carrylens` offers. A run may always be given by its path."""

from carrylens.addition.questions import Questions
from carrylens.analysis.accuracy import Answer, Evaluation
from carrylens.analysis.circuit import Circuit
from carrylens.analysis.mistakes import Mistakes
from carrylens.analysis.phases import Phases
from carrylens.analysis.probes import Probes
from carrylens.api.curves import phases, plot
from carrylens.api.exchanging import export, import_run, to_transformer_lens
from carrylens.api.experiments import activations, expected, logits, pairs, sample, tokens
from carrylens.api.inspecting import (
    ablate,
    ask,
    certify,
    circuit,
    evaluate,
    knockouts,
    mistakes,
    neurons,
    probes,
)
from carrylens.api.making import handbuilt, study, train
from carrylens.claims.finding import Finding
from carrylens.errors import DivergedError, InputError, InputWarning, StudyError
from carrylens.model.interventions import Intervention
from carrylens.proof.certificate import Certificate
from carrylens.runs.run import Run, load_run
from carrylens.studies.study import Study, report

__all__ = [
    "Answer",
    "Certificate",
    "Circuit",
    "DivergedError",
    "Evaluation",
    "Finding",
    "InputError",
    "InputWarning",
    "Intervention",
    "Mistakes",
    "Phases",
    "Probes",
    "Questions",
    "Run",
    "Study",
    "StudyError",
    "ablate",
    "activations",
    "ask",
    "certify",
    "circuit",
    "evaluate",
    "expected",
    "export",
    "handbuilt",
    "import_run",
    "knockouts",
    "load_run",
    "logits",
    "mistakes",
    "neurons",
    "pairs",
    "phases",
    "plot",
    "probes",
    "report",
    "sample",
    "study",
    "to_transformer_lens",
    "tokens",
    "train",
]
