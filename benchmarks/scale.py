"""Time and peak memory at ten times the steps, questions and seeds, and the time for --help.

Each figure is a whole command in a new process, start-up included. It takes about three minutes.
"""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

# Seeds of a tiny recipe, so that what grows with their number is not hidden behind training.
TINY = ["--digits=2", "--steps=100", "--set=d_model=16", "--set=d_mlp=16", "--set=checkpoints=2"]


def measure(title, *arguments):
    command = [sys.executable, "-m", "carrylens", *map(str, arguments)]
    start = time.perf_counter()
    process = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"failed: {' '.join(command)}")
    megabytes = usage.ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)
    seconds = time.perf_counter() - start
    print(f"| {title} | {seconds:.2f} | {megabytes:.0f} |", flush=True)
    return seconds


def main(folder):
    print("| command | seconds | peak MB of the largest process |\n| --- | --- | --- |")
    measure("--help", "--help")
    for steps in (1000, 10_000):
        measure(f"train, {steps:,} steps", "train", "--steps", steps, "--out", folder / str(steps))
    for count in (200_000, 2_000_000):
        measure(f"evaluate, {count:,} questions", "evaluate", folder / "1000", "--questions", count)
    for seeds in (8, 80):
        out = folder / f"study-{seeds}"
        measure(f"study, {seeds} tiny seeds", "study", "--seeds", seeds, "--out", out, *TINY)
    for seeds in (8, 80):
        size = (folder / f"study-{seeds}" / "report.html").stat().st_size
        print(f"The report of {seeds} seeds is {size / 1e6:.1f} MB.")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch))
