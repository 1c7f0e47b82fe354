"""The state folder is never the data folder, although 0.1.0 made them one on macOS and Windows."""

import os

import pytest

from mempalace_source_opencode.live.ipc.installation import Installation
from mempalace_source_opencode.support.environment import xdg_config_home
from mempalace_source_opencode.support.locations import Places

from ..helpers.processes import end_processes_of
from ..helpers.released import released


@pytest.fixture
def one_folder(home, monkeypatch):
    """On Linux too, the system names one folder for both."""
    home.env["XDG_STATE_HOME"] = str(home.data.parent)
    monkeypatch.setenv("XDG_STATE_HOME", str(home.data.parent))
    home.state = home.data.with_name("mempalace-opencode-state")


def names_in(folder):
    return {path.name for path in folder.iterdir()}


def test_the_scratch_home_knows_this_systems_folders(home):
    assert Places.of() == Places(str(home.palace), str(home.data), str(home.state))


@pytest.mark.parametrize("name", ["MEMPALACE_PALACE_PATH", "MEMPALACE_CONFIG_DIR", "XDG_DATA_HOME"])
def test_a_place_outside_the_scratch_home_is_noticed(home, tmp_path, monkeypatch, name):
    monkeypatch.setenv(name, str(tmp_path / "outside"))
    with pytest.raises(AssertionError, match="outside the scratch home"):
        home.check_isolation()


def test_the_state_of_the_first_release_leaves_the_data_folder(home, one_folder):
    home.unpack("v1.2.27")
    released(home, "setup", "--yes", "--no-schedule")
    end_processes_of(home)
    state = {file.relative_to(home.data): file.read_bytes() for file in home.data.glob("palaces/*/*.json")}
    assert state and (home.data / "sync.log").exists()

    # The plugin goes by its record, whatever the environment says.
    assert Installation.load(home.data / "plugin.json").places == Places.of()
    assert Places.of().state == str(home.state)
    assert {name: (home.state / name).read_bytes() for name in state} == state
    assert names_in(home.data).isdisjoint({"palaces", "sync.log"})
    assert names_in(home.transcripts) and "transcripts" not in names_in(home.state)


def test_what_a_running_first_release_leaves_behind_does_not_replace_newer_state(home, one_folder):
    for folder in (home.data, home.state):
        (folder / "palaces").mkdir(parents=True)
        (folder / "palaces" / folder.name).touch()
        (folder / "sync.log").write_text(folder.name)
    assert Places.of().log.read_text() == home.state.name
    assert (names_in(home.data), names_in(home.state / "palaces")) == (set(), {home.state.name})


@pytest.mark.skipif(os.name == "nt", reason="A symbolic link needs a privilege")
def test_a_state_folder_that_links_to_the_data_folder_is_not_used(tmp_path):
    (tmp_path / "link").symlink_to(tmp_path / "data")
    assert Places("palace", str(tmp_path / "data"), str(tmp_path / "link")).state == f"{tmp_path}/data-state"


def test_a_relative_config_folder_is_ignored(home, monkeypatch):
    monkeypatch.setenv("XDG_CONFIG_HOME", "here")
    assert xdg_config_home() == home.path / ".config"
    monkeypatch.setenv("XDG_CONFIG_HOME", str(home.path / "here"))
    assert xdg_config_home() == home.path / "here"
