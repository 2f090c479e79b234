"""A sweep's runs are any that are asked for. Each gets few tables."""

from dataclasses import replace

from carrylens.evidence import tables
from carrylens.evidence.comparison import is_number, settings_table
from carrylens.evidence.measurement import Measurement, declared_in
from carrylens.experiments.rule import tables as rule_tables
from carrylens.studies.planning.request import Request, as_requested
from carrylens.studies.stored.folder import Member
from carrylens.studies.stored.results import planned_groups
from carrylens.support.errors import InputError, hint_for

OFFERED = (*declared_in(tables), *declared_in(rule_tables))


def sweep_plan(request: Request) -> list[Member]:
    if request.runs:
        raise InputError("a sweep trains its own runs, and takes none that are given")
    asked = [_table(table) for table in request.tables]
    members = as_requested(request)
    wanted = [tables.ACCURACY, tables.DROPS]
    if _varies_a_name(members):  # whose values are shown side by side, with their losses
        wanted.append(tables.LOSSES)
    # The user's own comes last, and the order in which the others were named means nothing.
    wanted += [table for table in OFFERED if table in asked] + [t for t in asked if t.is_users]
    return [
        replace(m, tables=tuple(t for t in dict.fromkeys(wanted) if t.applies_to(m.recipe, False)))
        for m in members
    ]


def _table(asked: str | Measurement) -> Measurement:
    if isinstance(asked, Measurement):
        return asked
    by_name, name = {table.name: table for table in OFFERED}, str(asked).strip().lower()
    if name not in by_name:
        raise InputError(f"there is no table {asked!r}; {hint_for(name, by_name)}")
    return by_name[name]


def _varies_a_name(members: list[Member]) -> bool:
    settings = settings_table(planned_groups(members))
    return not all(is_number(settings[name]) for name in settings)
