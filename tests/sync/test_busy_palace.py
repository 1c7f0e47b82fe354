"""Sync beside MemPalace's real processes, each of which can hold the palace."""

import json
import socket
import subprocess
import urllib.request
from contextlib import contextmanager

import pytest
from mempalace.palace import MineAlreadyRunning, mine_palace_lock
from mempalace.server_registry import read_live_serverinfo, server_token_path

from mempalace_source_opencode.palace.access import open_to_read
from mempalace_source_opencode.palace.hub import Hub
from mempalace_source_opencode.palace.records import origin_of_note
from mempalace_source_opencode.support import dates
from mempalace_source_opencode.support.locations import Places
from mempalace_source_opencode.sync.state import State

from ..helpers.home import not_on_windows
from ..helpers.pipeline import having
from .test_faults import SYNC, clean_backfill, contents, fill, until, writes


def texts(home):
    return sorted(drawer["text"] for drawer in home.drawers())


def tool_call(name, **arguments):
    call = {"name": f"mempalace_{name}", "arguments": arguments}
    return json.dumps({"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": call})


@contextmanager
def running(home, *command, **options):
    with home.start(*command, stderr=subprocess.DEVNULL, **options) as process:
        try:
            yield process
        finally:
            process.kill()


def agent_writes(server):
    """A stdio server holds the palace from its first write on."""
    print(tool_call("add_drawer", wing="agent", room="notes", content="note"), file=server.stdin, flush=True)
    return "drawer_agent_notes" in server.stdout.readline()


@contextmanager
def stdio_server(home):
    with running(home, "mempalace-mcp", stdin=subprocess.PIPE) as server:
        assert agent_writes(server)
        yield server


@contextmanager
def hub(home, *options):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    with running(home, "mempalace", "serve", "--port", port, *options) as process:
        until(lambda: read_live_serverinfo(str(home.palace)))
        process.url = f"http://127.0.0.1:{port}/mcp"
        yield process


@pytest.fixture
def session(home, store):
    """Filed directly, three days ago. The store's clock is left an hour ago."""
    store.clock = dates.now() - 3 * dates.DAY
    session = store.talk("first?", "first.")
    home.cli("sync")
    store.clock = dates.now() - 3_600_000
    return session


def test_a_stdio_server_is_named_and_nothing_is_lost(home, store, session):
    store.turn(session, "second?", "second.")
    with stdio_server(home) as server:
        assert f"PID {server.pid}" in home.cli("sync", "--wait", 0.2, code=75).stderr
        assert "second." in (home.transcripts / f"{session}.md").read_text("utf-8")
        status = home.json("status")
        assert f"PID {server.pid}" in status["holder"]
        assert status["waiting_since"] and status["way_out"] and not status["overdue"]

        timer = ("sync", "--unattended", "--quiet", "--wait", 0)
        assert home.cli(*timer, code=75).stderr == ""
        (file,) = home.state.rglob("sync_state.json")
        summary = json.loads(file.read_text("utf-8"))
        summary["health"]["waiting_since"] = dates.now() - 2 * dates.DAY
        file.write_text(json.dumps(summary), "utf-8")
        for loud in (
            home.cli(*timer, code=75).stderr,
            home.cli("status").stdout,
            (home.state / "sync.log").read_text("utf-8"),
        ):
            assert "CAPTURE IS BEHIND" in loud

        waiting = home.start(*SYNC, "--wait", 120)
        until(lambda: not list(home.state.rglob("*.again")) or waiting.poll() is not None)
    assert waiting.communicate()[1] == ""
    assert having("second.", home.drawers())
    assert not home.json("status")["overdue"]


def test_forget_is_recorded_while_busy_and_finished_later(home, session):
    with stdio_server(home):
        assert "Recorded" in home.cli("forget", session, "--yes", "--wait", 0, code=75).stdout
        assert not list(home.transcripts.iterdir())
    home.cli("sync")
    assert texts(home) == ["note"]


def test_an_agent_gets_in_during_a_backfill_and_the_sync_goes_on_after_it(home, store):
    fill(store, 60)
    with running(home, "mempalace-mcp", stdin=subprocess.PIPE) as server:
        process = home.start(*SYNC, "--wait", 120)
        until(lambda: writes(home))
        until(lambda: agent_writes(server))
        assert process.poll() is None
    assert process.communicate()[1] == ""
    assert len(home.drawers()) == len(clean_backfill(home)) + 1
    # A write to a stale index would have dropped the other writer's vectors.
    ids = [drawer["id"] for drawer in home.drawers()]
    assert sorted(open_to_read(str(home.palace)).vectors(ids)) == sorted(ids)


def test_a_hub_gets_recent_turns_which_a_direct_sync_makes_exact(home, store, session):
    store.turn(session, "second?", "second.")
    twins = [store.talk("same?", "same.") for _ in range(2)]
    with hub(home) as process:
        report = home.json("sync", "--wait", 0)
        assert (report["route"], report["drawers_written"]) == ("hub", 2)
        search = urllib.request.Request(process.url, tool_call("search", query="second").encode())
        assert b"second." in urllib.request.urlopen(search).read()
        hits = home.json("search", "second")["hits"]
        assert [hit["turn"] for hit in hits if "second." in hit["text"] and hit["cosine"]] == [2]
        assert home.json("sync", "--wait", 0)["drawers_written"] == 0

        store.clock -= 9 * dates.DAY
        store.talk("old?", "old.")
        assert "Stop the hub" in home.cli("sync", "--wait", 0, code=75).stderr
        assert "Stop the hub" in home.json("status")["way_out"]

        store.clock = dates.now()
        store.undo(twins[0], store.messages(twins[0])[0])
        home.cli("sync", "--wait", 0, code=75)
        assert texts(home) == ["> first?\n\nfirst.", "> same?\n\nsame.", "> second?\n\nsecond."]
    assert home.json("sync")["embedded"] == 1
    assert contents(home) == clean_backfill(home)


@not_on_windows("Needs POSIX file modes")
def test_undo_redo_and_forget_through_a_hub_with_a_token(home, store, session):
    other = store.talk("other?", "other.")
    with hub(home, "--token", "made-up"):
        assert "MEMPALACE_MCP_HTTP_TOKEN" in home.cli("sync", "--wait", 0, code=1).stderr
        home.cli("sync", "--wait", 0, env={"MEMPALACE_MCP_HTTP_TOKEN": "made-up"})
        token = server_token_path(str(home.palace))
        token.write_text("made-up")
        token.chmod(0o644)
        store.undo(other, store.messages(other)[0])
        assert "0600" in home.cli("sync", "--wait", 0, code=1).stderr
        token.chmod(0o600)
        home.cli("sync", "--wait", 0)
        assert texts(home) == ["> first?\n\nfirst."]
        store.redo(other)
        home.cli("sync", "--wait", 0)
        note = tool_call(
            "add_drawer", wing="w", room="notes", content="Long. " * 200, **origin_of_note(session)
        )
        assert "chunk_ids" in str(Hub.find(str(home.palace)).post(note))
        home.cli("forget", session, "--yes", "--wait", 0)
        assert texts(home) == ["> other?\n\nother."]
        # By these, a sync that has lost its state would take our removals for the user's.
        assert b'"holders"' not in next(home.path.rglob("write_log.jsonl")).read_bytes()
    home.cli("forget", "--undo", session)
    home.cli("sync")
    assert contents(home) == clean_backfill(home)


def test_a_hub_that_dies_in_mid_run(home, store, session):
    fill(store, 15)
    with hub(home):
        process = home.start(*SYNC, "--wait", 3)
        with State(Places.of(), read_only=True) as state:
            until(state.provisional_ids)
    assert process.communicate()[1] == ""
    assert contents(home) == clean_backfill(home)


@pytest.fixture
def stop_daemon(home):
    yield
    home.run("mempalace", "daemon", "stop", code=None)


def test_a_filtered_sync_stays_filtered_in_the_daemon(home, store, session, stop_daemon):
    store.talk("blog?", "blog.", directory="/work/blog")
    store.turn(session, "second?", "second.")
    home.run("mempalace", "daemon", "start", env={"XDG_DATA_HOME": str(home.path / "elsewhere")})
    with pytest.raises(MineAlreadyRunning), mine_palace_lock(str(home.palace)):
        pass
    report = home.json("sync", "--project", "/work/blog", "--wing", "chosen", "--wait", 0)
    assert (report["route"], report["drawers_written"], report["pending"]) == ("daemon", 1, 0)
    assert {drawer["text"][:6]: drawer["wing"] for drawer in home.drawers()} == {
        "> firs": "shop_api",
        "> blog": "chosen",
    }
    home.cli("forget", session, "--yes", "--wait", 0)
    assert texts(home) == ["> blog?\n\nblog."]


def test_the_write_routing_policy_is_followed(home, store, session, stop_daemon):
    store.turn(session, "second?", "second.")
    home.configure(host={"write_routing": {"default": "require"}})
    assert "daemon" in home.json("sync", "--unattended", code=75)["errors"][0]
    assert len(texts(home)) == 1
    assert home.json("sync")["route"] == "daemon"
    assert len(texts(home)) == 2
