"""What the page's explorer needs besides the weights: the circuit that was found in them."""

from collections.abc import Mapping, Sequence
from typing import Any

from carrylens.circuits.head_roles import role_names
from carrylens.measurements import tables
from carrylens.measurements.results import Group


def explorer_data(
    explored: Mapping[str, Any] | None, groups: Sequence[Group]
) -> dict[str, Any] | None:
    runs = {run.name: run for group in groups for run in group.runs}
    if explored is None or explored["run"] not in runs:
        return None
    run = runs[explored["run"]]
    if not run.has(tables.ROLES, tables.SET_MEMBERS):
        return None
    roles = run[tables.ROLES][run[tables.ROLES].main.astype(bool)]
    tests = run[tables.ANSWERS].query("split == 'test'") if run.has(tables.ANSWERS) else None
    return {
        **explored,
        "roles": roles.assign(role=role_names(roles))[["place", "layer", "head", "role"]].to_dict(
            "records"
        ),
        "neurons": run[tables.SET_MEMBERS][["place", "task", "layer", "neuron"]]
        .to_numpy()
        .tolist(),
        "accuracy": [] if tests is None else tests[["step", "accuracy"]].to_numpy().tolist(),
    }
