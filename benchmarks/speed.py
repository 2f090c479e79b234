"""carrylens beside a plain PyTorch model and TransformerLens. Run it with `make benchmark`.

Each side has a process of its own, so that peak memory is its own. The sides take turns, so that
a machine whose speed drifts treats them alike, and each figure is the median of the turns.
Name some works, such as `nanda scoring`, to run only those.
"""

import os
import platform
import resource
import statistics
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack
from dataclasses import replace
from importlib.metadata import version
from multiprocessing import get_context
from pathlib import Path

import numpy as np
import torch
from torch.utils.flop_counter import FlopCounterMode

import contenders
from carrylens.learning.timeline import first_held
from carrylens.training.loop import train_run
from carrylens.training.machine import cpu_threads
from carrylens.training.presets import PRESETS
from contenders import LENS, OURS, PLAIN, SIDES

CORES = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
TURNS = 7

# By name: what is timed, the function that prepares it, and its arguments for us and the others.
WORKS = {
    "nanda": ("a step of nanda", contenders.training, ("nanda", 20), ("nanda", 3)),
    "quirke": ("a step of quirke", contenders.training, ("quirke", 8), ("quirke", 3)),
    "grokking": ("a step of grokking", contenders.training, ("grokking", 40), ("grokking", 5)),
    "fifteen": ("a step of fifteen", contenders.training, ("fifteen", 25), ("fifteen", 4)),
    "quick": (
        "a step of quick, a seed per core",
        contenders.training,
        ("quick", 300),
        ("quick", 40),
    ),
    "scoring": ("scoring 100,000 questions", contenders.scoring, (), ()),
    "ablating": ("ablating each of 512 neurons", contenders.ablating, (), ()),
}

_held = ExitStack()
_work = {}


def prepare(threads, function, *arguments):
    """In a side's process. All sides get the same threads, allocator setting and warm-up."""
    _held.enter_context(cpu_threads(threads))
    _work["run"], _work["units"] = function(*arguments)
    _work["run"]()


def take_turn():
    start = time.perf_counter()
    _work["run"]()
    return (time.perf_counter() - start) / _work["units"]


def arithmetic():
    """Floating-point operations in our matrix products, per unit of work."""
    with FlopCounterMode(display=False) as counter:
        _work["run"]()
    return counter.get_total_flops() / _work["units"]


def peak_megabytes():
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return peak / (2**20 if sys.platform == "darwin" else 2**10)


def matrix_rate():
    square = torch.ones(1024, 1024)
    start = time.perf_counter()
    for _ in range(5):
        square @ square
    return 5 * 2 * 1024**3 / (time.perf_counter() - start)


def new_process(stack):
    return stack.enter_context(ProcessPoolExecutor(1, get_context("spawn")))


def at_once(processes, *call):
    return [future.result() for future in [process.submit(*call) for process in processes]]


def compare(name):
    title, function, ours, theirs = WORKS[name]
    copies, threads = (CORES, 1) if name == "quick" else (1, CORES)
    with ExitStack() as stack:
        sides = {side: [new_process(stack) for _ in range(copies)] for side in SIDES}
        ready = [
            process.submit(prepare, threads, function, side, *(ours if side == OURS else theirs))
            for side, processes in sides.items()
            for process in processes
        ]
        for future in ready:
            future.result()
        times, rates = {side: [] for side in SIDES}, []
        for _ in range(TURNS):
            for side, processes in sides.items():
                times[side].append(np.mean(at_once(processes, take_turn)))
            rates.append(np.mean(at_once(sides[PLAIN], matrix_rate)))
        peaks = {side: at_once(processes, peak_megabytes)[0] for side, processes in sides.items()}
        operations = sides[OURS][0].submit(arithmetic).result()
    median = {side: statistics.median(times[side]) for side in SIDES}
    cells = [
        title,
        *(f"{1000 * median[side]:,.{median[side] < 0.1:d}f}" for side in SIDES),
        *(f"{median[side] / median[OURS]:.1f}x" for side in (PLAIN, LENS)),
        " / ".join(f"{peaks[side]:.0f}" for side in SIDES),
        f"{operations / median[OURS] / statistics.median(rates):.0%}",
    ]
    print("| " + " | ".join(cells) + " |", flush=True)
    return median


def whole_run(seed):
    """A real quick run: its seconds, the share that is not steps, and the time to 98 %."""
    recipe, stamps = PRESETS["quick"], []
    with tempfile.TemporaryDirectory() as folder:
        train_run(replace(recipe, steps=2), seed, Path(folder) / "warm-up", "quick")
        start = time.perf_counter()
        run = train_run(
            recipe,
            seed,
            Path(folder) / "run",
            "quick",
            "cpu",
            1,
            lambda *_: stamps.append(time.perf_counter()),
        )
        total, test = time.perf_counter() - start, run.answers().query("split == 'test'")
    recorded = np.isin(np.arange(2, recipe.steps + 1), [*test.step, *run.checkpoints])
    bare = np.diff(stamps)[~recorded]
    stepping = bare[bare < 10 * np.median(bare)].mean() * recipe.steps  # the long ones hold a save
    reached = first_held(test.set_index("step").accuracy, 0.98)
    return (
        total,
        1 - stepping / total,
        np.inf if np.isnan(reached) else stamps[int(reached) - 1] - start,
    )


def whole_runs(step_seconds):
    with ProcessPoolExecutor(CORES, get_context("spawn")) as pool:
        total, tracking, reached = np.median(list(pool.map(whole_run, range(2 * CORES))), axis=0)
    per_hour = {
        side: 3600 * CORES / (PRESETS["quick"].steps * s) for side, s in step_seconds.items()
    }
    print("\nSeeds of quick per hour, steps alone:", {s: round(n) for s, n in per_hour.items()})
    print(f"With tracking and checkpoints, which the others lack: {3600 * CORES / total:.0f}")
    print(f"A whole run takes {total:.1f} s, of which tracking and checkpoints are {tracking:.0%}.")
    print(f"It holds 98% of held-out answers right after {reached:.1f} s.")


def main(names):
    libraries = ", ".join(f"{name} {version(name)}" for name in ("torch", "transformer-lens"))
    print(f"{CORES} cores, {platform.machine()}, float32, {libraries}\n")
    times = " | ".join(f"{side}, ms" for side in SIDES)
    print(f"| work | {times} | to plain | to {LENS} | peak MB | of matrix rate |")
    print("| --- " * 8 + "|")
    medians = {name: compare(name) for name in names or WORKS if name != "runs"}
    if "quick" in medians and (not names or "runs" in names):
        whole_runs(medians["quick"])


if __name__ == "__main__":
    main(sys.argv[1:])
