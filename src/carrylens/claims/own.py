"""A user's own claim: what was measured of each run, judged by the same rules as the paper's."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

from carrylens.claims.finding import Claim, Evidence, Needs
from carrylens.claims.over_seeds import mean_part, share_part
from carrylens.claims.parts import REFUTED, SUPPORTED, Bar, Part, judged, shown
from carrylens.measurements.results import Group
from carrylens.statistics import Reading, across_seeds

SECTION = "your own"  # where the paper's claims have their section

# What one model gave: a number, or whether the claim holds in it, or None if it cannot tell.
Value = Reading | bool | None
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


def as_claim(own: OwnClaim) -> Claim:
    rule = f"Over the seeds, every part is {_bar_in_words(own.bar)}."
    if own.controls:
        rule += f" It is supported only if no control ({', '.join(own.controls)}) can pass too."
    if own.positive is not None:
        rule += " It is refuted only if a model in which it is true by construction passes."
    needs = Needs(presets=(), tables=(), a_model_that_adds=own.of_models, plain_addition=False)
    return Claim(own.id, SECTION, own.statement, rule, needs, lambda group, _: _judge(own, group))


def _judge(own: OwnClaim, group: Group) -> Evidence | str:
    parts, doubts = [], []
    for name, values in own.values.items():
        silent = len(group.runs) - len(_telling(group, values).runs)
        if silent == len(group.runs):
            return f"No run of {group.name} gave a value for “{name}”."
        if silent and own.bar.unit == "number":
            return (
                f"{silent} of the seeds of {group.name} gave no value for “{name}”, and a number "
                "that is unknown could move the mean anywhere. Give True or False instead."
            )
        part = _part(name, own.bar, group, values)
        controls = _controls(own, name, group)
        for control_name, control in controls.items():
            if control.verdict != REFUTED:
                doubts.append(f"{name}, {control_name}: {control}")
        parts += [part, *(control.aside() for control in controls.values())]

    deciding = [part for part in parts if part.decides]
    failed = [part for part in deciding if part.verdict == REFUTED]
    sentences = [f"{'; '.join(map(_in_words, deciding))}. The bar is {_bar_in_words(own.bar)}."]
    ruled_out = {SUPPORTED} if doubts else set()
    if doubts and not failed:
        sentences.append(
            f"A control may clear it too ({'; '.join(doubts)}), so this cannot support the claim."
        )
    if failed and own.positive is None:
        sentences.append("No positive control shows that this measurement could have said yes.")
    elif failed and not any(_could_say_yes(own, part.name) for part in failed):
        ruled_out.add(REFUTED)
        sentences.append("The positive control fails too, so this cannot refute the claim.")
    if len(group.runs) == 1 and any(part.low == part.high for part in deciding):
        sentences.append("One number of one model has no interval, and is taken as exact.")
    return Evidence(" ".join(sentences), tuple(parts), ruled_out=frozenset(ruled_out))


def _bar_in_words(bar: Bar) -> str:
    return f"{'at least' if bar.at_least else 'at most'} {shown(bar.threshold, bar.unit)}"


def _in_words(part: Part) -> str:
    low, high = shown(part.low, part.unit), shown(part.high, part.unit)
    return f"{part.name}: {part}" if low == high else f"{part.name}: {part} ({low} to {high})"


def _controls(own: OwnClaim, name: str, group: Group) -> dict[str, Part]:
    """A control that cannot tell, as an untrained model often cannot, has not passed."""
    controls = {}
    for control_name, by_part in own.controls.items():
        values = by_part.get(name, {})
        telling = _telling(group, values)
        if telling.runs:
            controls[control_name] = _part(f"{name}: {control_name}", own.bar, telling, values)
    return controls


def _telling(group: Group, values: Mapping[str, Value]) -> Group:
    return replace(group, runs=tuple(r for r in group.runs if values.get(r.name) is not None))


def _part(name: str, bar: Bar, group: Group, values: Mapping[str, Value]) -> Part:
    truths = {run: value for run, value in values.items() if isinstance(value, bool)}
    if len(truths) == sum(value is not None for value in values.values()):
        return share_part(name, bar, group, lambda run: [truths.get(run.name)])
    return mean_part(name, bar, group, lambda run: _reading(values.get(run.name)))


def _reading(value: Value) -> Reading | None:
    return Reading(float(value)) if isinstance(value, bool) else value


def _could_say_yes(own: OwnClaim, name: str) -> bool:
    reading = _reading((own.positive or {}).get(name))
    if reading is None:
        return False
    return judged(name, own.bar, across_seeds([reading])).verdict == SUPPORTED
