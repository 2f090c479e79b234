"""A run that is being measured, with the work that several of its tables share."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from carrylens.arithmetic.operations.operation import Operation
from carrylens.curves.phases import Phases
from carrylens.instruments.behaviour.accuracy import Evaluation, evaluate_operation, overall_scores
from carrylens.instruments.behaviour.mistakes import Mistakes, find_mistakes
from carrylens.instruments.circuits.circuit import Circuit, find_circuit
from carrylens.instruments.circuits.head_roles import HeadGroup, head_groups
from carrylens.instruments.learning.history import own_answers, run_for
from carrylens.instruments.learning.phases import run_phases
from carrylens.instruments.rule.rule import Rule, find_rule
from carrylens.model.any_model import AnyModel
from carrylens.model.fast.narrowing import narrowed
from carrylens.runs.recipe import Recipe
from carrylens.runs.run import Run
from carrylens.support.statistics import proportion
from carrylens.training.machine import choose_device

QUESTIONS = 50_000  # behind a run's accuracy, unless its experiment asks for another number


@dataclass(frozen=True)
class Subject:
    """Each piece of work is done once, and only if some table wants it."""

    run: Run
    device: str = "cpu"
    questions: int = QUESTIONS

    @cached_property
    def model(self) -> AnyModel:
        """At the run's last checkpoint."""
        return self.run.model().to(choose_device(self.device))

    @cached_property
    def parts(self) -> dict[Operation, "Subject"]:
        """The run as one of each of its operations."""
        operations = self.run.config.layout.operations
        return {each: replace(self, run=run_for(each, self.run)) for each in operations}

    @cached_property
    def scores(self) -> Evaluation:
        return evaluate_operation(narrowed(self.model), self.questions)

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

    @property
    def origin(self) -> tuple[Recipe, int]:
        """The recipe and the seed of a run that was trained here, to train it again otherwise."""
        stage = self.run.stages[-1]
        return stage.recipe, stage.seed

    @cached_property
    def losses(self) -> NDArray[np.float64]:
        """`[step, place]`, on each step's batch."""
        return self.run.losses().drop(columns="step").to_numpy()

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
