"""Tables from a dict's flat lists, each list with the steps that belong to it."""

from collections.abc import Mapping, Sequence

import pandas as pd

from carrylens.curves.frames import without_blanks
from carrylens.curves.names import TEST
from carrylens.curves.roles import is_axis, qualified_axis, role
from carrylens.curves.table import Origin, Table, require_size, warn

Lists = Mapping[str, pd.Series]


def list_tables(origin: Origin, lists: Lists, outer_axes: Lists) -> list[Table]:
    """Lists of one length share a table, so that a list of steps is the axis of those it fits.

    `outer_axes` are the lists of steps in the dicts around this one.
    """
    if lists:
        require_size(origin, sum(map(len, lists.values())) // len(lists), len(lists))
    tables = []
    for length in dict.fromkeys(len(column) for column in lists.values()):
        alike = {name: column for name, column in lists.items() if len(column) == length}
        for group in _by_axis(alike):
            if not any(map(is_axis, group)):
                group |= {name: axis for name, axis in outer_axes.items() if len(axis) == length}
            tables.append(Table(origin, without_blanks(pd.DataFrame(group))))
    return tables


def _by_axis(lists: Lists) -> list[dict[str, pd.Series]]:
    """Set apart the lists that have steps of their own, as "eval_loss" has in "eval_steps"."""
    shared = dict(lists)
    groups = []
    qualified = {name: found for name in lists if (found := qualified_axis(name, lists[name]))}
    for axis, found in qualified.items():
        owned = [name for name in shared if name not in qualified and _belongs(name, found.owner)]
        if owned:
            steps = {found.unit: shared.pop(axis)}
            groups.append(steps | {name: shared.pop(name) for name in owned})
    # The other lists borrow such steps only if they have none, and there is no choice.
    if len(qualified) == 1 and not any(map(is_axis, shared)):
        (axis,) = qualified
        shared.pop(axis, None)
        if shared:
            shared[qualified[axis].unit] = lists[axis]
    return [group for group in (shared, *groups) if group]


def _belongs(name: str, owner: str) -> bool:
    """Whether the steps named after `owner` are this list's. "val_loss" goes with "eval_steps"."""
    if TEST.fullmatch(owner):
        return bool(TEST.search(name.lower()))
    return role(name) in (owner, role(owner))


def warn_of_unused_steps(tables: Sequence[Table]) -> None:
    """Steps that fit no curve leave the curves to count their own entries."""
    only_steps = [table for table in tables if all(map(is_axis, table.rows.columns))]
    lengths = {len(table.rows) for table in tables if table not in only_steps}
    for table in only_steps:
        if not table.rows.empty and len(table.rows) not in lengths:
            name = table.rows.columns[0]
            warn(f"{table.origin}: left out {name!r}, as no curve has its length")
