import pytest

from orthoray.readouts import registry


@pytest.fixture(autouse=True)
def no_plugins_left_behind(monkeypatch):
    monkeypatch.setattr(registry, "_plugins", {})
