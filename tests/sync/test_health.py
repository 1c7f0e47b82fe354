"""Failures are shown, once they happen and no longer than they last."""

import pytest

from mempalace_source_opencode.sync import run

from ..helpers.pipeline import having, sync, texts


def test_an_unexpected_exception_reaches_the_log_and_status_until_a_run_succeeds(home, store, monkeypatch):
    session = store.talk("one", "two")
    sync()
    store.turn(session, "three", "four")
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr(run, "apply", lambda *_, **__: 1 / 0)
        sync(unattended=True)
    for shown in (home.cli("status").stdout, (home.state / "sync.log").read_text("utf-8")):
        assert "Unexpected ZeroDivisionError" in shown
    sync(sessions=[session])
    assert home.json("status")["last_error"]
    sync()
    assert home.json("status")["last_error"] is None


def test_a_wrong_setting_reaches_the_log_of_an_unattended_run(home, store):
    home.configure(exclude_project=["x"])
    home.cli("sync", "--unattended", code=2)
    assert "exclude_projects" in (home.state / "sync.log").read_text("utf-8")


@pytest.mark.parametrize("name", ["x" * 5000, "loop", "a:b|c?*"], ids=["long", "loop", "illegal"])
def test_a_project_folder_that_cannot_be_looked_at_stops_nothing(home, store, name):
    if name == "loop":
        try:
            (home.path / name).symlink_to(home.path / name)
        except OSError:
            pytest.skip("No symbolic links here.")
    store.talk("one", "two", directory=home.path / name / "api")
    for _ in range(3):
        sync()
    assert texts() == ["> one\n\ntwo"]


@pytest.mark.parametrize("damage", [b"A note of mine.\n", "Caf\u00e9".encode("cp1252")])
def test_a_transcript_that_does_not_parse_is_kept_with_its_drawers(home, store, damage):
    session = store.talk("only copy?", "only copy.")
    sync()
    store.db.execute("DELETE FROM part")
    store.turn(session, "later?", "later.")
    file = home.transcripts / f"{session}.md"
    file.write_bytes(damaged := file.read_bytes() + damage)
    for command, code in (
        (["sync"], 3),
        (["sync", "--session", session], 3),
        (["verify", "--repair", "-y"], 1),
    ):
        told = home.cli(*command, code=code).stderr
        assert str(file) in told and "move it out" in told
        assert (file.read_bytes(), len(having("only copy"))) == (damaged, 1)
    assert str(file) in home.cli("status").stdout

    file.rename(home.path / file.name)
    sync()
    assert len(texts()) == 2
    file.write_bytes(damaged)
    home.cli("forget", session, "--yes")
    assert home.files_with("only copy") == []
