"""What `import carrylens` offers. A run may always be given by its path.

PyTorch takes seconds to import, and a file of curves needs none of it. So each name is imported
when it is first used. A new one goes in both lists below, and in `tests/fixtures/interface.txt`.
"""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:  # for editors and type checkers
    from carrylens.api.aligning import (
        find_directions as find_directions,
        interchange as interchange,
    )
    from carrylens.api.curves import phases as phases, plot as plot
    from carrylens.api.exchanging import (
        export as export,
        import_run as import_run,
        to_transformer_lens as to_transformer_lens,
        wrap as wrap,
    )
    from carrylens.api.experiments import (
        activations as activations,
        expected as expected,
        logits as logits,
        pairs as pairs,
        sample as sample,
        tokens as tokens,
    )
    from carrylens.api.inspecting import (
        ablate as ablate,
        ask as ask,
        certify as certify,
        circuit as circuit,
        evaluate as evaluate,
        knockouts as knockouts,
        mistakes as mistakes,
        neurons as neurons,
        probes as probes,
        rule as rule,
    )
    from carrylens.api.making import handbuilt as handbuilt, study as study, train as train
    from carrylens.api.studying import (
        Study as Study,
        charts as charts,
        load_study as load_study,
        report as report,
    )
    from carrylens.circuits.accuracy import Answer as Answer, Evaluation as Evaluation
    from carrylens.circuits.alignment import Alignment as Alignment
    from carrylens.circuits.circuit import Circuit as Circuit
    from carrylens.circuits.mistakes import Mistakes as Mistakes
    from carrylens.claims.finding import Finding as Finding
    from carrylens.curves.phases import Phases as Phases
    from carrylens.errors import (
        DivergedError as DivergedError,
        InputError as InputError,
        InputWarning as InputWarning,
        StudyError as StudyError,
    )
    from carrylens.exchange.tracking import Tracker as Tracker
    from carrylens.learning.probes import Probes as Probes
    from carrylens.model.interventions import Intervention as Intervention
    from carrylens.proof.certificate import Certificate as Certificate
    from carrylens.questions import Questions as Questions
    from carrylens.rules.rule import Rule as Rule
    from carrylens.runs.run import Run as Run, load_run as load_run
else:
    _NAMES_BY_MODULE = {
        "questions": ["Questions"],
        "api.aligning": ["find_directions", "interchange"],
        "api.curves": ["phases", "plot"],
        "api.exchanging": ["export", "import_run", "to_transformer_lens", "wrap"],
        "api.experiments": ["activations", "expected", "logits", "pairs", "sample", "tokens"],
        "api.inspecting": [
            "ablate",
            "ask",
            "certify",
            "circuit",
            "evaluate",
            "knockouts",
            "mistakes",
            "neurons",
            "probes",
            "rule",
        ],
        "api.making": ["handbuilt", "study", "train"],
        "api.studying": ["Study", "charts", "load_study", "report"],
        "circuits.accuracy": ["Answer", "Evaluation"],
        "circuits.alignment": ["Alignment"],
        "circuits.circuit": ["Circuit"],
        "circuits.mistakes": ["Mistakes"],
        "claims.finding": ["Finding"],
        "curves.phases": ["Phases"],
        "errors": ["DivergedError", "InputError", "InputWarning", "StudyError"],
        "exchange.tracking": ["Tracker"],
        "learning.probes": ["Probes"],
        "model.interventions": ["Intervention"],
        "proof.certificate": ["Certificate"],
        "rules.rule": ["Rule"],
        "runs.run": ["Run", "load_run"],
    }
    _MODULE_OF = {name: module for module, names in _NAMES_BY_MODULE.items() for name in names}
    __all__ = sorted(_MODULE_OF)

    def __getattr__(name):
        if name not in _MODULE_OF:
            raise AttributeError(f"module 'carrylens.api' has no attribute {name!r}")
        return getattr(import_module(f"carrylens.{_MODULE_OF[name]}"), name)
