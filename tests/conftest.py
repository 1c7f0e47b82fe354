import os

import pytest
from hypothesis import HealthCheck, settings

from .home import Home

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
settings.register_profile("fuzz", settings.get_profile("seeded"), derandomize=False, max_examples=30_000)
settings.load_profile("seeded")


@pytest.fixture
def home(tmp_path, monkeypatch):
    """A scratch home, for this process and its children."""
    home = Home(tmp_path / "home")
    for name in set(os.environ) - set(home.env):
        monkeypatch.delenv(name)
    for name, value in home.env.items():
        monkeypatch.setenv(name, value)
    return home
