"""What `certify` prints for long sums, whose counts have hundreds of digits."""

from decimal import Decimal
from pathlib import Path
from typing import TYPE_CHECKING

from carrylens.cli.output import print_json, print_table, records, save_tables

if TYPE_CHECKING:
    from carrylens.proof.neighbourhoods.counting import LengthCertificate

_SHORT = 10**15  # a smaller count is printed in full
_PLACES = 10


def print_long_proof(proof: "LengthCertificate", as_json: bool, csv: Path | None) -> None:
    import pandas as pd

    # As numbers, most readers of JSON would round these counts, or take them for infinity.
    places = proof.places.astype({"correct_min": str, "correct_max": str})
    examples = list(proof.counterexamples)
    tables = {"places": places, "counterexamples": pd.DataFrame({"question": examples})}
    save_tables(csv, "certify", tables)
    if not as_json:
        _print_text(proof)
        return
    counts = ("questions", "correct_min", "correct_max", "undecided")
    document = vars(proof) | {name: str(getattr(proof, name)) for name in counts}
    print_json(document | {"flawless": proof.flawless, "places": records(places)})


def _print_text(proof: "LengthCertificate") -> None:
    total, wrong = proof.questions, proof.questions - proof.correct_max
    if proof.flawless:
        print(f"All {readable(total)} sums get a wholly right answer.")
    elif proof.finished:
        print(
            f"Of {readable(total)} sums, {readable(proof.correct_min)} get a wholly right answer."
        )
        print(f"Wrong: {readable(wrong)}. That is a share of {_share(wrong, total)}.")
    else:
        print(f"Of {readable(total)} sums, the places checked so far get {readable(wrong)} wrong.")
    print(
        "This is proved, for exact arithmetic on the model's weights. It covers numbers written "
        f"with {proof.digits} digits, at offset {proof.offset} of the positions."
    )
    if proof.undecided:
        print(
            f"Undecided: {readable(proof.undecided)}. Their margin is too thin to tell from "
            "rounding."
        )
    if not proof.finished:
        print("The time ran out. The same command goes on from here.")
    if wrong:
        _print_worst_places(proof)
    if proof.counterexamples:
        print(f"\nWrong, as the plain model confirms: {proof.counterexamples[0]}")


def _print_worst_places(proof: "LengthCertificate") -> None:
    import pandas as pd

    wrong = [proof.questions - count for count in proof.places.correct_max]
    faulty = sorted((p for p, count in enumerate(wrong) if count), key=lambda p: -wrong[p])
    print(
        f"\nPlaces with wrong digits, teacher-forced: {len(faulty)} of {len(wrong)}. The worst "
        "come first, and --json or --csv has every count in full:"
    )
    rows = [(p, readable(wrong[p]), _share(wrong[p], proof.questions)) for p in faulty[:_PLACES]]
    print_table(pd.DataFrame(rows, columns=["place", "wrong", "share"]))


def readable(count: int) -> str:
    """Such as "1,250", "10^400" or "about 3.14159 x 10^397"."""
    if count < _SHORT:
        return f"{count:,}"
    digits = str(count)
    power = len(digits) - 1
    if count == 10**power:
        return f"10^{power}"
    return f"about {digits[0]}.{digits[1:6]} x 10^{power}"  # cut off, so nearly all is never all


def _share(count: int, total: int) -> str:
    return f"{Decimal(count) / total:.3g}"  # a float would give 0 for one sum in 10^400
