"""Users' own claims in a study: checking one, measuring it, and its file in `claims/`."""

import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import asdict, replace
from numbers import Real
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from pandas.api.types import is_numeric_dtype

from carrylens.claims import CLAIMS, RULE_CLAIMS
from carrylens.claims.finding import Finding
from carrylens.claims.order_study import ORDER_CLAIMS
from carrylens.claims.own import OwnClaim, Value, Values, own_finding
from carrylens.claims.parts import NOT_TESTED, RANGES, Bar
from carrylens.errors import InputError
from carrylens.files import Document, is_someone_elses, read_json, way_out, write_json
from carrylens.measurements.results import Group
from carrylens.model.wrapped.models import WrappedFunction
from carrylens.runs.run import Run
from carrylens.statistics import Reading, mean_of_shares
from carrylens.studies.applying import Call, ModelFunction, make_calls
from carrylens.studies.folder import STUDY_FORMAT, Member
from carrylens.studies.sources import find_runs

FOLDER = "claims"
UNITS = ("share", "index", "number")
UNTRAINED, CONTROL = "untrained", "control"
_MEASURED, _POSITIVE = "measured", "positive"
_ONLY_PART = "Measured"  # the name of a value that came without one
_MOST_NUMBERED_PARTS = 32  # one for each place of the longest answer
_OUTDATED = (
    "It was measured before the study was repeated, and a wrapped model may have changed since. "
    "Judge it again."
)

# A function of a model, or values already worked out, indexed by the names of runs.
Measure = ModelFunction | pd.Series


class _StoredClaim(Document):
    claim: OwnClaim
    outdated: bool = False


def own_findings(folder: Path, groups: Sequence[Group]) -> list[Finding]:
    findings = []
    for stored in _read_claims(folder):
        finding = own_finding(stored.claim, groups)
        if stored.outdated:
            finding = replace(
                finding, verdict=NOT_TESTED, sentence=_OUTDATED, recipes=(), verdict_without={}
            )
        findings.append(finding)
    return findings


def _read_claims(folder: Path) -> list[_StoredClaim]:
    """The user may keep other files beside them."""
    files = sorted((folder / FOLDER).glob("[!.]*.json"))
    with way_out("Move it away, and judge that claim again."):
        return [read_json(f, STUDY_FORMAT, _StoredClaim) for f in files if not is_someone_elses(f)]


def save_own_claim(folder: Path, claim: OwnClaim, outdated: bool = False) -> None:
    path = folder / FOLDER / f"{claim.id}.json"
    if path.exists() and is_someone_elses(path):
        raise InputError(f"carrylens did not write {path}; choose another id, or move it away")
    document = {"format": STUDY_FORMAT, "claim": asdict(claim)}
    write_json(path, document | ({"outdated": True} if outdated else {}))


def outdate_own_claims(folder: Path) -> None:
    """Their values stay in their files, but give no verdict."""
    for stored in _read_claims(folder):
        save_own_claim(folder, stored.claim, outdated=True)


def require_wording(id: str, statement: str) -> None:
    if not isinstance(id, str) or not re.fullmatch(r"[a-z0-9][a-z0-9_-]{0,59}", id):
        raise InputError(
            f"a claim's id is up to 60 lower-case letters, digits and hyphens, not {id!r}"
        )
    if id in (claim.id for claim in CLAIMS):
        raise InputError(f"{id} is one of the paper's claims; choose another id")
    if id in (claim.id for claim in (*RULE_CLAIMS, *ORDER_CLAIMS)):
        raise InputError(f"{id} is one of carrylens's own claims; choose another id")
    if not isinstance(statement, str) or not statement.strip():
        raise InputError("say the claim in a sentence, after its id")


def make_bar(at_least: float | None, at_most: float | None, unit: str, is_difference: bool) -> Bar:
    if (at_least is None) == (at_most is None):
        raise InputError("give the claim one bar: at_least or at_most")
    if unit not in UNITS:
        raise InputError(f"unknown unit {unit!r}; choose from {', '.join(UNITS)}")
    threshold = at_most if at_least is None else at_least
    if not isinstance(threshold, Real) or not math.isfinite(threshold):
        raise InputError(f"a bar is a finite number, not {threshold!r}")
    bar = Bar(float(threshold), at_least=at_least is not None, unit=unit)
    if is_difference:  # of which a tie is neither better nor worse
        bar = replace(bar, unit="points" if unit == "share" else "number", strict=threshold == 0)
    _require_in_range("the bar", bar.threshold, bar.unit)
    if all(bar.is_cleared_by(limit) for limit in bar.limits):
        raise InputError(f"every value clears a bar of {threshold}, so the claim could not fail")
    return bar


def _members_about(
    members: Sequence[Member], recipe: str | None, baseline: str | None
) -> list[Member]:
    """The runs that a claim about this recipe needs."""
    recipes = list(dict.fromkeys(member.group for member in members))
    for name in (recipe, baseline):
        if name is not None and name not in recipes:
            raise InputError(f"this study has no recipe {name!r}; it has {recipes}")
    chosen = [m for m in members if recipe is None or m.group in (recipe, baseline)]
    if baseline is not None:
        if all(member.group == baseline for member in chosen):
            raise InputError(f"{baseline} cannot be its own baseline; this study has {recipes}")
        seeds = [(member.group, member.seed) for member in chosen]
        if len(set(seeds)) < len(seeds) or any(member.seed is None for member in chosen):
            raise InputError(
                "recipes are compared seed by seed, so each run needs a seed of its own"
            )
    return chosen


def measure_claim(
    folder: Path,
    members: Sequence[Member],
    unmeasured: OwnClaim,
    measure: Measure,
    control: Measure | None,
    positive_control: Run | None,
    unit: str,
    jobs: int | None,
    progress: bool,
) -> OwnClaim:
    """Fill in the claim's values, and those of its controls. `unit` is that of one run's value."""
    compares = unmeasured.baseline is not None
    if compares and (control is not None or positive_control is not None):
        raise InputError("the baseline is this claim's control; drop control and positive_control")
    about = _members_about(members, unmeasured.recipe, unmeasured.baseline)
    asked = {_MEASURED: measure} if control is None else {_MEASURED: measure, CONTROL: control}
    results: dict[tuple[str, str], Any] = {}  # by role and run
    calls: dict[tuple[str, str], Call] = {}
    for role, source in asked.items():
        if isinstance(source, pd.Series):
            given = _by_run(source, members)
            results |= {(role, m.name): given[m.name] for m in about if m.name in given}
            continue
        for number, (name, run) in enumerate(find_runs(folder, about).items()):
            calls[role, name] = Call(source, run)
            # A wrapped function has no weights to draw anew.
            if role == _MEASURED and not compares and not isinstance(run.model(), WrappedFunction):
                calls[UNTRAINED, name] = Call(source, run, untrained_seed=number)
    if positive_control is not None:
        if isinstance(measure, pd.Series):
            raise InputError("a positive control needs a function of a model to measure it with")
        calls[_POSITIVE, positive_control.name] = Call(measure, positive_control)
    results |= zip(calls, make_calls(list(calls.values()), jobs, progress), strict=True)

    only_part = f"Difference from {unmeasured.baseline}" if compares else _ONLY_PART
    by_role: dict[str, Values] = {_MEASURED: {}}
    for (role, name), result in results.items():
        for part, value in _parts(result, only_part, unit).items():
            by_role.setdefault(role, {}).setdefault(part, {})[name] = value
    values, positive = by_role[_MEASURED], None
    if not values:
        raise InputError("the measurement gave no value for any run: it must return a number")
    has_truths = any(isinstance(v, bool) for by_run in values.values() for v in by_run.values())
    if compares and has_truths and unmeasured.bar.threshold != 0:
        raise InputError("True is better or worse than False by no amount, so give a bar of 0")
    if control is not None:
        _require_a_control_for_each_part(values, by_role.get(CONTROL, {}))
    if positive_control is not None:
        found = by_role.get(_POSITIVE, {})
        positive = {part: by_run[positive_control.name] for part, by_run in found.items()}
    controls = {role: by_role[role] for role in (UNTRAINED, CONTROL) if role in by_role}
    return replace(unmeasured, values=values, controls=controls, positive=positive)


def _by_run(values: "pd.Series[Any]", members: Sequence[Member]) -> dict[str, Any]:
    names = {member.name for member in members}
    if not values.index.is_unique or not names.issuperset(values.index):
        raise InputError(
            'a Series needs one value for each run, by its name: table.set_index("run")["column"]'
        )
    return {str(run): value for run, value in values.items()}


def _require_a_control_for_each_part(values: Values, controls: Values) -> None:
    for part, by_run in values.items():
        for run, value in by_run.items():
            if value is not None and controls.get(part, {}).get(run) is None:
                raise InputError(
                    f"the control gave no value for {part!r} of {run}. It must return what the "
                    "measurement returns: one value, or a dict with the same keys."
                )


def _parts(result: Any, only_part: str, unit: str) -> dict[str, Value]:
    if result is None:
        return {}
    if isinstance(result, pd.Series) and not _has_a_value_for_each_question(result):
        if not result.index.is_unique:
            raise InputError("the Series that the measurement returned names a part twice")
        result = result.to_dict()
    named = result if isinstance(result, Mapping) else {only_part: result}
    return {str(name): _value(f"“{name}”", value, unit) for name, value in named.items()}


def _has_a_value_for_each_question(result: "pd.Series[Any]") -> bool:
    return len(result) > _MOST_NUMBERED_PARTS and is_numeric_dtype(result.index)


def _value(name: str, given: Any, unit: str) -> Value:
    """A number, a truth, or one of either for each question, which tells the sampling error."""
    if given is None or given is pd.NA:
        return None
    values = np.asarray(given)
    if values.dtype.kind not in "biuf" or values.ndim > 1:
        raise InputError(
            f"{name} must be a number, True or False, or a flat array with one for each question"
        )
    if values.size == 0 or np.isnan(values).all():
        return None
    if not np.isfinite(values).all():
        raise InputError(f"{name} holds numbers that are not finite")
    mean = float(values.mean(dtype=np.float64))
    _require_in_range(name, mean, unit)
    if values.ndim == 0 and values.dtype == bool:
        if unit != "share":
            raise InputError(f'{name} is True or False, so its unit is "share": that of the seeds')
        return bool(values)
    if values.ndim == 0:
        return Reading(mean)
    if np.isin(values, (0, 1)).all():
        return mean_of_shares([mean], [values.size])
    return Reading(mean, float(values.std(ddof=values.size > 1)) / math.sqrt(values.size))


def _require_in_range(name: str, value: float, unit: str) -> None:
    least, most = RANGES.get(unit, (-math.inf, math.inf))
    rounding = 1e-6  # shares that were added up in float32
    if not least - rounding <= value <= most + rounding:
        raise InputError(
            f"{name} is {value:g}, and must lie from {least} to {most}. For other values, give "
            'unit="number".'
        )
