"""The installed plugin in real OpenCode releases. Starting one is slow, so each test tells a longer story."""

import json
import re
import shutil
import subprocess
import sys

import msgspec

from mempalace_source_opencode.live import plugin_file
from mempalace_source_opencode.live.ipc import pending

from ..helpers.model import TITLE, Reply
from ..helpers.processes import end_processes_of, processes_of, until
from ..helpers.store import Store

COMMANDS = plugin_file.HERE / "commands.toml"
DECISION = "Which database should hold the invoices of the shop?"
ANSWER = "We store the invoices in PostgreSQL, in a schema named quartzledger."
QUESTION = "Remind me which database holds the invoices of the shop"
RECALL = "<mempalace-recall>"
STOCK = {"type": "local", "command": ["mempalace-mcp"]}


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
    assert f"session {drawer['session_id']} | turn 1]" in sent.prompt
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
    (live.home.path / ".mempalace/identity.txt").write_text("I am Zoë, and I like short answers.", "utf-8")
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


def test_every_tool_that_we_name_is_offered_and_works(live, opencode):
    rules = {"*": "allow", "mempalace_mempalace_diary_write": "deny"}
    opencode.configure(command={"mempalace-status": {"template": "My own status."}}, permission=rules)
    live.set_up()
    server = warm_server(live, opencode, repository(live))
    earlier, session = server.new_session(), server.new_session()
    server.say(earlier, DECISION, ANSWER)
    until(lambda: "quartzledger" in live.transcripts())

    calls = [
        ("mempalace_mine_session", {}, "up to date"),
        ("mempalace_search", {"query": "invoices database"}, f"session {earlier} | turn 1"),
        ("mempalace_read", {"session": earlier}, "quartzledger"),
        ("mempalace_remember", {"topic": "refund time", "value": "nine days"}, "Recorded"),
        ("mempalace_facts", {}, "nine days"),
        ("mempalace_note", {"text": "Refunds take topazweek days."}, "Kept as"),
        ("mempalace_forget", {"session": earlier}, f"/mempalace-forget {earlier}"),
        ("mempalace_tools", {"name": "status", "arguments": "{}"}, "total_drawers"),
        (
            "mempalace_tools",
            {"name": "diary_write", "arguments": '{"agent_name": "a", "entry": "b"}'},
            "ermission",
        ),
    ]
    sent = server.say(session, "Hello", *(Reply(tool=t, arguments=given) for t, given, _ in calls), "Done.")
    for (tool, _, expected), result in zip(calls, opencode.model.steps[-1].texts("tool"), strict=True):
        assert expected in result, tool

    ours = [tool for tool in sent.body["tools"] if "mempalace" in tool["function"]["name"]]
    assert {tool["function"]["name"] for tool in ours} == {tool for tool, *_ in calls}
    assert len(json.dumps(ours)) <= 6000
    [search] = [
        tool["function"]["parameters"] for tool in ours if tool["function"]["name"].endswith("search")
    ]
    assert "query" in search["properties"] and not search.get("required")
    [skill] = [skill for skill in server.call("GET", "/skill") if skill["name"] == "mempalace"]
    prompts = [server.command(session, f"mempalace-{name}").prompt for name in ("mine", "mine-session")]
    texts = [
        sent.system[sent.system.index(RECALL) :],
        skill["content"],
        *prompts,
        COMMANDS.read_text("utf-8"),
    ]
    for text in texts:
        assert set() < set(re.findall(r"\bmempalace_\w+", text)) <= set(sent.tools), text
    offered = {f"/{command['name']}" for command in server.call("GET", "/command")}
    assert set(re.findall(r"/mempalace-[a-z-]+(?=[` ])", skill["content"])) <= offered
    assert server.command(session, "mempalace-status").prompt.startswith("My own status.")
    assert "nine days" in server.say(server.new_session(), "Hello again").system


def test_the_person_sees_what_was_recalled_and_decides_what_is_kept(live, opencode):
    opencode.configure(mcp={"memory": STOCK})
    live.set_up()
    shop = repository(live)
    server, window = warm_server(live, opencode, shop), live.window()
    earlier, session = server.new_session(), server.new_session()
    server.say(earlier, DECISION, ANSWER)
    until(lambda: TITLE in live.transcripts())  # It comes from another call of the model.
    window.file(earlier)
    steps = len(opencode.model.steps)
    assert "quartzledger" in server.say(session, QUESTION, "It is beforejade.").prompt
    assert len(opencode.model.steps) == steps + 1
    if opencode.is_2:
        assert TITLE in server.notices(session)[0]
        assert "shown the user a notice" not in json.dumps(opencode.model.steps[-1].body)
    else:
        notice = {"type": "text", "text": QUESTION, "ignored": True}
        other = server.new_session()
        stored = server.call("POST", f"/session/{other}/message", {"noReply": True, "parts": [notice]})
        assert len(stored["parts"]) == 1
    until(lambda: [relay for relay in processes_of(live.home, "relay") if relay.cmdline()[-1] == "memory"])
    assert "quartzledger" in server.control(session, "mempalace-recalled")
    assert "quartzledger" in live.home.cli("recalled", session).stdout
    searched = server.command(session, "mempalace-search", "invoices", "A hit says quotedonyx.")
    assert searched.prompt.endswith("Search for: invoices")

    worker = live.worker()
    worker.suspend()
    assert "Off the record" in server.control(session, "mempalace-off")
    worker.resume()
    note = Reply(tool="mempalace_note", arguments={"text": "It is notedopal."})
    server.say(session, "A private matter", note, "It is privateruby.")
    assert "Nothing was written" in tool_result(opencode)
    assert "Back on the record" in server.control(session, "mempalace-on")
    server.say(session, "A public matter", "It is afterpearl.")
    window.file(session)
    live.home.cli("sync", "--unattended")
    kept = live.transcripts() + str(live.home.drawers())
    assert set(re.findall("beforejade|quotedonyx|notedopal|privateruby|afterpearl", kept)) == {
        "beforejade",
        "afterpearl",
    }

    assert f'Forgotten: "{TITLE}"' in server.control(session, "mempalace-forget", earlier)
    until(lambda: not pending.count(live.installation))
    assert "quartzledger" not in live.transcripts() + str(live.home.drawers())
    assert "quartzledger" not in server.say(session, "Go on").system
    assert "Forgotten" in server.control(session, "mempalace-forget")
    until(lambda: not pending.count(live.installation))
    assert live.home.drawers() == []


def test_a_memory_free_run_is_told_nothing_and_leaves_nothing(live, opencode):
    opencode.configure(mcp={"memory": STOCK})
    shop = repository(live)
    store = Store(live.home.path / "earlier")
    store.talk(DECISION, ANSWER, directory=shop)
    store.close()
    live.set_up()
    live.home.cli("sync", store.file.parent)
    # OpenCode 2's service starts with this run's variables, and goes on to serve the next run.
    for standalone in (True, False)[: 1 + opencode.is_2]:
        opencode.run(shop, QUESTION, "It is privateruby.", env={"NO_MEMPALACE": "1"}, standalone=standalone)
        sent = opencode.model.steps[-1]
        assert RECALL not in json.dumps(sent.body)
        assert not [tool for tool in sent.tools if "mempalace" in tool]
        assert not (standalone and processes_of(live.home, "worker"))
    opencode.run(shop, "An ordinary prompt", "It is ordinaryjade.", standalone=False)
    assert "mempalace_search" in opencode.model.steps[-1].tools
    live.home.cli("sync", "--unattended")
    assert "ordinaryjade" in live.transcripts()
    assert "privateruby" not in live.transcripts()


def test_another_config_folder_and_the_full_list_of_tools(live, opencode):
    named = {"OPENCODE_CONFIG_DIR": str(live.home.path / "profile")}
    shutil.copytree(opencode.config_folder, named["OPENCODE_CONFIG_DIR"])
    live.set_up(env=named)
    live.home.configure(all_tools=True)
    shop = repository(live)
    assert "problem" not in live.window().recall("ses_warm", shop, QUESTION)
    server = opencode.serve(shop, env=named)
    session = server.new_session()
    assert server.say(session, "Hello").system.count(RECALL) == 1
    # OpenCode 2 calls a server connected some time before it offers the server's tools.
    prefix = "tools.mempalace." if opencode.is_2 else "mempalace_mempalace_"
    until(lambda: prefix in json.dumps(server.say(session, "Ready?").body))

    note = {"wing": "shop", "room": "notes", "content": "Refunds take topazweek days."}
    if opencode.is_2:
        code = f"return await tools.mempalace.mempalace_add_drawer({json.dumps(note)})"
        call = Reply(tool="execute", arguments={"code": code})
    else:
        call = Reply(tool="mempalace_mempalace_add_drawer", arguments=note)
        assert server.call("GET", "/config")["mcp"]["mempalace"]["timeout"] > 600_000
    server.say(session, "Keep a note", call, "Kept.")
    assert "drawer_id" in tool_result(opencode)
    # The stock server would now hold the palace.
    live.window().file(session)

    server.control(session, "mempalace-off")
    server.say(session, "Keep it again", call, "Not kept.")
    assert "this conversation is off the record" in tool_result(opencode)


def test_the_users_own_entries_win_and_opencode_works_without_the_worker(live, opencode):
    own = {"type": "local", "command": [sys.executable, "-c", "'my own'"]}
    opencode.configure(
        mcp={"mempalace": own, "memory": STOCK | {"environment": {"MEMPALACE_MCP_READ_ONLY": "1"}}}
    )
    live.home.configure(all_tools=True)
    skill = opencode.config_folder / "skills/mempalace/SKILL.md"
    skill.parent.mkdir(parents=True)
    skill.write_text("---\nname: mempalace\ndescription: My own skill\n---\nMine.\n")
    tool = opencode.config_folder / "tools/mempalace_mine_session.js"
    tool.parent.mkdir()
    tool.write_text('export default { description: "My own tool", args: {}, execute: async () => "" }')
    live.set_up()
    shop = repository(live)
    server = warm_server(live, opencode, shop)
    sent = server.say(
        server.new_session(), "Hello", Reply(tool="mempalace_note", arguments={"text": "A"}), "No."
    )
    assert "read-only" in tool_result(opencode)
    assert "mempalace_remember" not in sent.system
    # OpenCode 2 reads no such folder.
    assert opencode.is_2 or "My own tool" in json.dumps(sent.body)
    assert "My own skill" in json.dumps(sent.body)
    assert "Long-term memory across conversations" not in json.dumps(sent.body)
    assert not [relay for relay in processes_of(live.home, "relay") if "mcp" in relay.cmdline()]

    live.worker().suspend()
    session = server.new_session()
    assert RECALL not in server.say(session, "Hello, with a worker that hangs").system
    live.worker().resume()
    until(lambda: RECALL in server.say(session, "Hello again").system)

    end_processes_of(live.home)
    gone = str(live.home.path / "gone/python")
    plugin_file.write(msgspec.structs.replace(live.installation, python=gone), [live.plugin])
    if opencode.is_2:
        server = opencode.serve(shop)
        session = server.new_session()
        server.say(session, DECISION, ANSWER)
        server.say(session, QUESTION, "Still here.")
        messages = server.call("GET", f"/session/{session}/message")
        assert "did NOT take effect" in server.control(session, "mempalace-off")
        told = "\n".join(message.get("description", "") for message in messages)
    else:
        told = opencode.run(shop, DECISION, ANSWER)
    assert told.count(f"cannot run {gone}") == 1
    assert "mempalace-opencode setup" in told
