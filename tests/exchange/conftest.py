import pytest


@pytest.fixture
def no_doubts(monkeypatch):
    """Skip the search for a better layout or settings, which is long if nothing fits."""
    monkeypatch.setattr("carrylens.exchange.stored.storing.layout_doubt", lambda *_: None)
    monkeypatch.setattr("carrylens.exchange.stored.storing.settings_doubt", lambda *_: None)
    monkeypatch.setattr("carrylens.api.exchanging.layout_doubt", lambda *_: None)
