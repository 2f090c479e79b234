import os
import pickle
import signal
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pandas as pd
import pytest
from filelock import FileLock

import carrylens
from carrylens.measurements.results import Results
from carrylens.measurements.subject import Subject
from carrylens.measurements.tables import all_measurements
from carrylens.model.handbuilt import build_adder
from carrylens.runs.saving import save_model

MEASUREMENTS = {measurement.name: measurement for measurement in all_measurements()}

# No test may reach the real hub, or show it a token.
os.environ |= {"HF_ENDPOINT": "http://127.0.0.1:9", "HF_HUB_DISABLE_IMPLICIT_TOKEN": "1"}

# A shell's background jobs ignore Ctrl-C, and the commands that tests interrupt would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)


def pytest_collection_modifyitems(items):
    """The slowest files first, so that none is left running alone at the end."""
    items.sort(
        key=lambda item: item.path.stem not in ("test_certify", "test_study", "test_cluster")
    )


@pytest.fixture(scope="session")
def public_data():
    folder = os.environ.get("CARRYLENS_PUBLIC_DATA")
    if not folder:
        pytest.skip("CARRYLENS_PUBLIC_DATA does not name a folder with the public runs")
    return Path(folder)


@pytest.fixture(scope="session")
def tiny_settings():
    """A recipe that trains in a blink and learns next to nothing."""
    shape = {"digits": 2, "d_model": 16, "heads": 2, "d_mlp": 8}
    return shape | {"steps": 30, "evaluations": 5, "checkpoints": 2}


@pytest.fixture(scope="session")
def tiny_run(tiny_settings, tmp_path_factory):
    """Shared, so copy it before changing it."""
    return carrylens.train(out=tmp_path_factory.mktemp("tiny"), progress=False, **tiny_settings)


@pytest.fixture(scope="session")
def adder_run(tmp_path_factory):
    """The 3-digit hand-built adder, as a bare model. Shared, like `tiny_run`."""
    return save_model(build_adder(digits=3).model, "hand-built", tmp_path_factory.mktemp("adder"))


@pytest.fixture(scope="session")
def tiny_study(tiny_settings, tmp_path_factory):
    """Two seeds, trained in worker processes. Shared, like `tiny_run`."""
    base = tmp_path_factory.getbasetemp()
    out = (base.parent if "PYTEST_XDIST_WORKER" in os.environ else base) / "tiny-study"
    with FileLock(f"{out}.lock"):  # the test processes share it too
        made = out.with_suffix(".pickle")
        if not made.exists():
            study = carrylens.study(out=out, seeds=2, jobs=2, progress=False, **tiny_settings)
            made.write_bytes(pickle.dumps(study))
        return pickle.loads(made.read_bytes())


@pytest.fixture(scope="session")
def measure():
    """The tables of a run that have these names, as a study would measure them."""

    def tables(run, names):
        subject = Subject(run)
        return {name: MEASUREMENTS[name].measure(subject) for name in names}

    return tables


@pytest.fixture(scope="session")
def results_of():
    """A run's results from tables by name. Its model adds, unless an `accuracy` table says not."""

    def results(name, tables, seed=None):
        adds = pd.DataFrame([{"accuracy": 1.0, "low": 1.0, "high": 1.0, "loss": 0.0}])
        stored = {MEASUREMENTS[key]: table for key, table in {"accuracy": adds, **tables}.items()}
        return Results(name, seed, "complete", stored)

    return results


@pytest.fixture
def no_workers(monkeypatch):
    """Studies run in this process, which saves each worker's import of PyTorch."""
    monkeypatch.setattr("carrylens.studies.local._process", lambda: ThreadPoolExecutor(1))
    monkeypatch.setattr("carrylens.studies.local._kill", ThreadPoolExecutor.shutdown)
    monkeypatch.setattr("loky.cpu_count", lambda: 1)
