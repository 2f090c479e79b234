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

import contenders
from carrylens.instruments.learning.timeline import first_held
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
    "deep": ("a step of deep", contenders.training, ("deep", 25), ("deep", 12)),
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


def peak_megabytes():
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return peak / (2**20 if sys.platform == "darwin" else 2**10)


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
        times = {side: [] for side in SIDES}
        for _ in range(TURNS):
            for side, processes in sides.items():
                times[side].append(np.mean(at_once(processes, take_turn)))
        peaks = {side: at_once(processes, peak_megabytes)[0] for side, processes in sides.items()}
    median = {side: statistics.median(times[side]) for side in SIDES}
    cells = [
        title,
        *(f"{1000 * median[side]:,.{median[side] < 0.1:d}f}" for side in SIDES),
        *(f"{median[side] / median[OURS]:.1f}x" for side in (PLAIN, LENS)),
        " / ".join(f"{peaks[side]:.0f}" for side in SIDES),
    ]
    print("| " + " | ".join(cells) + " |", flush=True)
    return median


def whole_run(seed):
    """A real quick run: its seconds, and the seconds until it holds 98 % of answers right."""
    recipe, stamps = PRESETS["quick"], {}

    def on_step(step, loss):
        stamps[step] = time.perf_counter() - start

    with tempfile.TemporaryDirectory() as folder:
        train_run(replace(recipe, steps=2), seed, Path(folder) / "warm-up", "quick")
        start = time.perf_counter()
        run = train_run(recipe, seed, Path(folder) / "run", "quick", "cpu", 1, on_step)
        total, test = time.perf_counter() - start, run.answers().query("split == 'test'")
    reached = first_held(test.set_index("step").accuracy, 0.98)
    return total, np.inf if np.isnan(reached) else stamps[int(reached)]


def whole_runs(step_seconds):
    with ProcessPoolExecutor(CORES, get_context("spawn")) as pool:
        total, reached = np.median(list(pool.map(whole_run, range(3 * CORES))), axis=0)
    stepping = {side: PRESETS["quick"].steps * seconds for side, seconds in step_seconds.items()}
    per_hour = {side: round(3600 * CORES / seconds) for side, seconds in stepping.items()}
    print("\nSeeds of quick per hour, steps alone:", per_hour)
    print(
        f"With tracking and checkpoints, which the others lack: {3600 * CORES / total:.0f}, "
        f"or {stepping[LENS] / total:.1f}x {LENS}."
    )
    tracking = 1 - stepping[OURS] / total
    print(f"A whole run takes {total:.1f} s, of which tracking and checkpoints are {tracking:.0%}.")
    print(f"It holds 98% of held-out answers right after {reached:.1f} s.")


def main(names):
    libraries = ", ".join(f"{name} {version(name)}" for name in ("torch", "transformer-lens"))
    print(f"{CORES} cores, {platform.machine()}, float32, {libraries}\n")
    times = " | ".join(f"{side}, ms" for side in SIDES)
    print(f"| work | {times} | speed-up over plain | over {LENS} | peak MB of the three |")
    print("| --- " * 7 + "|")
    medians = {name: compare(name) for name in names or WORKS if name != "runs"}
    if "quick" in medians and (not names or "runs" in names):
        whole_runs(medians["quick"])


if __name__ == "__main__":
    main(sys.argv[1:])
