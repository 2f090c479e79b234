"""The tables of a model's rule, besides the scores and parameters that experiments share."""

from carrylens.evidence.measurement import Measurement, Requires, columns
from carrylens.evidence.subject import Subject
from carrylens.evidence.tables import high_digits_first
from carrylens.instruments.learning.probes import with_checkpoints
from carrylens.instruments.learning.terms import say_history
from carrylens.instruments.rule.rule import Rule
from carrylens.model.wrapped.config import require_weights


def _rule_in_weights(subject: Subject) -> Rule:
    """A wrapped model's tables would be empty, and the claims would then blame its shape."""
    require_weights(subject.model.config)
    return subject.rule


RULE_TERMS = Measurement(
    "rule_terms",
    columns("place column weight say model_say"),
    version=2,
    requires=Requires.MODEL,
    compute=lambda subject: high_digits_first(subject).rule.terms,
)
RULE_VOTES = Measurement(
    "rule_votes",
    columns("place column column_sum vote"),
    version=2,
    requires=Requires.MODEL,
    compute=lambda subject: subject.rule.votes,
)
RULE_WIRING = Measurement(
    "rule_wiring",
    columns("place column say head head_share steepness flips follows stays random"),
    version=1,
    requires=Requires.MODEL,
    compute=lambda subject: _rule_in_weights(subject).wiring,
)
SMALL_CIRCUIT = Measurement(
    "small_circuit",
    columns("place heads dimensions dimension_share count intact circuit random cascades_kept"),
    version=1,
    requires=Requires.MODEL,
    compute=lambda subject: _rule_in_weights(subject).circuit,
)
FREQUENCIES = Measurement(
    "frequencies",
    columns("frequency input_share neurons logit_share alone without"),
    version=1,
    requires=Requires.MODEL,
    compute=lambda subject: _rule_in_weights(subject).frequencies,
)
SAYS = Measurement(
    "says",
    columns("step place column say"),
    version=2,
    requires=Requires.HISTORY,
    compute=lambda subject: say_history(
        with_checkpoints(high_digits_first(subject).run), subject.model.device
    ),
)
