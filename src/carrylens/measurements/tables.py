"""Every table that a study measures about a run. Claims and charts read them as `run[MASTERY]`.

Declaring a `Measurement` in this file is all that it takes to have studies make and store it.
"""

import pandas as pd

from carrylens.circuits.ablation import ablation_table
from carrylens.circuits.attention import attention
from carrylens.circuits.carry_sources import carry_sources
from carrylens.circuits.head_roles import role_table, variable_table
from carrylens.circuits.independence import independence
from carrylens.circuits.neurons import neuron_table
from carrylens.circuits.portraits import digit_maps, head_outputs
from carrylens.errors import UnmeasurableError
from carrylens.learning.generalisation import recall
from carrylens.learning.history import own_answers, own_heldout
from carrylens.learning.phases import cascade_phases, late_changes
from carrylens.learning.probes import probe_table, with_checkpoints
from carrylens.learning.terms import say_history
from carrylens.learning.timeline import mastery
from carrylens.measurements.measurement import Measurement, Requires
from carrylens.measurements.subject import Subject
from carrylens.model.by_operation import varying_places
from carrylens.model.layout import LOWER_DIGITS_TELL
from carrylens.model.narrowing import narrowed
from carrylens.model.wrapped.config import require_weights
from carrylens.operations.families import carrying_families, families
from carrylens.operations.operation import Operation
from carrylens.rules.rule import Rule
from carrylens.rules.terms import parameter_table
from carrylens.tasks import USE_SUM9


def _names(text: str) -> tuple[str, ...]:
    return tuple(text.split())


def _questions_of(subject: Subject) -> tuple[int, bool, Operation]:
    config = subject.run.config
    return config.digits, config.layout.has_leading_digit, config.operation


def _high_digits_first(subject: Subject) -> Subject:
    """For a table that would credit the model with a carry that it was shown."""
    config = subject.run.config
    if config.layout.sees_lower_digits(*varying_places(config)):
        raise UnmeasurableError(LOWER_DIGITS_TELL)
    return subject


def _answer_order(subject: Subject) -> pd.DataFrame:
    layout = subject.run.config.layout
    rows = [
        (place, layout.positions[place], layout.sees_lower_digits(place))
        for place in varying_places(subject.run.config)
    ]
    return pd.DataFrame(rows, columns=["place", "position", "sees_lower_digits"])


def _mastery(subject: Subject) -> pd.DataFrame:
    """A place that is shown a Sum9 column's digit gets UseSum9 right with no carry crossing it."""
    config = subject.run.config
    table = mastery(own_heldout(subject.run), config.digits, config.operation)
    shown = table.place.map(config.layout.sees_lower_digits) & (table.task == USE_SUM9)
    return table[~shown].reset_index(drop=True)


_CHANGE = (
    "curve step onset end before after step_low step_high onset_low onset_high end_low end_high"
)
_CAUSE = "task fall_BaseAdd fall_UseForceCarry fall_UseSum9"

# What each place is shown. Claims read it, as a run from elsewhere has no recipe to tell them.

ANSWER_ORDER = Measurement(
    "answer_order",
    _names("place position sees_lower_digits"),
    version=1,
    requires=Requires.MODEL,
    compute=_answer_order,
)

# How well the finished model adds.

ACCURACY = Measurement(
    "accuracy",
    _names("questions accuracy low high loss"),
    version=1,
    requires=Requires.MODEL,
    compute=lambda subject: pd.DataFrame([subject.accuracy]),
)
PLACES = Measurement(
    "places",
    _names("place count accuracy low high loss"),
    version=1,
    requires=Requires.MODEL,
    compute=lambda subject: subject.scores.places,
)
DEPTHS = Measurement(
    "depths",
    _names("place depth count accuracy low high"),
    version=1,
    requires=Requires.MODEL,
    compute=lambda subject: subject.scores.depths,
)
CASES = Measurement(
    "cases",
    _names("case depth count accuracy low high"),
    version=1,
    requires=Requires.MODEL,
    compute=lambda subject: subject.mistakes.cases,
)
LOOK_BACK = Measurement(
    "look_back",
    _names("k its_uniform_accuracy count agreement wrong_digits explained"),
    version=1,
    requires=Requires.MODEL,
    compute=lambda subject: subject.mistakes.look_back,
)
SCORING = Measurement(
    "scoring",
    _names("place count teacher_forced free_running"),
    version=1,
    requires=Requires.MODEL,
    compute=lambda subject: subject.mistakes.scoring,
)
SIMPLEST = Measurement(
    "simplest",
    _names("question answer expected"),
    version=1,
    requires=Requires.MODEL,
    compute=lambda subject: subject.mistakes.simplest,
)

# What its heads and neurons do.

ATTENTION = Measurement(
    "attention",
    _names("layer head place position slot weight"),
    version=1,
    requires=Requires.MODEL,
    compute=lambda subject: attention(subject.model),
)
NEURONS = Measurement(
    "neurons",
    _names(
        "task column surround method rank layer neuron activation control selectivity "
        "set_selectivity set_error"
    ),
    version=3,
    requires=Requires.MODEL,
    compute=lambda subject: neuron_table(
        narrowed(subject.model),
        families(*_questions_of(subject)),
    ),
)
ABLATION = Measurement(
    "ablation",
    _names(
        "task column surround method ablation set_size neurons best count right too_low "
        "damage shallow_right"
    ),
    version=3,
    requires=Requires.MODEL,
    compute=lambda subject: ablation_table(
        narrowed(subject.model),
        carrying_families(*_questions_of(subject)),
    ),
)
ROLES = Measurement(
    "roles",
    _names("place layer head task column interchange_accuracy alone group main"),
    version=1,
    requires=Requires.MODEL,
    compute=lambda subject: role_table(subject.model, subject.head_groups),
)
VARIABLES = Measurement(
    "variables",
    _names(
        "place task column group set_size pairs interchange_accuracy other_heads unpatched causal"
    ),
    version=1,
    requires=Requires.MODEL,
    compute=lambda subject: variable_table(subject.model, subject.head_groups),
)
NEURON_SETS = Measurement(
    "neuron_sets",
    _names("place task set_size interchange_accuracy random few_neurons few_directions lives_in"),
    version=1,
    requires=Requires.MODEL,
    compute=lambda subject: subject.circuit.neuron_sets,
)
SET_MEMBERS = Measurement(
    "set_members",
    _names("place task rank layer neuron"),
    version=1,
    requires=Requires.MODEL,
    compute=lambda subject: subject.circuit.neurons,
)
SWEEPS = Measurement(
    "sweeps",
    _names("place task basis set_size interchange_accuracy"),
    version=1,
    requires=Requires.MODEL,
    compute=lambda subject: subject.circuit.sweeps,
)
FAITHFULNESS = Measurement(
    "faithfulness",
    _names("place heads neurons neuron_share count intact circuit random cascades_kept"),
    version=2,
    requires=Requires.MODEL,
    compute=lambda subject: subject.circuit.faithfulness,
)
CARRY_SOURCES = Measurement(
    "carry_sources",
    _names("place task telling pairs follows_question follows_written source"),
    version=1,
    requires=Requires.MODEL,
    compute=lambda subject: carry_sources(narrowed(subject.model)),
)
DIGIT_MAPS = Measurement(
    "digit_maps",
    _names("place task rank layer neuron column a b activation"),
    version=1,
    requires=Requires.MODEL,
    compute=lambda subject: digit_maps(narrowed(subject.model), subject.circuit.neurons),
)
HEAD_OUTPUTS = Measurement(
    "head_outputs",
    _names("layer head task x y place"),
    version=1,
    requires=Requires.MODEL,
    compute=lambda subject: head_outputs(subject.model),
)
INDEPENDENCE = Measurement(
    "independence",
    _names("place task set_size count removed other_survives"),
    version=2,
    requires=Requires.MODEL,
    compute=lambda subject: independence(narrowed(subject.model)),
)

# What it computes.


def _rule_in_weights(subject: Subject) -> Rule:
    """A wrapped model's tables would be empty, and the claims would then blame its shape."""
    require_weights(subject.model.config)
    return subject.rule


RULE_SCORES = Measurement(
    "rule_scores",
    _names("questions explanation count model_wrong its_wrong shared recall precision"),
    version=1,
    requires=Requires.MODEL,
    compute=lambda subject: subject.rule.scores,
)
RULE_TERMS = Measurement(
    "rule_terms",
    _names("place column weight say model_say"),
    version=2,
    requires=Requires.MODEL,
    compute=lambda subject: _high_digits_first(subject).rule.terms,
)
RULE_VOTES = Measurement(
    "rule_votes",
    _names("place column column_sum vote"),
    version=2,
    requires=Requires.MODEL,
    compute=lambda subject: subject.rule.votes,
)
RULE_PARAMETERS = Measurement(
    "rule_parameters",
    _names("place column kind entry value"),
    version=1,
    requires=Requires.MODEL,
    compute=lambda subject: parameter_table(subject.run.config.operation, subject.rule.places),
)
RULE_WIRING = Measurement(
    "rule_wiring",
    _names("place column say head head_share steepness flips follows stays random"),
    version=1,
    requires=Requires.MODEL,
    compute=lambda subject: _rule_in_weights(subject).wiring,
)
SMALL_CIRCUIT = Measurement(
    "small_circuit",
    _names("place heads dimensions dimension_share count intact circuit random cascades_kept"),
    version=1,
    requires=Requires.MODEL,
    compute=lambda subject: _rule_in_weights(subject).circuit,
)
FREQUENCIES = Measurement(
    "frequencies",
    _names("frequency input_share neurons logit_share alone without"),
    version=1,
    requires=Requires.MODEL,
    compute=lambda subject: _rule_in_weights(subject).frequencies,
)
SAYS = Measurement(
    "says",
    _names("step place column say"),
    version=2,
    requires=Requires.HISTORY,
    compute=lambda subject: say_history(
        with_checkpoints(_high_digits_first(subject).run), subject.model.device
    ),
)

# How it was learnt.

HELDOUT = Measurement(
    "heldout",
    _names("step place task count loss accuracy base_loss base_accuracy"),
    version=1,
    requires=Requires.HISTORY,
    compute=lambda subject: own_heldout(subject.run),
)
ANSWERS = Measurement(
    "answers",
    _names("step split count loss accuracy"),
    version=1,
    requires=Requires.HISTORY,
    compute=lambda subject: own_answers(subject.run),
)
CURVES = Measurement(
    "curves",
    _names("curve step value"),
    version=2,
    requires=Requires.HISTORY,
    compute=lambda subject: subject.phases.curves,
)
CHANGES = Measurement(
    "changes",
    _names(f"{_CHANGE} {_CAUSE}"),
    version=5,
    requires=Requires.HISTORY,
    compute=lambda subject: subject.phases.changes,
)
GRADUAL = Measurement(
    "gradual",
    _names("curve step onset end before after"),
    version=1,
    requires=Requires.HISTORY,
    compute=lambda subject: subject.phases.gradual,
)
LATE_CHANGES = Measurement(
    "late_changes",
    _names(f"{_CHANGE} {_CAUSE}"),
    version=5,
    requires=Requires.HISTORY,
    compute=lambda subject: late_changes(subject.run),
)
CASCADE_CHANGES = Measurement(
    "cascade_changes",
    _names(_CHANGE),
    version=5,
    requires=Requires.HISTORY,
    compute=lambda subject: cascade_phases(own_heldout(_high_digits_first(subject).run)).changes,
)
MASTERY = Measurement(
    "mastery",
    _names("place task step"),
    version=3,
    requires=Requires.HISTORY,
    compute=_mastery,
)
PROBES = Measurement(
    "probes",
    _names("step place task column interchange_accuracy probe shuffled"),
    version=2,
    requires=Requires.HISTORY,
    compute=lambda subject: probe_table(
        with_checkpoints(subject.run), subject.model, subject.head_groups
    ),
)
RECALL = Measurement(
    "recall",
    _names("step split count loss accuracy"),
    version=1,
    requires=Requires.FRESH_QUESTIONS,
    compute=lambda subject: recall(subject.run),
)


def all_measurements() -> list[Measurement]:
    return [value for value in globals().values() if isinstance(value, Measurement)]
