"""Worker processes on this machine. A worker imports this first, so it imports nothing heavy."""

import gc
import os
import signal
import sys
import threading
import time
import warnings
from typing import Any

import loky


def worker_pool(count: int) -> Any:
    """Unlike the standard library's, it starts from a notebook or an unguarded script too."""
    single = dict.fromkeys(["OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"], "1")
    return loky.ProcessPoolExecutor(count, initializer=_serve, initargs=(os.getpid(),), env=single)


def _serve(driver: int) -> None:
    """Leave Ctrl-C to the driver, and die with it: an orphan would keep its run locked."""

    def watch() -> None:
        while os.getppid() == driver:
            time.sleep(0.2)
        os._exit(1)

    gc.set_threshold(20_000)  # at the usual 700, a fifth of importing PyTorch goes on collecting
    warnings.showwarning = lambda message, *_, **__: print(f"warning: {message}", file=sys.stderr)
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=watch, daemon=True).start()
