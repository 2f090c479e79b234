"""What a user's presets stand for: an experiment, recipes, or both."""

from collections.abc import Sequence

from carrylens.experiments import EXPERIMENTS
from carrylens.studies.experiment import Experiment
from carrylens.support.errors import InputError
from carrylens.training.presets import PRESETS


def experiment_presets() -> dict[str, Experiment]:
    return {name: each for each in EXPERIMENTS for name in (each.name, *each.other_presets)}


def split_presets(given: Sequence[str]) -> tuple[Experiment, list[str]]:
    """The experiment that they choose, and the presets that are left for its plan."""
    presets = [preset.strip().lower() for preset in given]
    known = experiment_presets()
    for preset in presets:
        if preset not in known and preset not in PRESETS:
            names = ", ".join([*known, *PRESETS])
            raise InputError(f"unknown preset {preset!r}; choose from {names}")
    chosen = list(dict.fromkeys(known[preset] for preset in presets if preset in known))
    if len(chosen) > 1:
        names = " and ".join(experiment.name for experiment in chosen)
        raise InputError(
            f"a study is of one experiment, and {names} are several: give each a folder"
        )
    experiment = chosen[0] if chosen else EXPERIMENTS[0]
    return experiment, [preset for preset in presets if preset != experiment.name]
