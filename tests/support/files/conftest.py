import pytest

from carrylens.evidence.measurement import Measurement

MEASURE = Measurement.measure


@pytest.fixture
def bare_studies(monkeypatch, no_workers, few_questions, accuracy_alone, no_page):
    """Studies measure accuracy alone, and draw no page."""
    monkeypatch.setattr(Measurement, "measure", MEASURE)  # `no_workers` remembers its results


@pytest.fixture
def tiny(tiny_settings):
    """As arguments of a command."""
    return [f"--set={name}={value}" for name, value in tiny_settings.items()]


@pytest.fixture
def contents():
    def read(folder):
        files = [path for path in folder.rglob("*") if path.is_file()]
        return {path.relative_to(folder).as_posix(): path.read_bytes() for path in files}

    return read
