"""A study of many seeds that measures only the few tables that a question needs."""

from dataclasses import replace

import carrylens
from carrylens.measurements import tables
from carrylens.progress import progress_bar
from carrylens.studies.study import run_study
from carrylens.studies.workers import WorkerOptions


def lean_study(folder, members, wanted=lambda member: ()):
    """`wanted` gives a member's tables besides its accuracy. Called again, it resumes."""
    members = [
        replace(member, tables=tuple(table.name for table in (tables.ACCURACY, *wanted(member))))
        for member in members
    ]
    with progress_bar("study", len(members), True) as update:
        run_study(folder, members, {}, WorkerOptions(), lambda done: update(done, ""))
    return carrylens.load_study(folder)
