"""After the state is lost, a drawer that the user deleted is told from one that is not filed yet."""

import json
import shutil
import subprocess
import sys

import pytest

from ..helpers.pipeline import collection, having, let_go, paragraphs, sync, texts


@pytest.fixture
def session(home, store, monkeypatch, quick_vectors):
    monkeypatch.setitem(home.env, "MEMPALACE_BACKEND", "sqlite_exact")
    monkeypatch.setenv("MEMPALACE_BACKEND", "sqlite_exact")
    session = store.talk("first?", "One.")
    store.turn(session, "second?", "Two.")
    store.turn(session, "third?", "Three.")
    sync()
    return session


def test_a_gap_is_a_deletion_until_it_is_restored(home, store, session):
    collection().delete(ids=[having("second?")[0]["id"]])
    store.turn(session, "fourth?", "Four.")
    shutil.rmtree(home.state)
    assert "1 drawer as deleted by you" in str(sync().notes)
    assert not having("second?") and having("fourth?")
    home.cli("verify", "--restore-deleted", "--yes")
    assert having("second?")


@pytest.mark.parametrize("change", ["edit", "longer edit", "edit before a fork"])
def test_new_text_in_the_middle_is_no_gap(home, store, session, change):
    if change == "edit before a fork":
        session = store.fork(session)
        store.turn(session, "fourth?", "Four.")
        sync()
    collection().delete(ids=[having("first?")[0]["id"]])  # So that the conversation is looked into.
    store.edit(session, store.messages(session)[3], paragraphs("edited", 1 + 2 * (change == "longer edit")))
    shutil.rmtree(home.state)
    sync()
    assert having("edited000")


def test_mempalaces_log_shows_a_deleted_last_drawer_and_a_deleted_conversation(home, store, session):
    other = store.talk("other?", "Other.")
    sync()
    calls = [
        ("mempalace_delete_drawer", {"drawer_id": having("third?")[0]["id"]}),
        ("mempalace_delete_by_source", {"source_file": f"opencode://{other}", "dry_run": False}),
    ]
    requests = (
        {"jsonrpc": "2.0", "id": name, "method": "tools/call", "params": {"name": name, "arguments": given}}
        for name, given in calls
    )
    let_go(home.palace)
    lines = "".join(f"{json.dumps(request)}\n" for request in requests).encode()
    server = [sys.executable, "-m", "mempalace.mcp_server"]
    subprocess.run(server, input=lines, env=home.env, capture_output=True, check=True)
    assert len(texts()) == 2
    store.clock = 4_000_000_000_000
    store.turn(other, "later?", "Later.")
    shutil.rmtree(home.state)
    sync()
    assert [text.split()[1] for text in texts()] == ["first?", "later?", "second?"]


def test_deleting_all_that_a_conversation_and_its_fork_share_is_no_new_palace(store, session):
    store.fork(session)
    sync()
    collection().delete(ids=[drawer["id"] for drawer in having("?")])
    store.turn(session, "fourth?", "Four.")
    sync()
    assert texts() == ["> fourth?\n\nFour."]
