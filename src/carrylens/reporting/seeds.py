"""How the page speaks of a recipe's runs, be they one model or many seeds."""

from carrylens.measurements.results import Group


def seed_labels(group: Group) -> dict[str, str]:
    """By run: its seed if that tells it from the others, and else its name."""
    seeds = {run.seed for run in group.runs}
    is_telling = None not in seeds and len(seeds) == len(group.runs)
    return {run.name: str(run.seed) if is_telling else run.name for run in group.runs}


def if_several(group: Group, words: str) -> str:
    """The end of a caption, which would be untrue of one model."""
    return f" {words}" if len(group.runs) > 1 else ""


def means(group: Group) -> str:
    return if_several(group, f"Means over {len(group.runs)} seeds.")


def one_each(group: Group, mark: str, most: int) -> str:
    """For a chart that draws a line or a row for at `most` so many seeds."""
    if len(group.runs) > most:
        return f" A {mark} for each of the first {most} of {len(group.runs)} seeds."
    return if_several(group, f"A {mark} for each seed.")
