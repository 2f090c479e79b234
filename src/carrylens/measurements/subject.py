"""A run that is being measured, with the work that several of its tables share."""

from dataclasses import dataclass, replace
from functools import cached_property

from carrylens.circuits.accuracy import Evaluation, evaluate, overall_scores
from carrylens.circuits.circuit import Circuit, find_circuit
from carrylens.circuits.head_roles import HeadGroup, head_groups
from carrylens.circuits.mistakes import Mistakes, find_mistakes
from carrylens.curves.phases import Phases
from carrylens.learning.history import own_answers, run_for
from carrylens.learning.phases import run_phases
from carrylens.model.narrowing import narrowed
from carrylens.model.transformer import Model
from carrylens.operations.operation import Operation
from carrylens.operations.tables import own_rows
from carrylens.rules.rule import Rule, find_rule
from carrylens.runs.run import Run
from carrylens.statistics import proportion
from carrylens.training.machine import choose_device

QUESTIONS = 50_000


@dataclass(frozen=True)
class Subject:
    """Each piece of work is done once, and only if some table wants it."""

    run: Run
    device: str = "cpu"

    @cached_property
    def model(self) -> Model:
        """At the run's last checkpoint."""
        return self.run.model().to(choose_device(self.device))

    @cached_property
    def parts(self) -> dict[Operation, "Subject"]:
        """The run as one of each of its operations."""
        operations = self.run.config.layout.operations
        return {each: Subject(run_for(each, self.run), self.device) for each in operations}

    @cached_property
    def scores(self) -> Evaluation:
        scores, operation = evaluate(narrowed(self.model), QUESTIONS), self.model.config.operation
        places, depths = own_rows(scores.places, operation), own_rows(scores.depths, operation)
        return replace(scores, places=places, depths=depths)

    @property
    def accuracy(self) -> dict[str, object]:
        """A stored tracked run has only its last scoring, whose interval is wider."""
        if self.run.checkpoints or not self.run.tracked_steps:
            return overall_scores(self.scores)
        last = own_answers(self.run).iloc[-1]
        count = int(last["count"])
        share = proportion(round(last.accuracy * count), count)
        interval = {"low": share.low, "high": share.high}
        return {"questions": count, "accuracy": share.value, **interval, "loss": last.loss}

    @cached_property
    def phases(self) -> Phases:
        return run_phases(self.run)

    @cached_property
    def head_groups(self) -> list[HeadGroup]:
        return head_groups(narrowed(self.model))

    @cached_property
    def circuit(self) -> Circuit:
        return find_circuit(narrowed(self.model), self.head_groups)

    @cached_property
    def mistakes(self) -> Mistakes:
        return find_mistakes(narrowed(self.model))

    @cached_property
    def rule(self) -> Rule:
        return find_rule(self.model)
