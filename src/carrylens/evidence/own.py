"""A user's own claim: what was measured of each run, judged by the same rule as all others."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from carrylens.evidence.finding import Claim, Evidence, Finding, Needs, find
from carrylens.evidence.over_seeds import About, Effect, share_of_seeds, typical_seed, whole
from carrylens.evidence.parts import REFUTED, SUPPORTED, Bar, Part
from carrylens.evidence.results import Group
from carrylens.evidence.verdicts import judged, shared_risks
from carrylens.support.statistics import Estimate, Reading

SECTION = "your own"  # where the paper's claims have their section

# What one model gave: a number, or whether the claim holds in it, or None if it cannot tell.
Value = Reading | Estimate | bool | None
Values = dict[str, dict[str, Value]]  # by part, and then by run


@dataclass(frozen=True)
class OwnClaim:
    id: str
    statement: str
    bar: Bar
    of_models: bool  # False if its values were given, as they may be about training that failed
    values: Values
    controls: dict[str, Values]  # by name: what must not clear the bar
    positive: dict[str, Value] | None  # by part, of a model in which it is true by construction
    recipe: str | None = None  # the one that it is about, if the user named one
    baseline: str | None = None  # if set, each value is a difference from this recipe's run


def own_finding(own: OwnClaim, groups: Sequence[Group]) -> Finding:
    about = [g for g in groups if g.name != own.baseline and own.recipe in (None, g.name)]
    needs = Needs(tables=(), a_model_that_adds=own.of_models, plain_addition=False)
    claim = Claim(own.id, SECTION, own.statement, _rule(own), needs, lambda g, _: _judge(own, g))
    found = find(claim, about)
    if own.recipe and found.recipes:
        return replace(found, sentence=f"In {own.recipe}: {found.sentence}")
    if len(found.recipes) > 1 and found.verdict != found.recipes[0].verdict:
        return replace(found, sentence=f"{found.sentence} To judge one alone, give recipe=.")
    return found


def _rule(own: OwnClaim) -> str:
    if own.baseline:
        return (
            f"Each run is set against the run of {own.baseline} with the same seed. In the typical "
            f"seed, the difference in every part is {own.bar}."
        )
    rule = f"Every part is {own.bar} in the typical seed."
    if any(_holds_truths(values) for values in own.values.values()):
        rule += " For a part that is true or false, that is the share of the seeds."
    if own.controls:
        rule += f" It is supported only if no control ({', '.join(own.controls)}) can pass too."
    if own.positive is not None:
        rule += " It is refuted only if a model in which it is true by construction passes."
    return rule


def _judge(own: OwnClaim, group: Group) -> Evidence | str:
    effects = [_effect(name, own.bar, group, values) for name, values in own.values.items()]
    if not any(effect.seeds for effect in effects):
        both = f", together with its twin in {own.baseline}," if own.baseline else ""
        return f"No run of {group.name}{both} gave a value."

    risks = shared_risks(effects, any_part=False)
    parts = [judged(effect, risks) for effect in effects]
    measured = "; ".join(map(_in_words, effects, parts))
    against = f", for the difference from {own.baseline}" if own.baseline else ""
    sentences = [f"{measured}. The bar is {own.bar}{against}."]

    controls = {effect.name: _controls(own, effect.name, group) for effect in effects}
    doubts = [
        f"{control.name}: {control}"
        for of_part in controls.values()
        for control in of_part
        if judged(control).verdict != REFUTED
    ]
    ruled_out = {SUPPORTED} if doubts else set()
    if doubts and all(part.verdict == SUPPORTED for part in parts):
        sentences.append(
            f"A control may clear it too ({'; '.join(doubts)}), so this cannot support the claim."
        )
    failed = [part for part in parts if part.verdict == REFUTED]
    if failed and own.positive is None and not own.baseline:
        sentences.append("No positive control shows that this measurement could have said yes.")
    elif failed and own.positive is not None and not _could_say_yes(own, failed):
        ruled_out.add(REFUTED)
        sentences.append("The positive control fails too, so this cannot refute the claim.")
    if len(group.runs) == 1 and any(part.low == part.high for part in parts):
        sentences.append("One number of one model has no interval, and is taken as exact.")
    shown = [each for effect in effects for each in (effect, *controls[effect.name])]
    return Evidence(" ".join(sentences), tuple(shown), ruled_out=frozenset(ruled_out))


def _in_words(effect: Effect, part: Part) -> str:
    if not effect.seeds:
        return f"{part.name}: no run gave a value"
    words = f"{part.name}: {part}"
    if effect.about is About.SHARE_OF_SEEDS:
        words += f" of {part.count} seeds"
    if effect.about is About.TYPICAL_SEED:
        if (told := len(part.seeds)) < part.count:
            words += f" in the median of the {told} with a value"
        else:
            words += " in the median seed"
    if part.interval:
        words += f" ({part.interval})"
    if effect.about is About.TYPICAL_SEED:
        words += f", and {part.count_for} of {part.count} seeds clear the bar"
        if part.count_for < sum(map(part.bar.is_cleared_by, part.seeds.values())):
            words += " by more than their sampling error"
    return words


def _effect(name: str, bar: Bar, group: Group, values: Mapping[str, Value]) -> Effect:
    if _holds_truths(values):
        truths = {run: value for run, value in values.items() if isinstance(value, bool)}
        return share_of_seeds(name, group, lambda run: truths.get(run.name), bar)
    return typical_seed(name, bar, group, lambda run: _reading(values.get(run.name)))


def _holds_truths(values: Mapping[str, Value]) -> bool:
    return {type(value) for value in values.values() if value is not None} == {bool}


def _controls(own: OwnClaim, name: str, group: Group) -> list[Effect]:
    """A control that cannot tell, as an untrained model often cannot, has not passed."""
    worst = own.bar.limits[0 if own.bar.at_least else 1]
    fails = Estimate(math.nan, worst, worst)
    controls = []
    for control_name, by_part in own.controls.items():
        effect = _effect(f"{name}: {control_name}", own.bar, group, by_part.get(name, {}))
        if effect.seeds:
            seen = {
                run: o if run in effect.seeds else fails for run, o in effect.observations.items()
            }
            controls.append(replace(effect, observations=seen).aside())
    return controls


def _reading(value: Value) -> Reading | Estimate | None:
    return Reading(float(value)) if isinstance(value, bool) else value


def _could_say_yes(own: OwnClaim, failed: Sequence[Part]) -> bool:
    """Whether the positive control passes some part that the runs fail."""
    readings = [_reading((own.positive or {}).get(part.name)) for part in failed]
    return any(judged(whole("", own.bar, r)).verdict == SUPPORTED for r in readings if r)
