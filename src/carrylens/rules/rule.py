"""A model's rule, with its scores and with what ties it to the weights."""

from collections.abc import Iterable
from dataclasses import dataclass, field

import pandas as pd
import torch
from torch import Tensor

from carrylens.errors import InputError
from carrylens.model.narrowing import narrowed, stream_basis
from carrylens.model.support import ORDINARY, supports
from carrylens.model.transformer import Model
from carrylens.model.wrapped.models import WrappedModel
from carrylens.questions import Questions
from carrylens.rules import scoring
from carrylens.rules.fitting import fit_place
from carrylens.rules.form import PlaceRule, rule_answer
from carrylens.rules.frequencies import FREQUENCY_COLUMNS, ONE_WAVE, frequency_table
from carrylens.rules.small_circuit import CIRCUIT_COLUMNS, small_circuit
from carrylens.rules.terms import term_table, vote_table
from carrylens.rules.wiring import WIRING_COLUMNS, find_wiring

TABLES = ("scores", "terms", "votes", "failures", "wiring", "circuit", "frequencies")


@dataclass(frozen=True, eq=False)
class Rule:
    """`docs/rule.md` explains the rule, and each table's columns.

    A table is empty where it would claim more than is known, and `caveats` then says why.
    """

    fit: str  # good; bad; or untested, where the model makes too few mistakes
    recall: float  # on uniform questions; NaN if the model got no digit wrong
    precision: float  # likewise; NaN if the rule got none wrong
    caveats: tuple[str, ...]
    digits: int = field(repr=False)
    places: tuple[PlaceRule, ...] = field(repr=False)  # from place 1 up
    scores: pd.DataFrame = field(repr=False)
    terms: pd.DataFrame = field(repr=False)
    votes: pd.DataFrame = field(repr=False)
    failures: pd.DataFrame = field(repr=False)
    wiring: pd.DataFrame = field(repr=False)
    directions: Tensor = field(repr=False)  # [row of `wiring`, d_model], for one unit of the vote
    circuit: pd.DataFrame = field(repr=False)
    circuit_directions: tuple[Tensor, ...] = field(repr=False)  # by place: [direction, d_model]
    frequencies: pd.DataFrame = field(repr=False)

    @property
    def parameters(self) -> dict[str, dict[str, dict[str, list[float]]]]:
        """Every number of the rule, as in `parameters["place 3"]["column 2"]["by_sum"]`."""
        found: dict[str, dict[str, dict[str, list[float]]]] = {}
        for rule in self.places:
            columns = found[f"place {rule.place}"] = {}
            for (column, kind), entries in rule.tables.items():
                columns.setdefault(f"column {column}", {})[kind] = entries.tolist()
        return found

    def answer(self, questions: Questions | str | Iterable[str]) -> Tensor:
        """`[question, place]`: the digits that the rule gives, from its numbers alone."""
        if not isinstance(questions, Questions):
            questions = Questions.parse(questions, self.digits)
        if questions.digits != self.digits:
            raise InputError(f"the rule adds {self.digits} digits, not {questions.digits}")
        # The units have no rule of their own, and a wrapped model may lack the leading place.
        digits = rule_answer(self.places, questions)[:, : len(self.places) + 1]
        return torch.from_numpy(digits).long()


def find_rule(model: Model) -> Rule:
    narrow = quickest_form(model)
    rules = tuple(fit_place(narrow, place) for place in model.config.places[1:])
    scores = scoring.score_table(narrow, rules, model.config.places)
    fit = scoring.fit_of(scores)
    closed = _why_weights_are_not_read(model) or _why_no_circuit(scores)
    leak = why_the_carry_may_leak(model)
    traceable = not closed and not leak
    # With no mistakes to predict, only the weights can speak for the rule.
    trusted = rules if fit == scoring.GOOD or (fit == scoring.UNTESTED and traceable) else ()
    terms = term_table(narrow, trusted)

    circuit, subspaces = pd.DataFrame(columns=CIRCUIT_COLUMNS), list[Tensor]()
    frequencies = pd.DataFrame(columns=FREQUENCY_COLUMNS)
    if not closed:
        circuit, subspaces = small_circuit(narrow, model.config.d_model)
        subspaces = _in_the_stream_of(model, subspaces)
        frequencies = frequency_table(narrow)
    wiring, directions = pd.DataFrame(columns=WIRING_COLUMNS), torch.zeros(0, 0)
    if trusted and traceable:
        wiring, directions = find_wiring(narrow, rules, terms)
        (directions,) = _in_the_stream_of(model, [directions])

    return Rule(
        fit=fit,
        recall=float(scores.recall.iloc[0]),
        precision=float(scores.precision.iloc[0]),
        caveats=tuple(
            filter(None, [_caveat_on_fit(fit), leak, closed, _caveat_on_dial(frequencies)])
        ),
        digits=model.config.digits,
        places=rules,
        scores=scores,
        terms=terms,
        votes=vote_table(trusted),
        failures=scoring.predicted_failures(narrow, trusted),
        wiring=wiring,
        directions=directions,
        circuit=circuit,
        circuit_directions=tuple(subspaces),
        frequencies=frequencies,
    )


def quickest_form(model: Model) -> Model:
    """A model that gives the same answers, for less work if that can be had."""
    return model if _why_weights_are_not_read(model) else narrowed(model)


def _in_the_stream_of(model: Model, found: list[Tensor]) -> list[Tensor]:
    """From directions that were found in its narrowed form."""
    basis = stream_basis(model)
    return found if basis is None else [directions @ basis.T.cpu() for directions in found]


def _why_weights_are_not_read(model: Model) -> str | None:
    """No weight is touched unless this gives None."""
    if isinstance(model, WrappedModel):
        return (
            "The weights of a wrapped model are not read, even at its sites, so no heads, "
            "directions or frequencies are given."
        )
    if supports(ORDINARY, model.config) and model.config.layers == 1:
        return None
    return (
        "The weights are read only in a model that has one layer, an MLP and learned positions, "
        "and is not wrapped. So no heads, directions or frequencies are given."
    )


def _why_no_circuit(scores: pd.DataFrame) -> str | None:
    uniform = scores.iloc[0]
    if uniform.model_wrong > uniform["count"]:
        return (
            f"The model gets {uniform.model_wrong / uniform['count']:.1f} digits of an answer "
            "wrong on average, so there is no circuit for addition to look for."
        )
    return None


def why_the_carry_may_leak(model: Model) -> str | None:
    layout = model.config.layout
    if any(seen < place for place in model.config.places for seen in layout.visible_places(place)):
        return (
            "This model writes lower digits first, and may read a carry off them. The rule reads "
            "only the question, so it can say what the model answers, but not how."
        )
    return None


def _caveat_on_dial(frequencies: pd.DataFrame) -> str | None:
    if frequencies.empty or frequencies.logit_share.max() >= ONE_WAVE:
        return None
    return (
        f"No frequency has {ONE_WAVE:.0%} of the logits' variance, so the table of frequencies "
        "does not show a dial. Any neuron has a largest wave, even one of a look-up table."
    )


def _caveat_on_fit(fit: str) -> str | None:
    if fit == scoring.BAD:
        return (
            f"The rule fits badly: its recall or precision is under {scoring.GOOD_FIT:.0%}. It is "
            "no account of this model as a whole, and nothing is claimed from it here."
        )
    if fit == scoring.UNTESTED:
        return (
            "The model makes too few mistakes to test a rule on. Its answers cannot tell this rule "
            "from any other way to add, and its numbers are one choice among many."
        )
    return None
