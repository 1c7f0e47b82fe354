"""The worker's lifetime, its door, and how it shares the palace."""

import json
import shutil
import socket
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest
from mempalace.server_registry import read_live_serverinfo

from mempalace_source_opencode.live.ipc import pending, wire
from mempalace_source_opencode.live.ipc.messages import Capture, Window

from ..helpers.home import ROOT, WINDOWS
from ..helpers.processes import processes_of, until
from ..helpers.store import Store

HOLD_PALACE = """
import sys
from mempalace.palace import mine_palace_lock
with mine_palace_lock(sys.argv[1]):
    print("held", flush=True)
    sys.stdin.read()
"""
WITHOUT_SOCKETS = """
import socket, sys
from unittest.mock import Mock
from mempalace_source_opencode.live.worker import __main__ as worker
socket.create_server = Mock(side_effect=PermissionError)
worker.main(sys.argv[1])
"""
NOTE = {"wing": "shop", "room": "notes", "content": "Refunds take topazweek days."}


@pytest.fixture
def store(live):
    live.set_up()
    store = Store(live.home.store)
    yield store
    store.close()


def hold_palace(home):
    holder = home.start(sys.executable, "-c", HOLD_PALACE, home.palace, stdin=subprocess.PIPE)
    assert holder.stdout.readline() == "held\n"
    return holder


def has_ended(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def count(live, word):
    return sum(word in drawer["text"] for drawer in live.home.drawers())


def test_three_windows_share_one_worker_and_lock_nobody_out(live, store):
    windows, agent = [live.window() for _ in range(3)], live.agent()
    sessions = [store.talk(f"Question {n}", f"Answer marker{n}x.") for n in range(3)]
    with ThreadPoolExecutor() as pool:
        list(pool.map(lambda window, session: window.file(session), windows, sessions))
    assert agent.call("add_drawer", **NOTE)["success"]
    worker = live.worker()
    assert read_live_serverinfo(str(live.home.palace)) is None

    store.turn(sessions[0], "For the timer", "Answer marker3x.")
    assert live.home.json("sync", "--unattended", "--wait", "0")["drawers_written"] == 1
    store.turn(sessions[1], "For the host", "Answer marker4x.")
    live.home.run("mempalace", "mine", "--source", "opencode", live.home.store)
    store.turn(sessions[1], "For the worker", "Answer marker5x.")
    for window in windows:
        window.file(sessions[1])

    texts = [drawer["text"] for drawer in live.home.drawers()]
    assert [sum(f"marker{n}x" in text for text in texts) for n in range(6)] == [1] * 6
    assert "marker4x" in agent.call("search", query="For the host")["results"][0]["text"]
    assert live.worker() == worker


def test_while_the_palace_is_held_turns_are_exported_and_recall_works(live, store):
    window, agent, shop = live.window(), live.agent(), live.project()
    window.file(store.talk("Where do the invoices go?", "Invoices go to quartzledger.", directory=shop))
    holder = hold_palace(live.home)
    session = store.talk("A later question", "It is waitingjade.", directory=shop)
    assert "as soon as the palace is free" in window.capture(session, wait=True)["text"]
    assert "waitingjade" in live.transcripts()
    assert "quartzledger" in window.recall(session, shop, "Where do the invoices go?")["text"]
    assert not agent.has("waitingjade")

    with ThreadPoolExecutor() as pool:
        written = pool.submit(agent.call, "add_drawer", **NOTE)
        holder.communicate()
    assert written.result()["success"]
    until(lambda: agent.has("waitingjade"))


def test_a_killed_worker_is_replaced_and_files_what_was_pending(live, store):
    window, holder = live.window(), hold_palace(live.home)
    window.capture(store.talk("Before the kill", "It is pendingonyx."))
    killed = live.worker()
    killed.kill()
    holder.communicate()
    until(lambda: not pending.count(live.installation))
    assert count(live, "pendingonyx") == 1
    assert live.worker() != killed


def test_a_turn_is_filed_though_opencode_exits_before_the_worker_is_up(live, store):
    window = live.window()
    request = {"id": 1, "ask": "capture", "session": store.talk("A quick run", "It is lastberyl.")}
    window.process.stdout.close()
    window.process.stdin.write(json.dumps(request) + "\n")
    window.process.stdin.close()
    assert window.process.wait(60) == 0
    until(lambda: not pending.count(live.installation))
    assert count(live, "lastberyl") == 1


def test_a_worker_that_may_not_listen_files_what_is_pending_and_exits(live, store):
    session = store.talk("In a sandbox", "It is oneshotflint.")
    pending.add(live.installation, Capture(session, window=Window((str(live.home.store),))))
    done = subprocess.run([sys.executable, "-c", WITHOUT_SOCKETS, live.installation.record], timeout=120)
    assert done.returncode == 0
    assert count(live, "oneshotflint") == 1


def test_each_window_is_read_from_its_own_store_with_its_own_settings(live, store):
    other = Store(live.home.path / "elsewhere/opencode")
    elsewhere = {"XDG_DATA_HOME": str(live.home.path / "elsewhere")}
    strict = live.window(env={**elsewhere, "MEMPALACE_SOURCE_OPENCODE_EXCLUDE_TITLES": "Private"})
    strict.file(other.talk("In the other store", "It is farruby."))
    strict.file(other.talk("Not for the palace", "It is hiddenopal.", title="Private"))
    live.window().file(store.talk("In the usual store", "It is nearpearl.", title="Private"))
    texts = " ".join(live.agent().texts())
    assert [word in texts for word in ("farruby", "hiddenopal", "nearpearl")] == [True, False, True]


def test_the_worker_stays_for_a_window_and_leaves_after_the_last(live, store):
    worker = live.home.start(*live.installation.command("worker", "5"), stderr=None)
    worker.stdout.readline()
    window = live.window()
    window.send(ask="status")
    with pytest.raises(subprocess.TimeoutExpired):
        worker.wait(6)
    window.close()
    assert worker.wait(60) == 0
    assert not wire.address_file(live.installation).exists()


def test_an_upgrade_replaces_the_worker_and_the_plugin(live):
    package = live.home.path / "site/mempalace_source_opencode"
    shutil.copytree(ROOT / package.name, package)
    live.home.env["PYTHONPATH"] = str(package.parent)
    live.set_up()
    window = live.window()
    window.send(ask="status")
    old = live.worker()
    for name, line in (("__init__.py", "# newer\n"), ("live/plugin.js", "// newer\n")):
        (package / name).write_text((package / name).read_text("utf-8") + line)
    assert "briefing" in window.recall("ses_after", live.project())
    assert live.worker() != old
    until(lambda: live.plugin.read_text("utf-8").endswith("// newer\n"))


def test_uninstall_ends_the_worker_for_good(live, store, no_schedulers):
    window = live.window()
    window.send(ask="status")
    worker = live.worker()
    live.home.cli("uninstall")
    until(lambda: has_ended(worker))
    assert "mempalace-opencode setup" in window.recall("ses_after", live.project())["problem"]
    assert processes_of(live.home, "worker") == []


def test_the_door_is_on_loopback_and_wants_the_token(live, store):
    live.window().send(ask="status")
    listening = [c.laddr for c in live.worker().net_connections() if c.status == psutil.CONN_LISTEN]
    address = wire.read_address(live.installation)
    assert listening == [("127.0.0.1", address.port)]
    assert WINDOWS or wire.address_file(live.installation).stat().st_mode & 0o077 == 0
    with socket.create_connection(listening[0]) as caller:
        caller.sendall(wire.encode_line("0" * len(address.token)))
        assert caller.recv(100) == b""


def test_a_program_that_took_a_dead_workers_port_is_sent_no_prompt(live, store):
    heard = []

    def listen(stranger):
        while True:
            connection, _ = stranger.accept()
            connection.sendall(b'"hello"\n')
            heard.append(connection.makefile().read())

    stranger = socket.create_server(("127.0.0.1", 0))
    threading.Thread(target=listen, args=(stranger,), daemon=True).start()
    stale = wire.Address(stranger.getsockname()[1], pid=1)
    live.installation.folder.mkdir(parents=True)
    wire.address_file(live.installation).write_bytes(wire.encode_line(stale))
    assert "briefing" in live.window().recall("ses_new", live.project(), "A private prompt")
    assert set(heard) == {f'"{stale.token}"\n'}


def test_nothing_live_creates_a_palace(live, store):
    shutil.rmtree(live.home.palace)
    live.home.configure(serve_as_hub=True)
    window, agent = live.window(), live.agent()
    assert agent.send(jsonrpc="2.0", method="tools/list")["result"]["tools"]
    assert "no palace" in agent.request("add_drawer", **NOTE)["error"]["message"]
    assert "no palace" in window.capture(store.talk("A question", "An answer."), wait=True)["problem"]
    assert "no palace" in window.recall("ses_new", live.project(), "What did we decide then?")["problem"]
    assert not live.home.palace.exists()


def test_a_broken_palace_is_one_line_and_the_turn_is_kept(live, store):
    (live.home.palace / "chroma.sqlite3").write_bytes(b"not a database" * 100)
    window = live.window()
    problem = window.recall("ses_new", live.project(), "What did we decide then?")["problem"]
    assert "\n" not in problem
    assert "mempalace-opencode doctor" in problem
    assert "problem" in window.capture(store.talk("A question", "It is keptagate."), wait=True)
    assert "keptagate" in live.transcripts()
    assert pending.count(live.installation) == 1


def test_the_tools_cover_drawers_graph_diary_artifacts_and_mining(live, store):
    shop = live.project()
    (shop / "notes.md").write_text(
        "The warehouse is in minedbasalt street, and opens at nine each day.\n" * 3
    )
    agent = live.agent(folder=shop)
    drawer = agent.call("add_drawer", **NOTE)["drawer_id"]
    agent.call("update_drawer", drawer_id=drawer, content="Refunds take amberweek days.")
    assert agent.texts() == ["Refunds take amberweek days."]
    agent.call("delete_drawer", drawer_id=drawer)
    assert agent.texts() == []

    agent.call("kg_add", subject="shop", predicate="uses", object="PostgreSQL")
    assert "PostgreSQL" in str(agent.call("kg_query", entity="shop"))
    assert (live.home.path / ".mempalace/knowledge_graph.sqlite3").exists()
    agent.call("diary_write", agent_name="build", entry="Moved the invoices.")
    assert "Moved the invoices." in str(agent.call("diary_read", agent_name="build"))
    artifact = agent.call("artifact_put", kind="note", content="exact text", created_by="build")["artifact"]
    assert "exact text" in str(agent.call("artifact_get", artifact_id=artifact["id"]))

    agent.call("mine", source=".")
    assert agent.has("minedbasalt")
    hold_palace(live.home).communicate()


def test_the_graph_of_a_replaced_server_stays_in_use(live):
    config = live.home.path / ".config/opencode/opencode.json"
    config.parent.mkdir(parents=True)
    command = ["mempalace-mcp", "--palace", str(live.home.palace)]
    config.write_text(json.dumps({"mcp": {"memory": {"type": "local", "command": command}}}))
    fact = {
        "name": "mempalace_kg_add",
        "arguments": {"subject": "shop", "predicate": "uses", "object": "Redis"},
    }
    live.home.run(*command, input=json.dumps({"id": 1, "method": "tools/call", "params": fact}) + "\n")
    live.set_up()
    assert "Redis" in str(live.agent().call("kg_query", entity="shop"))


def test_as_a_hub_it_serves_other_agents_and_still_frees_the_palace(live, store):
    live.home.configure(serve_as_hub=True)
    live.window().send(ask="status")
    assert until(lambda: read_live_serverinfo(str(live.home.palace)))["pid"] == live.worker().pid
    other = live.home.start("mempalace-mcp", stdin=subprocess.PIPE)
    call = {"id": 1, "method": "tools/call", "params": {"name": "mempalace_add_drawer", "arguments": NOTE}}
    print(json.dumps(call), file=other.stdin, flush=True)
    assert "drawer_id" in other.stdout.readline()
    store.talk("For the timer", "An answer.")
    assert live.home.json("sync", "--wait", "0")["route"] == "direct"

    live.worker().terminate()
    other.communicate()
    assert count(live, "topazweek") == 1


def test_the_users_own_hub_gets_the_turns_and_the_tool_calls(live, store):
    live.home.start("mempalace-mcp", "--transport", "http", "--port", "0", stderr=subprocess.DEVNULL)
    until(lambda: read_live_serverinfo(str(live.home.palace)))
    window, agent, shop = live.window(), live.agent(), live.project()
    assert agent.call("add_drawer", **NOTE)["success"]
    store.clock = int(psutil.Process().create_time() * 1000)
    session = store.talk("Where do the invoices go?", "Invoices go to quartzledger.", directory=shop)
    window.file(session)
    assert f"session {session}" in window.recall("ses_new", shop, "Where do the invoices go?")["text"]
    assert "text" not in window.recall(session, shop, "Where do the invoices go?")
