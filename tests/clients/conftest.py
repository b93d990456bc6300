import pytest


@pytest.fixture(autouse=True)
def no_ambient_clients(monkeypatch):
    monkeypatch.delenv("GEMINI_CLI_HOME", raising=False)
