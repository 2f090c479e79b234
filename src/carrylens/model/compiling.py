"""Numba's compiler, with a cache on disk that is never stale and never stops the work.

Numba's own cache watches only the file that defines a function, though the machine code holds
every function that it calls. It also raises an error if it cannot be written or read.
"""

import hashlib
import inspect
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
from numba.core import caching

_NumbasCache: Any = caching.FunctionCache  # it has no type annotations
Function = TypeVar("Function", bound=Callable[..., Any])


def compiler(**options: Any) -> Callable[[Function], Function]:
    """A decorator like `numba.njit(**options)`. A function's callees must be in its own folder."""

    def compile_when_called(function: Function) -> Function:
        compiled: Any = numba.njit(nogil=True, **options)(function)
        # Numba raises this if it has no folder to write to. Then each process compiles afresh.
        with suppress(RuntimeError):
            compiled._cache = _FolderCache(function)
        return cast(Function, compiled)

    return compile_when_called


class _FolderCache(_NumbasCache):  # type: ignore[misc]
    """Holds code for as long as no source file in the function's folder changes."""

    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__(function)
        # Numba drops whatever was stored under another stamp.
        self._cache_file._source_stamp = _source_hash(Path(inspect.getfile(function)).parent)

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        try:
            return super().load_overload(sig, target_context)
        except Exception:  # a damaged pickle can raise anything; compile again
            with suppress(OSError):
                self.flush()
            return None

    def save_overload(self, sig: Any, data: Any) -> None:
        with suppress(OSError):  # a full disk costs the next process time, and nothing else
            super().save_overload(sig, data)


@cache
def _source_hash(folder: Path) -> str:
    sources = b"".join(path.read_bytes() for path in sorted(folder.glob("*.py")))
    return hashlib.sha256(sources).hexdigest()
