"""A run's certificates, saved slab by slab so that a search can be resumed."""

import warnings
from collections.abc import Callable
from contextlib import closing
from dataclasses import asdict
from pathlib import Path

from carrylens.proof.certificate import Certificate, Tally, certificate, empty_tally, tallies
from carrylens.proof.slabs import LIKELIEST, slab_count
from carrylens.proof.tables import require_provable
from carrylens.runs.run import RUN_FORMAT, Run, fingerprint
from carrylens.support.errors import DamagedError, InputWarning
from carrylens.support.files import Document, read_json, write_json

# Raise this when the slabs change, or a fault in the search is mended: older tallies are redone.
METHOD = 1

# Told the share of the questions searched, and how many of them were wrong.
OnProof = Callable[[float, int], None]


class _StoredTally(Document):
    fingerprint: str
    tally: Tally


def certify_run(
    run: Run,
    step: int | None,
    seconds: float,
    threads: int | None,
    on_proof: OnProof,
    until_wrong: bool = False,
) -> Certificate:
    """The caller must own the run's folder. `until_wrong` stops soon after the first error."""
    model = run.own_model(step)
    require_provable(model)
    path = run.path / "certificates" / f"{run.checkpoints[-1] if step is None else step:07}.json"
    mark, digits = f"{METHOD}:{fingerprint(model)}", model.config.digits
    tally = _read(path, mark, digits)
    on_proof(tally.slabs / slab_count(digits), tally.wrong[-1])
    with closing(tallies(model, tally, seconds, threads)) as search:
        while not (until_wrong and tally.counterexamples and tally.slabs >= LIKELIEST):
            if (further := next(search, None)) is None:
                break
            tally = further
            write_json(path, {"format": RUN_FORMAT, "fingerprint": mark, "tally": asdict(tally)})
            on_proof(tally.slabs / slab_count(digits), tally.wrong[-1])
    return certificate(model, tally)


def _read(path: Path, mark: str, digits: int) -> Tally:
    """The search so far. One that is damaged, or is about other weights, is begun again."""
    if not path.exists():
        return empty_tally(digits)
    try:
        stored = read_json(path, RUN_FORMAT, _StoredTally)
        if stored.fingerprint != mark:
            return empty_tally(digits)
        if not _adds_up(stored.tally, digits):
            raise DamagedError(f"{path} is damaged: its counts do not add up")
    except DamagedError as error:
        warnings.warn(f"{error}. The search begins again.", InputWarning, stacklevel=2)
        return empty_tally(digits)
    return stored.tally


def _adds_up(tally: Tally, digits: int) -> bool:
    """At each place, and for whole answers, every question searched is counted once."""
    counts = (tally.right, tally.wrong, tally.undecided)
    if not 0 <= tally.slabs <= slab_count(digits):
        return False
    if any(len(count) != digits + 2 or min(count) < 0 for count in counts):
        return False
    searched = tally.slabs * 100**digits // slab_count(digits)
    return all(sum(parts) == searched for parts in zip(*counts, strict=True))
