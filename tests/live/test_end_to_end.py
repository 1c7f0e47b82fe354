"""The installed plugin in real OpenCode releases. Starting one is slow, so each test tells a longer story."""

import json
import shutil
import subprocess
import sys

import msgspec

from mempalace_source_opencode.live import plugin_file

from ..helpers.model import TITLE, Reply
from ..helpers.processes import end_processes_of, processes_of, until

DECISION = "Which database should hold the invoices of the shop?"
ANSWER = "We store the invoices in PostgreSQL, in a schema named quartzledger."
QUESTION = "Remind me which database holds the invoices of the shop"
RECALL = "<mempalace-recall>"


def repository(live, name="shop"):
    folder = live.project(name)
    if not shutil.which("git"):  # As under Wine. The folder alone makes a project.
        return folder
    author = ("-c", "user.name=Dev", "-c", "user.email=dev@example.com")
    for command in (("init", "-q"), (*author, "commit", "-q", "--allow-empty", "-m", name)):
        subprocess.run(["git", *command], cwd=folder, env=live.home.env, check=True)
    return folder


def warm_server(live, opencode, project):
    """On a crowded machine a cold worker can miss the plugin's time-out, which is not what is tested."""
    assert "problem" not in live.window().recall("ses_warm", project, QUESTION)
    return opencode.serve(project)


def tool_result(opencode):
    return opencode.model.steps[-1].texts("tool")[-1]


def test_what_one_run_says_is_filed_and_reaches_the_next(live, opencode):
    live.set_up()
    shop = repository(live)
    opencode.run(shop, DECISION, ANSWER)
    until(lambda: "quartzledger" in live.transcripts())
    [drawer] = until(lambda: [d for d in live.home.drawers() if "quartzledger" in d["text"]])
    assert drawer["wing"] == "shop"

    opencode.run(shop, QUESTION, "It is in the usual place.")
    sent = opencode.model.steps[-1]
    assert sent.prompt.index(QUESTION) < sent.prompt.index(RECALL) < sent.prompt.index("quartzledger")
    assert f"{drawer['authored_at'][:10]} | " in sent.prompt
    assert f"session {drawer['session_id']}]" in sent.prompt
    assert len(sent.texts("system")) == 1
    assert "quartzledger" in sent.system

    agent = live.agent()
    until(lambda: agent.has("usual place"))
    texts = [drawer["text"] for drawer in live.home.drawers()]
    assert sum("quartzledger" in text for text in texts) == 1
    assert "quoted history" not in "".join(texts) + live.transcripts()
    agent.close()
    until(lambda: not processes_of(live.home, "relay"))


def test_a_long_conversation_keeps_its_earlier_bytes(live, opencode):
    live.set_up()
    (live.home.path / ".mempalace/identity.txt").write_text("I am Zoë, and I like short answers.")
    server = warm_server(live, opencode, repository(live))
    agent = live.agent()
    server.say(server.new_session(), DECISION, ANSWER)
    until(lambda: agent.has("quartzledger"))

    session = server.new_session()
    first = server.say(session, QUESTION, "Answer one.")
    until(lambda: agent.has("Answer one."))
    again = server.say(session, f"{QUESTION}, once more", "Answer two.")
    unrelated = server.say(session, "Write a haiku about autumn rain on a lake", "Answer three.")
    assert RECALL in first.prompt
    assert RECALL not in again.prompt + unrelated.prompt
    assert "Zoë" in first.system
    assert again.messages[: len(first.messages)] == first.messages
    assert unrelated.messages[: len(again.messages)] == again.messages
    assert RECALL not in "".join(title.system for title in opencode.model.titles)

    server.compact(session)
    briefing = first.system[first.system.index(RECALL) :]
    assert server.say(session, "Go on after the summary", "Answer four.").system.endswith(briefing)
    server.stop()
    resumed = opencode.serve(server.project).say(session, "Go on after the restart", "Answer five.")
    assert resumed.system.endswith(briefing)


def test_abort_undo_deletion_and_a_kill_all_reach_the_palace(live, opencode):
    live.home.configure(on_delete="forget")
    live.set_up()
    server = warm_server(live, opencode, repository(live))
    agent = live.agent()
    session = server.new_session()
    server.say(session, "Name the first metal", "It is cobalt.")
    server.say(session, "Name the second metal", "It is nickel.")
    until(lambda: agent.has("nickel") and TITLE in live.transcripts())

    server.undo(session)
    until(lambda: not agent.has("nickel"))
    assert agent.has("cobalt")

    server.say(session, "Name the metal that gets interrupted", Reply("It is osmium", stalls=True))
    server.abort(session)
    until(lambda: agent.has("gets interrupted"))

    last = server.new_session()
    server.say(last, "Name a metal elsewhere", "It is zinc.")
    until(lambda: agent.has("zinc"))
    server.delete(session)
    until(lambda: len(agent.texts()) == 1)

    server.say(last, "Name the metal before the crash", Reply("It is", stalls=True))
    server.process.kill()
    until(lambda: "before the crash" in live.transcripts())


def test_the_agent_gets_tools_commands_and_a_skill(live, opencode):
    own = {"template": "My own status."}
    stock = {"type": "local", "command": ["mempalace-mcp"]}
    opencode.configure(command={"mempalace-status": own}, mcp={"mempalace": stock})
    live.set_up()
    server = warm_server(live, opencode, repository(live))
    session = server.new_session()
    server.say(session, "Hello")
    until(lambda: "connected" in json.dumps(server.call("GET", "/mcp")))

    note = {"wing": "shop", "room": "notes", "content": "Refunds take topazweek days."}
    if opencode.is_2:
        code = f"return await tools.mempalace.mempalace_add_drawer({json.dumps(note)})"
        call = Reply(tool="execute", arguments={"code": code})
    else:
        call = Reply(tool="mempalace_mempalace_add_drawer", arguments=note)
    server.say(session, "Keep a note", call, "Kept.")
    assert "drawer_id" in tool_result(opencode)

    # The stock server would now hold the palace.
    server.say(session, "File the garnet talk", Reply(tool="mempalace_mine_session"), "Filed.")
    assert "up to date" in tool_result(opencode)
    assert live.agent().has("topazweek")

    [skill] = [skill for skill in server.call("GET", "/skill") if skill["name"] == "mempalace"]
    assert "mempalace_kg_supersede" in skill["content"]

    names = {command["name"] for command in server.call("GET", "/command")}
    assert {f"mempalace-{name}" for name in ("help", "init", "mine", "mine-session", "search")} <= names
    assert "Search for: old refunds" in server.command(session, "mempalace-search", "old refunds").prompt
    assert "this project's wing" in server.command(session, "mempalace-mine").prompt
    assert server.command(session, "mempalace-status").prompt.startswith("My own status.")


def test_the_users_own_entries_win_and_opencode_works_without_the_worker(live, opencode):
    opencode.configure(mcp={"mempalace": {"type": "local", "command": [sys.executable, "-c", "'my own'"]}})
    skill = opencode.config_folder / "skills/mempalace/SKILL.md"
    skill.parent.mkdir(parents=True)
    skill.write_text("---\nname: mempalace\ndescription: My own skill\n---\nMine.\n")
    tool = opencode.config_folder / "tools/mempalace_mine_session.js"
    tool.parent.mkdir()
    tool.write_text('export default { description: "My own tool", args: {}, execute: async () => "" }')
    live.set_up()
    shop = repository(live)
    server = warm_server(live, opencode, shop)
    sent = server.say(server.new_session(), "Hello")
    # OpenCode 2 reads no such folder.
    assert opencode.is_2 or "My own tool" in json.dumps(sent.body)
    assert "My own skill" in json.dumps(sent.body)
    assert "Long-term memory across conversations" not in json.dumps(sent.body)
    assert not [relay for relay in processes_of(live.home, "relay") if "mcp" in relay.cmdline()]

    live.worker().suspend()
    assert RECALL not in server.say(server.new_session(), "Hello, with a worker that hangs").system

    end_processes_of(live.home)
    gone = str(live.home.path / "gone/python")
    plugin_file.write(msgspec.structs.replace(live.installation, python=gone))
    if opencode.is_2:
        server = opencode.serve(shop)
        session = server.new_session()
        server.say(session, DECISION, ANSWER)
        server.say(session, QUESTION, "Still here.")
        messages = server.call("GET", f"/session/{session}/message")
        told = "\n".join(message.get("description", "") for message in messages)
    else:
        told = opencode.run(shop, DECISION, ANSWER)
    assert told.count(f"cannot run {gone}") == 1
    assert "mempalace-opencode setup" in told
