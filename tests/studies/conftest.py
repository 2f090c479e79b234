import json
import subprocess
import sys
import time

import pytest

from carrylens.measurements.tables import ACCURACY


@pytest.fixture
def no_page(monkeypatch):
    """Drawing the charts takes longer than all else in a tiny study."""
    monkeypatch.setattr("carrylens.studies.study.write_report", lambda *_: None)


@pytest.fixture
def no_charts(monkeypatch):
    """The page's words alone."""
    monkeypatch.setattr("carrylens.reporting.page.figures", lambda *_: [])


@pytest.fixture
def accuracy_alone(monkeypatch):
    """No other table is measured."""
    monkeypatch.setattr("carrylens.studies.stored_results.all_measurements", lambda: [ACCURACY])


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
