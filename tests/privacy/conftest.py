import pytest


@pytest.fixture
def light(home, monkeypatch):
    """For tests that are about neither the back end nor the order of hits."""
    for name, value in {
        "MEMPALACE_BACKEND": "sqlite_exact",
        "MEMPALACE_SOURCE_OPENCODE_RERANK": "no",
    }.items():
        monkeypatch.setenv(name, value)
        home.env[name] = value
