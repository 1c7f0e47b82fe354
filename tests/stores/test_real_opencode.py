"""Restores, undos, failures and the upgrade, as the real OpenCode of each generation stores them."""

import shutil
import sqlite3
from contextlib import closing, contextmanager

import pytest
from msgspec.structs import replace

from mempalace_source_opencode.support.locations import Places
from mempalace_source_opencode.transcripts.folder import Folder

from ..helpers.model import Model, Reply
from ..helpers.opencode import BINARIES, OpenCode
from ..helpers.pipeline import having, sync
from ..helpers.processes import end_processes_of, until


@pytest.fixture
def model(home):
    with closing(Model()) as model:
        yield model
        end_processes_of(home)
    assert model.refused == [], "OpenCode tried to reach the network"


def copy_database(source, target):
    target.mkdir(exist_ok=True)
    with (
        closing(sqlite3.connect(source / "opencode.db")) as old,
        closing(sqlite3.connect(target / "opencode.db")) as new,
    ):
        old.backup(new)


@contextmanager
def serving(opencode):
    (project := opencode.home.path / "shop").mkdir(exist_ok=True)
    server = opencode.serve(project)
    try:
        yield server
    finally:
        server.stop()


def prompts(session, set_aside=()):
    transcript = Folder(Places.of()).load(session)
    assert [exchange.blocks[0].text for exchange in transcript.set_aside] == [*set_aside]
    return [exchange.blocks[0].text for exchange in transcript.exchanges]


@pytest.mark.parametrize("version", BINARIES)
def test_a_restore_keeps_the_later_turns_and_an_undo_does_not(home, model, version):
    opencode, backup = OpenCode(version, home, model), home.path / "backup"
    with serving(opencode) as server:
        near, far = server.new_session(), server.new_session()
        for session in (near, far):
            server.say(session, "first")
        copy_database(home.store, backup)
        server.say(near, "lostnear")
        for number in range(3):
            server.say(far, f"lostfar{number}")
        sync()
    copy_database(backup, home.store)
    with serving(opencode) as server:
        # This turn takes more writes than the lost one did, so the sequence ends up higher than before.
        shell = "shell" if opencode.is_2 else "bash"
        failing = {"command": "./no-such-script 2>&1 | tail", "description": "Try"}
        server.say(near, "after", Reply(tool=shell, arguments=failing), "It failed.")
        server.say(far, "after")
        shutil.rmtree(home.state)
        sync(sessions=[near])
        sync()
        assert prompts(near) == ["first", "lostnear", "after"]
        assert prompts(far) == ["first", "lostfar0", "lostfar1", "lostfar2", "after"]
        assert (len(having("lostnear")), len(having("lostfar"))) == (1, 3)
        (error,) = Folder(Places.of()).load(near).exchanges[-1].errors
        assert "no-such-script" in error.split("\n")[1]
        # No sync sees this undo while it is pending.
        server.undo(near)
        server.say(near, "instead")
        sync(sessions=[near])
        assert prompts(near, ["after"] * opencode.is_2) == ["first", "lostnear", "instead"]


def test_the_upgrade_keeps_the_files_that_a_command_changed(home, model):
    first = OpenCode("1.19.5", home, model)
    first.configure(snapshot=True)
    home.run("git", "init", "-q", home.path / "shop")
    home.run(
        "git", "-C", "shop", "-c", "user.name=A", "-c", "user.email=a@b.c", "commit", "--allow-empty", "-m."
    )
    with serving(first) as server:
        session = server.new_session()
        writing = Reply(
            tool="bash", arguments={"command": "echo 1 > made.txt; ./missing", "description": "Make"}
        )
        server.say(session, "first", writing, "Made.")
    sync(export_only=True)
    (before,) = Folder(Places.of()).load(session).exchanges
    assert (before.files, len(before.errors)) == (["made.txt"], 1)
    with serving(OpenCode("2.2.5", home, model)) as server:
        until(lambda: session in str(server.call("GET", "/session")))
        server.say(session, "second")
        sync(export_only=True)
        server.undo(session)
        server.say(session, "third")
    sync(export_only=True)
    assert prompts(session, set_aside=["second"]) == ["first", "third"]
    after = Folder(Places.of()).load(session).exchanges[0]
    assert after.origin.endswith("#2.x")
    assert replace(after, origin=before.origin) == before
