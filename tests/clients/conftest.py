import pytest


@pytest.fixture(autouse=True)
def no_ambient_locations(monkeypatch):
    for variable in ("GEMINI_CLI_HOME", "COPILOT_HOME", "QWEN_HOME", "XDG_DATA_HOME", "HF_HOME"):
        monkeypatch.delenv(variable, raising=False)
