"""A file in `~/.mempalace` switches MemPalace to another palace."""

import json

import pytest

from mempalace_source_opencode.live.install.checks import examine
from mempalace_source_opencode.support.locations import Places

from ..helpers.pipeline import sync


@pytest.fixture
def stray(home, store):
    store.talk("first?", "One.")
    sync()
    file = home.path / ".mempalace/config.json"
    file.parent.mkdir(exist_ok=True)
    file.write_text("{}")
    return file


def test_commands_stop_and_name_the_hidden_palace(home, stray):
    for command in (["sync"], ["status"], ["search", "first"]):
        assert f"not using your palace in {home.palace}" in home.cli(*command, code=2).stderr
    finding = next(examine(Places.of()))
    assert finding.verdict == "problem" and str(home.palace) in finding.detail
    assert not stray.with_name("palace").exists()
    assert not home.cli("status", "--palace", home.palace).stderr
    stray.write_text(json.dumps({"palace_path": str(stray.with_name("palace"))}))
    assert not home.cli("status").stderr


def test_a_second_palace_that_is_filled_already_stays_usable(home, stray):
    sync()
    assert "`config.json` and `palace`" in home.cli("status").stderr
