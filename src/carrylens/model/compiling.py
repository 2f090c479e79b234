"""Numba's compiler, with a cache on disk that is shared, never stale, and never stops the work.

Numba's own cache watches only the file that defines a function, though the machine code holds
every function that it calls. It raises an error if it cannot be written or read. And processes
that start together would each compile the same code, in silence.
"""

import hashlib
import inspect
import logging
from collections.abc import Callable
from contextlib import ExitStack, suppress
from functools import cache, partialmethod
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
from filelock import FileLock
from numba.core import caching, codegen, compiler_lock

_NumbasCache: Any = caching.FunctionCache  # it has no type annotations
_Library: Any = codegen.CPUCodeLibrary
_COMPILER_LOCK: Any = compiler_lock.global_compiler_lock
Function = TypeVar("Function", bound=Callable[..., Any])


def compiler(title: str | None, **options: Any) -> Callable[[Function], Function]:
    """A decorator like `numba.njit(**options)`. A function's callees must be in its own folder.

    `title` tells the user what is being compiled. With none, the code is kept only within that of
    its callers.
    """

    def compile_when_called(function: Function) -> Function:
        compiled: Any = numba.njit(nogil=True, **options)(function)
        if title is not None:
            compiled.compile = _self_contained(compiled.compile, function.__qualname__)
            # Numba raises this if it has no folder to write to. Then each process compiles afresh.
            with suppress(RuntimeError):
                compiled._cache = _FolderCache(function, title)
                compiled.compile = _in_turn(compiled.compile, compiled._cache.cache_path)
        return cast(Function, compiled)

    return compile_when_called


def _self_contained(compile: Callable[[Any], Any], name: str) -> Callable[[Any], Any]:
    """Make a function call its own copies of its callees.

    Numba optimises a copy of each callee for each caller, and these may add in different orders.
    It then runs whichever copy the process met first. So a seed would round one way in the process
    that compiled the code, and another way in those that load it.
    """

    def optimise_and_hide(library: Any, optimise: Callable[[Any], None]) -> None:
        optimise(library)
        if library.name == name:
            for callee in library._final_module.functions:
                if callee.linkage.name == "linkonce_odr" and callee.name.startswith("_ZN"):
                    callee.linkage = "internal"

    def compile_self_contained(signature: Any) -> Any:
        with _COMPILER_LOCK:
            optimise = _Library._optimize_final_module
            _Library._optimize_final_module = partialmethod(optimise_and_hide, optimise)
            try:
                return compile(signature)
            finally:
                _Library._optimize_final_module = optimise

    return compile_self_contained


def _in_turn(compile: Callable[[Any], Any], folder: str) -> Callable[[Any], Any]:
    """One process compiles while the others wait, and they then find the code in the cache."""
    lock = FileLock(Path(folder) / "compiling.lock", is_singleton=True)

    def compile_in_turn(signature: Any) -> Any:
        with ExitStack() as held:
            with suppress(OSError, NotImplementedError):  # without locks, work is done twice
                held.enter_context(lock)
            return compile(signature)

    return compile_in_turn


@cache
def _announce(title: str) -> None:
    logging.getLogger("carrylens").warning(
        "Compiling the %s. This happens once after installing, and can take a minute.", title
    )


class _FolderCache(_NumbasCache):  # type: ignore[misc]
    """Holds code for as long as no source file in the function's folder changes."""

    def __init__(self, function: Callable[..., Any], title: str) -> None:
        super().__init__(function)
        self.title = title
        # Numba drops whatever was stored under another stamp.
        self._cache_file._source_stamp = _source_hash(Path(inspect.getfile(function)).parent)

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        code = None
        try:
            code = super().load_overload(sig, target_context)
        except Exception:  # a damaged pickle can raise anything; compile again
            with suppress(OSError):
                self.flush()
        if code is None:
            _announce(self.title)
        return code

    def save_overload(self, sig: Any, data: Any) -> None:
        with suppress(OSError):  # a full disk costs the next process time, and nothing else
            super().save_overload(sig, data)


@cache
def _source_hash(folder: Path) -> str:
    sources = b"".join(path.read_bytes() for path in sorted(folder.glob("*.py")))
    return hashlib.sha256(sources).hexdigest()
