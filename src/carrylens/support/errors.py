"""The errors and the warning that carrylens addresses to its user."""

import difflib
import re
from collections.abc import Collection
from numbers import Integral


class InputError(ValueError):
    """Something the user gave cannot be used. The message names the cause; the CLI exits 2."""


class DamagedError(InputError):
    """A file that carrylens stored is missing, cut short or altered."""


class UnmeasurableError(InputError):
    """This model lacks what was to be measured. A study notes the reason, and goes on."""


class InputWarning(UserWarning):
    """The input was usable, but may not be what the user meant."""


class DivergedError(RuntimeError):
    """The training loss stopped being a number. The run is kept up to that step."""


class StudyError(RuntimeError):
    """Some runs of a study failed. The others are kept and reported."""


def require_count(name: str, count: object, most: int) -> None:
    """Refuse anything but a whole number from 1 to `most`."""
    if not isinstance(count, Integral):
        raise InputError(f"{name} must be a whole number from 1 to {most:,}, not {count!r}")
    if not 1 <= int(count) <= most:
        raise InputError(f"{name} must be from 1 to {most:,}, not {int(count):,}")


def hint_for(typed: str, names: Collection[str], listed: Collection[str] | None = None) -> str:
    """The nearest of the `names`, or if none is near, all of them, or only those `listed`."""
    if near := difflib.get_close_matches(typed, names, n=1):
        return f"did you mean {near[0]}?"
    return f"choose from {', '.join(names if listed is None else listed)}"


def is_out_of_memory(error: BaseException) -> bool:
    """PyTorch raises no `MemoryError`: on the CPU, only its words tell."""
    if isinstance(error, RuntimeError):
        return bool(re.search("allocate memory|out of memory", str(error)))
    return isinstance(error, MemoryError)


def cause_of(error: Exception) -> str:
    """Its message, without the number that the system puts before its own."""
    if not isinstance(error, OSError) or not error.strerror:
        return str(error)
    return f"{error.filename}: {error.strerror}" if error.filename else error.strerror
