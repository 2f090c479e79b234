import json
import shutil
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

import carrylens
from carrylens.experiments.paper import PAPER


@pytest.fixture(scope="session")
def adders_folder(made_once, measure_only):
    """Five seeds of two recipes that learn to add one digit, with no table but accuracy."""

    def make(out):
        shape = {"digits": 1, "d_model": 32, "d_mlp": 64, "heads": 2}
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr("carrylens.studies.study.write_report", lambda *_: None)
            measure_only(patch)
            patch.setitem(vars(PAPER), "questions", 1000)
            patch.setattr("carrylens.studies.workers.local._process", lambda: ThreadPoolExecutor(1))
            patch.setattr("carrylens.studies.workers.local._kill", ThreadPoolExecutor.shutdown)
            carrylens.study(
                out=out,
                seeds=5,
                grid={"weight_decay": [0, 1]},
                jobs=1,
                progress=False,
                **shape | {"lr": 0.01, "steps": 400, "evaluations": 2, "checkpoints": 1},
            )
        return out

    return made_once("adders", make)


@pytest.fixture
def adders(adders_folder, tmp_path):
    """A copy of that study, which a test may change."""
    return carrylens.load_study(shutil.copytree(adders_folder, tmp_path / "adders"))


@pytest.fixture(scope="session")
def until():
    """Wait for something to become true, and return it."""

    def wait(condition):
        deadline = time.monotonic() + 180
        while not (found := condition()):
            assert time.monotonic() < deadline, "it never happened"
            time.sleep(0.01)
        return found

    return wait


@pytest.fixture
def driver(tiny_settings):
    """Start `tiny_study` as a command, in a process group of its own as a terminal would."""
    started = []

    def start(out, *options):
        settings = [f"--set={name}={value}" for name, value in tiny_settings.items()]
        command = [sys.executable, "-m", "carrylens", "study", "--seeds=2", f"--out={out}"]
        started.append(
            subprocess.Popen(
                [*command, *settings, *options], stderr=subprocess.PIPE, text=True, process_group=0
            )
        )
        return started[-1]

    yield start
    for process in started:
        process.kill()
        process.wait()


@pytest.fixture
def same_as_tiny_study(tiny_study):
    """Assert that a folder has the findings, runs and results of `tiny_study`, and no debris."""

    def stored(folder):
        files = [*folder.glob("runs/**/*"), *folder.glob("results/**/*")]
        return {
            path.relative_to(folder): path.read_bytes()
            for path in files
            if path.is_file() and path.name != ".lock"
        } | {"findings": json.loads((folder / "findings.json").read_text())}

    def check(folder):
        assert stored(folder) == stored(tiny_study.path)

    return check
