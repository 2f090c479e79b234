"""The command that says what a model computes."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

import carrylens
from carrylens.cli.options import Csv, Device, Json, RunPath, Step
from carrylens.cli.output import print_json, print_paragraph, print_table, records, save_tables

if TYPE_CHECKING:
    import pandas as pd

_BARS = "▁▂▃▄▅▆▇"  # an odd number, so that a vote of nothing has the middle one
_COLUMNS_SHOWN = 5


def rule(
    run: RunPath,
    plot: Annotated[Path | None, Option(help="Draw it too: FILE.svg, .png or .pdf.")] = None,
    step: Step = None,
    device: Device = "cpu",
    as_json: Json = False,
    csv: Csv = None,
) -> None:
    """What the model computes, as a small rule that is judged by the mistakes that it predicts."""
    from carrylens.rules.rule import TABLES

    found = carrylens.rule(run, step=step, device=device)
    tables = {name: getattr(found, name) for name in TABLES}
    save_tables(csv, "rule", tables)
    if plot:
        carrylens.plot(found, out=plot)
    if as_json:
        keys = ("fit", "recall", "precision", "caveats", "parameters")
        document = {key: getattr(found, key) for key in keys}
        print_json(document | {name: records(table) for name, table in tables.items()})
        return
    _print_rule(found)
    _print_weights(found)
    print("\ndocs/rule.md explains the columns." + (f"\nPlot: {plot}" if plot else ""))


def _print_rule(found: "carrylens.Rule") -> None:
    count = sum(len(entries) for place in found.places for entries in place.tables.values())
    print(f"A rule of {count:,} numbers was fitted to the model's answers. The fit is {found.fit}.")
    for caveat in found.caveats:
        print_paragraph(caveat)
    if len(found.terms):
        print_paragraph(
            "A digit is its column's sum, plus 1 if the carry signal reaches a threshold. The "
            "signal adds up one vote from each lower column. A vote's weight is its size, and its "
            "say is how often it decides the carry when the columns between sum to 9. True "
            "addition needs 100%. Answers cannot show the size or shape of a vote that always "
            "wins, so such a vote is drawn as a plain step."
        )
        print_table(_votes_in_brief(found.terms, found.votes))
    print_paragraph(
        "Wrong digits on fresh questions, teacher-forced. Recall is the share of the model's that "
        "an explanation gives too, and precision the share of the explanation's that the model "
        "gives."
    )
    print_table(found.scores, percent=["recall", "precision"])
    if len(found.failures):
        failures = found.failures
        print_paragraph(
            f"Of the {len(failures)} new failures that the rule was surest of, the model made "
            f"{failures.confirmed.sum()}. The first are:"
        )
        print_table(failures.head(3))


def _votes_in_brief(terms: "pd.DataFrame", votes: "pd.DataFrame") -> "pd.DataFrame":
    """A line for each place, from the nearest column down."""
    import pandas as pd

    rows = []
    for place, own in terms.groupby("place"):
        near = own.head(_COLUMNS_SHOWN)
        shapes = [
            _sparkline(votes.vote[(votes.place == place) & (votes.column == column)])
            for column in near.column[:2]
        ]
        rows.append(
            {
                "place": str(place),
                "weights, nearest first": " : ".join(f"{weight:z.2f}" for weight in near.weight),
                "says": " ".join(f"{say:z4.0%}" for say in near.say),
                "nearest two votes, for sums 0 to 18": "  ".join(shapes),
            }
        )
    table = pd.DataFrame(rows)
    return pd.DataFrame(
        {name: text.str.ljust(text.str.len().max()) for name, text in table.items()}
    )


def _sparkline(votes: "pd.Series[float]") -> str:
    """Each has a scale of its own, but for a floor that keeps a vote of nothing flat."""
    largest = max(votes.abs().max(), 0.1)
    return "".join(_BARS[round((vote / largest + 1) / 2 * (len(_BARS) - 1))] for vote in votes)


def _print_weights(found: "carrylens.Rule") -> None:
    if len(found.wiring):
        print_paragraph(
            "Each vote has a direction, and a head that writes most of it. The stream is moved "
            "along it: `follows` is how often the digit flips where the rule says so, `stays` how "
            "often it stays elsewhere, and `random` is `follows` for a random direction."
        )
        shares = ["head_share", "steepness", "follows", "stays", "random"]
        print_table(found.wiring.filter(["place", "column", "head", *shares]), percent=shares)
    if len(found.circuit):
        print_paragraph(
            "The small circuit: digits right with all other heads and directions resampled, beside "
            "as many random directions."
        )
        shares = ["dimension_share", "intact", "circuit", "random", "cascades_kept"]
        print_table(found.circuit.drop(columns="count"), percent=shares)
    if len(found.frequencies):
        print_paragraph(
            "The frequencies round the dial of ten digits, and the digits right with the neurons "
            "of each alone, and without them."
        )
        print_table(found.frequencies, percent=["input_share", "logit_share", "alone", "without"])
