"""The time of `carrylens study` in the working tree, beside that of an earlier commit.

    python benchmarks/main_job.py 12b353f --verdicts out/quick/findings.json

Each is compiled first, and then they take turns, as a machine's speed drifts. Both use the
libraries that are installed now. Two turns take about eight minutes on 2 idle cores.
"""

import argparse
import json
import os
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import median

ROOT = Path(__file__).parents[1]
NOW = "the working tree"
TINY = ["--seeds=1", "--digits=2", "--steps=20", "--set=d_model=16", "--set=d_mlp=16"]


def source_at(commit, folder):
    archive = subprocess.run(["git", "archive", commit, "src"], cwd=ROOT, capture_output=True)
    if archive.returncode:
        sys.exit(f"cannot read the commit {commit}: {archive.stderr.decode().strip()}")
    subprocess.run(["tar", "-x", "-C", folder], input=archive.stdout, check=True)
    return folder / "src"


def study(source, out, options):
    """Seconds by the clock, and of processor time in all of the command's processes."""
    environment = os.environ | {"PYTHONPATH": str(source), "PYTHONDONTWRITEBYTECODE": ""}
    command = [sys.executable, "-m", "carrylens", "study", "--out", out, *options]
    began, used = time.perf_counter(), processor_seconds()
    done = subprocess.run(command, env=environment, capture_output=True, text=True)
    if done.returncode:
        sys.exit(f"the study in {source} failed:\n{done.stderr}")
    return time.perf_counter() - began, processor_seconds() - used


def processor_seconds():
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def verdicts(path):
    findings = json.loads(path.read_text(encoding="utf-8"))["findings"]
    return {finding["id"]: finding["verdict"] for finding in findings}


def differences(earlier, now):
    return [
        f"{claim}: was {earlier.get(claim, 'absent')}, is {now.get(claim, 'absent')}"
        for claim in earlier | now
        if earlier.get(claim) != now.get(claim)
    ]


def main(arguments, folder):
    earlier = verdicts(arguments.verdicts) if arguments.verdicts else None
    sources = {arguments.commit: source_at(arguments.commit, folder), NOW: ROOT / "src"}
    for index, source in enumerate(sources.values()):
        study(source, folder / f"compiling-{index}", TINY)
    times = {name: [] for name in sources}
    for turn in range(arguments.turns):
        for index, (name, source) in enumerate(sources.items()):
            out = folder / f"study-{turn}-{index}"
            times[name].append(study(source, out, [f"--seeds={arguments.seeds}"]))
            print(f"{name}: {times[name][-1][0]:.1f} s", file=sys.stderr)

    medians = {name: list(map(median, zip(*own, strict=True))) for name, own in times.items()}
    print("| code | seconds | processor seconds |\n| --- | --- | --- |")
    for name, (clock, processor) in medians.items():
        print(f"| {name} | {clock:.1f} | {processor:.1f} |")
    clock, processor = (now / before for before, now in zip(*medians.values(), strict=True))
    print(f"| ratio | {clock:.2f} | {processor:.2f} |")
    if earlier is not None:
        if changed := differences(earlier, verdicts(out / "findings.json")):
            sys.exit("\n".join([f"These verdicts differ from {arguments.verdicts}:", *changed]))
        print(f"All {len(earlier)} verdicts agree with {arguments.verdicts}.")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("commit")
    parser.add_argument("--verdicts", type=Path, help="an earlier findings.json of the same study")
    parser.add_argument("--turns", type=int, default=2, choices=range(1, 10))
    parser.add_argument("--seeds", type=int, default=8)
    with tempfile.TemporaryDirectory() as scratch:
        main(parser.parse_args(), Path(scratch))
