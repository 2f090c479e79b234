"""What `import carrylens` offers. A run may always be given by its path."""

from carrylens.addition.questions import Questions
from carrylens.analysis.accuracy import Answer, Evaluation
from carrylens.analysis.circuit import Circuit
from carrylens.analysis.mistakes import Mistakes
from carrylens.analysis.phases import Phases
from carrylens.api.experiments import activations, expected, logits, pairs, sample
from carrylens.api.inspecting import (
    ablate,
    ask,
    circuit,
    evaluate,
    knockouts,
    mistakes,
    neurons,
    phases,
    plot,
    probes,
)
from carrylens.api.making import handbuilt, import_run, study, train
from carrylens.claims.finding import Finding
from carrylens.errors import DivergedError, InputError, InputWarning, StudyError
from carrylens.model.interventions import Intervention
from carrylens.runs.run import Run, load_run
from carrylens.studies.study import Study, report

__all__ = [
    "Answer",
    "Circuit",
    "DivergedError",
    "Evaluation",
    "Finding",
    "InputError",
    "InputWarning",
    "Intervention",
    "Mistakes",
    "Phases",
    "Questions",
    "Run",
    "Study",
    "StudyError",
    "ablate",
    "activations",
    "ask",
    "circuit",
    "evaluate",
    "expected",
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
    "train",
]
