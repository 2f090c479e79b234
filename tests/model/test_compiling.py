"""The cache of compiled code. Each fresh import stands for a new process."""

import errno
import importlib
import importlib.util
import sys
import threading
from unittest import mock

import pytest
from filelock import FileLock
from numba.core import caching

from carrylens.model import compiling

HEADER = "from carrylens.model.compiling import compiler\n"
CALLER = HEADER + "from callee import inner\n@compiler('test')\ndef outer():\n    return inner()\n"
CALLEE = HEADER + "@compiler(None)\ndef inner():\n    return {}\n"


@pytest.fixture
def imported(tmp_path, monkeypatch):
    """A compiled function that returns a number through a function in another file."""
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr("sys.dont_write_bytecode", True)
    monkeypatch.setattr("numba.core.config.CACHE_DIR", "")
    (tmp_path / "caller.py").write_text(CALLER)

    def fresh(number):
        (tmp_path / "callee.py").write_text(CALLEE.format(number))
        compiling._source_hash.cache_clear()
        importlib.invalidate_caches()
        forget()
        return importlib.import_module("caller").outer

    def forget():
        for name in ("caller", "callee"):
            sys.modules.pop(name, None)

    yield fresh
    forget()


def test_code_is_kept_until_a_callee_in_another_file_changes(imported):
    assert imported(1)() == 1
    again = imported(1)
    assert again() == 1
    assert sum(again.stats.cache_hits.values()) == 1
    assert imported(2)() == 2


def test_the_user_is_told_of_compiling_and_not_of_loading(imported, caplog):
    for told in (1, 0):
        compiling._announce.cache_clear()
        caplog.clear()
        imported(1)()
        assert caplog.text.count("Compiling the test.") == told


def test_a_process_waits_while_another_compiles(imported, tmp_path):
    function, results = imported(4), []
    waiting = threading.Thread(target=lambda: results.append(function()))
    with FileLock(tmp_path / "__pycache__" / "compiling.lock"):
        waiting.start()
        waiting.join(1)
        assert not results
    waiting.join()
    assert results == [4]


def test_a_damaged_cache_is_compiled_again(imported, tmp_path):
    imported(1)()
    stored = list(tmp_path.glob("__pycache__/*.nb?"))
    assert stored
    for path in stored:
        path.write_bytes(path.read_bytes()[:10])
    assert imported(1)() == 1


@pytest.mark.parametrize(
    ("kind", "method", "code"),
    [
        (caching._CacheLocator, "ensure_cache_path", errno.EROFS),
        (caching.IndexDataCacheFile, "save", errno.ENOSPC),
    ],
)
def test_it_works_with_nowhere_to_keep_the_code(imported, monkeypatch, kind, method, code):
    def refuse(*_):
        raise OSError(code, "refused")

    monkeypatch.setattr(kind, method, refuse)
    assert imported(3)() == 3


def test_a_compiled_function_shares_no_callee_with_another(tmp_path):
    """Two copies of a callee can round differently, so a process must not choose between them."""
    (tmp_path / "summing.py").write_text(
        "from carrylens.model.compiling import compiler\n"
        "@compiler(None)\n"
        "def count(n):\n"
        "    return 0 if n == 0 else 1 + count(n // 2) + count(n // 3)\n"
        "@compiler('sum')\n"
        "def outer(n):\n"
        "    return count(n)\n"
    )
    spec = importlib.util.spec_from_file_location("summing", tmp_path / "summing.py")
    module = importlib.util.module_from_spec(spec)
    with mock.patch.dict(sys.modules, summing=module):
        spec.loader.exec_module(module)
        assert module.outer(1) == 1
    code = module.outer.inspect_llvm(module.outer.signatures[0])
    copies = [line for line in code.splitlines() if line.startswith("define") and "5count" in line]
    assert copies
    assert all(line.startswith("define internal") for line in copies)
