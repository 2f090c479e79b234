"""Prove a model place by place, and save each place's verdicts so that the proof can be resumed."""

import base64
import math
import threading
import time
import warnings
import zlib
from collections.abc import Callable, Generator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import loky
import numpy as np
from threadpoolctl import threadpool_limits

from carrylens.model.transformer import Model
from carrylens.proof.certificate import MAX_THREADS
from carrylens.proof.neighbourhoods.cases import RIGHT, WRONG, require_local, shape
from carrylens.proof.neighbourhoods.counting import LengthCertificate, length_certificate
from carrylens.proof.neighbourhoods.judging import Network, Verdicts, judge_place
from carrylens.runs.run import RUN_FORMAT, fingerprint
from carrylens.support.errors import DamagedError, InputWarning
from carrylens.support.files import Document, read_json, write_json

# Raise this when the cases change, or a fault in judging them is mended: older proofs are redone.
METHOD = 1

# Told how many places are done, and at how many of them some digit is wrong.
OnPlace = Callable[[int, int], None]


class _StoredVerdicts(Document):
    fingerprint: str
    places: list[str]  # a byte for each case, through zlib and then base64


def certificate_path(folder: Path, step: int, digits: int) -> Path:
    return folder / "certificates" / f"{step:07}-at-{digits}.json"


def certify_length(
    model: Model, path: Path | None, seconds: float, threads: int | None, on_place: OnPlace
) -> LengthCertificate:
    """The caller must own the run that `path` is in. With no path, nothing is saved."""
    require_local(model)
    mark = f"{METHOD}:{fingerprint(model)}"
    verdicts = _read(path, mark, model.config.digits) if path else []
    packed = [_packed(found) for found in verdicts]
    faulty = sum(WRONG in found for found in verdicts)
    on_place(len(verdicts), faulty)
    with closing(_judged(model, len(verdicts), seconds, threads)) as further:
        for found in further:
            verdicts.append(found)
            packed.append(_packed(found))
            faulty += WRONG in found
            if path:
                write_json(path, {"format": RUN_FORMAT, "fingerprint": mark, "places": packed})
            on_place(len(verdicts), faulty)
    return length_certificate(model, verdicts)


def _judged(
    model: Model, first: int, seconds: float, threads: int | None
) -> Generator[Verdicts, None, None]:
    """The verdicts of each place from `first` on, until all are done or the time is up."""
    deadline, stopped = time.monotonic() + seconds, threading.Event()

    def stop() -> bool:
        return stopped.is_set() or time.monotonic() >= deadline

    # A thread takes a whole place, so the matrix products must start no threads of their own.
    with threadpool_limits(1, "blas"):
        network = Network(model)
        pool = ThreadPoolExecutor(threads or min(loky.cpu_count(), MAX_THREADS))
        try:
            places = model.config.places[first:]
            for found in pool.map(lambda place: judge_place(network, place, stop), places):
                if found is None:
                    return
                yield found
        finally:
            stopped.set()
            pool.shutdown(cancel_futures=True)


def _read(path: Path, mark: str, digits: int) -> list[Verdicts]:
    """The proof so far. One that is damaged, or is about other weights, is begun again."""
    if not path.exists():
        return []
    try:
        stored = read_json(path, RUN_FORMAT, _StoredVerdicts)
        if stored.fingerprint != mark:
            return []
        if len(stored.places) > digits + 1:
            raise DamagedError(f"{path} is damaged: it has too many places")
        return [_unpacked(text, digits, place, path) for place, text in enumerate(stored.places)]
    except DamagedError as error:
        warnings.warn(f"{error}. The proof begins again.", InputWarning, stacklevel=2)
        return []


def _packed(verdicts: Verdicts) -> str:
    return base64.b64encode(zlib.compress(verdicts.tobytes())).decode()


def _unpacked(text: str, digits: int, place: int, path: Path) -> Verdicts:
    sizes, unpacker = shape(digits, place), zlib.decompressobj()
    damaged = DamagedError(f"{path} is damaged: the verdicts of place {place} cannot be read")
    try:
        content = unpacker.decompress(base64.b64decode(text), math.prod(sizes) + 1)
        verdicts = np.frombuffer(content, np.uint8).reshape(sizes)
    except (ValueError, zlib.error):
        raise damaged from None
    if not unpacker.eof or verdicts.max() > RIGHT:  # at its end, zlib has checked its checksum
        raise damaged
    return verdicts
