"""What a sweep costs beside its bare steps, and at 1,000 and 10,000 runs.

`python benchmarks/sweep.py cost` takes about two minutes on 2 cores, and `scale` about ten. Each
figure is a whole command in a new process, start-up included.
"""

import subprocess
import sys
import tempfile
import time
from itertools import islice
from pathlib import Path

import loky

from carrylens.studies.workers.local import worker_pool
from carrylens.training import data
from carrylens.training.machine import cpu_threads
from carrylens.training.optimiser import take_steps
from carrylens.training.presets import PRESETS
from carrylens.training.trial import new_trial
from scale import measure

RUNS, STEPS = 80, 900
TINY = "[settings]\ndigits = 2\nsteps = 30\nheads = 2\nd_mlp = 16\nbatch_size = 16\n"


def bare_seconds(seed):
    """The steps alone: the batches are ready, the code is loaded, and nothing is recorded."""
    trial = new_trial(PRESETS["quick"], seed, steps=STEPS)
    tokens, digits = data.stacked(list(islice(trial.batches, STEPS)), 0)
    with cpu_threads(1):
        take_steps(trial.state, trial.recipe, 0, tokens[:1], digits[:1])
        start = time.perf_counter()
        take_steps(trial.state, trial.recipe, 0, tokens, digits)
    return time.perf_counter() - start


def cost(folder):
    """The bare steps are timed before and after, with every core as busy as in the sweep."""
    cores = loky.cpu_count()
    with worker_pool(cores) as pool:
        bare = list(pool.map(bare_seconds, range(5 * cores)))
        arguments = ["sweep", "--seeds", RUNS, "--steps", STEPS, "--out", folder]
        seconds = measure(f"{RUNS} runs of {STEPS} steps", *arguments)
        bare += pool.map(bare_seconds, range(5 * cores))
    ideal = RUNS * sum(bare) / len(bare) / cores
    stored = sum(path.stat().st_size for path in folder.rglob("*") if path.is_file())
    print(
        f"Their bare steps take {ideal:.1f} s, so the sweep takes {seconds / ideal:.2f} times that."
    )
    print(f"It leaves {stored / RUNS / 1000:.1f} kB a run, with its share of the page.")


def scale(folder):
    for widths in (1, 10):
        grid = {
            "lr": [1e-3 * 1.5**n for n in range(10)],
            "d_model": [8 + 4 * n for n in range(widths)],
        }
        lines = "".join(f"{name} = {values}\n" for name, values in grid.items())
        (folder / "grid.toml").write_text(f"seeds = 100\n{TINY}[grid]\n{lines}")
        runs, out = 1000 * widths, folder / str(widths)
        arguments = ["sweep", "--grid", folder / "grid.toml", "--out", out]
        kill_halfway(arguments, out, runs // 2)
        measure(f"{runs:,} tiny runs, the half that a kill left", *arguments)
        measure(f"{runs:,} tiny runs, `report`", "report", out)
        print(f"Its page has {(out / 'report.html').stat().st_size / 1e6:.1f} MB.")


def kill_halfway(arguments, out, runs):
    command = [sys.executable, "-m", "carrylens", *map(str, arguments)]
    start = time.perf_counter()
    with subprocess.Popen(command, stderr=subprocess.DEVNULL) as process:
        while process.poll() is None and len(list(out.glob("results/*"))) < runs:
            time.sleep(1)
        process.kill()
    begun = len(list(out.glob("results/*")))
    print(f"Killed after {time.perf_counter() - start:.0f} s, at {begun:,} runs.")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        print("| command | seconds | peak MB of the largest process |\n| --- | --- | --- |")
        {"cost": cost, "scale": scale}[sys.argv[1]](Path(sys.argv[2] if sys.argv[2:] else scratch))
