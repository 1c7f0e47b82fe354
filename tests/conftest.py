import compileall
import os
import tempfile
from contextlib import closing
from importlib import import_module
from unittest import mock

import pytest
from hypothesis import HealthCheck, settings

from .helpers.home import ROOT, Home
from .helpers.store import Store

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
settings.register_profile("fuzz", settings.get_profile("seeded"), derandomize=False, max_examples=10_000)
settings.load_profile("seeded")


def pytest_configure(config):
    # Where Python may not write bytecode, each process that a test starts would compile the package again.
    compileall.compile_dir(ROOT / "mempalace_source_opencode", quiet=1)
    # Chroma fixes the model's folder when it is imported, and that must not be in the developer's home.
    scratch = tempfile.TemporaryDirectory(ignore_cleanup_errors=True)  # Windows keeps a mapped model.
    config.add_cleanup(scratch.cleanup)
    home = Home(scratch.name)
    with mock.patch.dict(os.environ, home.env, clear=True):
        home.check_isolation()
        from mempalace_source_opencode.models import minilm, reranker

        minilm.prepare(exact=False)
        reranker.prepare(retry=True)
        home.keep_models()
        import_module("chromadb.utils.embedding_functions")


@pytest.fixture
def home(tmp_path, monkeypatch):
    """A scratch home, for this process and its children."""
    home = Home(tmp_path / "home", is_current=True)
    for name in set(os.environ) - set(home.env):
        monkeypatch.delenv(name)
    for name, value in home.env.items():
        monkeypatch.setenv(name, value)
    home.check_isolation()
    return home


@pytest.fixture
def store(home):
    """An empty OpenCode database in the home's default place."""
    with closing(Store(home.store)) as store:
        yield store
