"""What a later process is told, and what it is not."""

import os
import sys

import pytest

from mempalace_source_opencode import __version__
from mempalace_source_opencode.support.environment import carried_environment, own_command, whole_environment


@pytest.fixture
def home(home, monkeypatch):
    """Without the variable that moves our folders on Windows, which these tests do not use."""
    monkeypatch.delenv("WIN_PD_OVERRIDE_LOCAL_APPDATA", raising=False)
    return home


def test_own_command_is_not_shadowed_by_the_working_folder(home):
    (home.path / "mempalace_source_opencode.py").write_text("print('an impostor')")
    assert own_command()[0] == sys.executable
    assert __version__ in home.run(*own_command(), "--version").stdout


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("XDG_DATA_HOME", os.path.abspath("/somewhere/data")),
        ("OPENCODE_DB", "relative-to-the-data-folder.db"),
        ("MEMPALACE_BACKEND", "sqlite_exact"),
        ("MEMPALACE_EMBEDDING_API_URL", "http://127.0.0.1:8080/v1"),
        ("MEMPALACE_PGVECTOR_DSN", "postgresql://me@db.example/palace"),
        ("MEMPALACE_SOURCE_OPENCODE_EXCLUDE_PROJECTS", '["~/clients/*"]'),
        ("MEMPALACE_SOURCE_OPENCODE_REDACT", "true"),
    ],
)
def test_a_setting_is_carried(home, monkeypatch, name, value):
    monkeypatch.setenv(name, value)
    assert carried_environment() == {name: value}


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("MEMPALACE_EMBEDDING_API_KEY", "hunter2"),
        ("MEMPALACE_MCP_HTTP_TOKEN", "hunter2"),
        ("MEMPALACE_PGVECTOR_DSN", "postgresql://me:hunter2@db.example/palace"),
        ("MEMPALACE_PGVECTOR_DSN", "postgresql://me@db.example/palace?password=hunter2"),
        ("MEMPALACE_PGVECTOR_DSN", "host=db.example password = hunter2"),
        ("MEMPALACE_QDRANT_URL", "https://hunter2@qdrant.example"),
        ("MEMPALACE_EMBEDDING_API_URL", "https://embed.example/v1?key=hunter2"),
        ("MEMPALACE_SOURCE_OPENCODE_REDACT_PATTERNS", "hunter2"),
        ("MEMPALACE_SOURCE_OPENCODE_REDACT_ALLOW", "hunter2"),
        ("PGPASSWORD", "hunter2"),
    ],
)
def test_a_credential_is_only_for_a_private_file(home, monkeypatch, name, value):
    monkeypatch.setenv(name, value)
    assert carried_environment() == {}
    assert whole_environment()[name] == value


@pytest.mark.parametrize("name", ["OPENAI_API_KEY", "OPENCODE_SERVER_PASSWORD", "MEMPALACE_MINE_PID_FILE"])
def test_what_a_sync_does_not_need_is_not_saved_at_all(home, monkeypatch, name):
    monkeypatch.setenv(name, "anything")
    assert name not in whole_environment()


def test_relative_paths_keep_their_meaning(home, monkeypatch):
    monkeypatch.chdir(home.path)
    monkeypatch.setenv("MEMPALACE_CONFIG_DIR", "config")
    monkeypatch.setenv("MEMPALACE_PALACE", "~/palace")
    monkeypatch.setenv("XDG_CONFIG_HOME", "ignored/by/mempalace")
    assert carried_environment() == {
        "MEMPALACE_CONFIG_DIR": str(home.path / "config"),
        "MEMPALACE_PALACE": str(home.path / "palace"),
    }
