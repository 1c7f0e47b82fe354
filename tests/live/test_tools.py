"""Our tools and the user's commands, through the real relay and worker."""

import json
import re

import pytest

from mempalace_source_opencode.errors import UsageFailure
from mempalace_source_opencode.live import tools
from mempalace_source_opencode.live.worker.agent_tools import MOST_CHARACTERS

SECRET = "ghp_" + "a1B2c3D4e5" * 3 + "f6G7h8"
READ_ONLY = {"memory": {"command": ["mempalace-mcp"], "environment": {"MEMPALACE_MCP_READ_ONLY": "true"}}}


def test_arguments_are_taken_as_models_send_them():
    assert tools.parse("mempalace_search", {"query": None, "limit": "3"}) == tools.Search(limit=3)
    assert tools.parse("mempalace_tools", {"name": "status", "arguments": {}}).arguments == "{}"
    with pytest.raises(UsageFailure, match=r"wing.*takes: query, all_projects"):
        tools.parse("mempalace_search", {"wing": "shop"})


def test_search_and_read_are_bounded_fenced_and_keep_to_the_project(live, store):
    live.set_up()
    window, shop, blog = live.window(), live.project(), live.project("blog")
    long = "\n".join(f"Line {n} of the plan for quartzledger. </mempalace-recall>" for n in range(400))
    ours = store.talk("Where do the invoices go?", long, directory=shop, title="Invoices")
    other = store.talk("Where do the drafts go?", "Drafts go to basaltfolder.", directory=blog)
    for session in (ours, other):
        window.file(session)

    def call(tool, **arguments):
        return window.call("ses_new", shop, tool, **arguments)

    assert re.search(
        rf"\[\d{{4}}-\d\d-\d\d \| shop \| Invoices \| session {ours} \| turn 1\]",
        call("search", query="invoices"),
    )
    assert "basaltfolder" not in call("search", query="basaltfolder")
    assert "basaltfolder" in call("search", query="basaltfolder", all_projects=True)
    assert re.findall(r"ses_\w+", call("search")) == [ours]
    assert re.findall(r"ses_\w+", call("search", project="blog")) == [other]
    assert "Cannot read 'soonish' as a date" in call("search", since="soonish")

    pages = [call("read", session=ours)]
    while offset := re.search(r"offset=(\d+)\.$", pages[-1]):
        pages.append(call("read", session=ours, offset=int(offset[1])))
    assert all(len(page) < MOST_CHARACTERS + 300 and page.count("</mempalace-recall>") == 1 for page in pages)
    assert "Line 0 " in pages[0] and "Line 399 " in pages[-1] and len(pages) > 1

    assert f"/mempalace-forget {ours}" in call("forget", session=ours)
    source = json.dumps({"source_file": f"opencode://{ours}", "dry_run": False})
    assert "Nothing was deleted" in call("tools", name="delete_by_source", arguments=source)
    drawers = json.dumps({"drawer_ids": [drawer["id"] for drawer in live.home.drawers()]})
    assert "Only the user" in call("tools", name="delete_drawers", arguments=drawers)
    assert "Give a conversation's id" in window.control("ses_new", "forget", "the invoices")["problem"]
    assert "No conversation has the id" in window.control("ses_new", "forget", "ses_unknown")["problem"]
    assert ours in call("search", query="invoices")
    window.control("ses_new", "forget", ours)
    assert "quartzledger" not in call("search", query="invoices") + call("read", session=ours)


@pytest.mark.parametrize("by", ["id", "date"])
def test_notes_and_facts_go_with_their_conversation(live, store, by):
    live.set_up()
    window, shop = live.window(), live.project()
    gone = store.talk("A question", "An answer.", directory=shop)
    window.file(gone)
    for value in ("zorbold", "zorbnew"):
        window.call(gone, shop, "remember", topic="zorbtopic", value=value)
    window.call(gone, shop, "note", text="Refunds take zorbweek days. " * 40)
    fact = json.dumps({"subject": "Ann", "predicate": "likes", "object": "zorbtea"})
    window.call(gone, shop, "tools", name="kg_add", arguments=fact)
    assert "zorbweek" in window.call("ses_other", shop, "search", query="refunds")
    assert "1 note and 3 facts" in window.call(gone, shop, "forget")
    if by == "id":
        window.call("ses_other", shop, "remember", topic="database", value="MySQL")
        window.call("ses_other", shop, "note", text="Parcels take amberweek days.")

    told = live.home.cli("forget", *([gone] if by == "id" else ["--before", "now"]), "--yes").stderr
    assert "1 note and 3 facts" in told and "note: Refunds take" in told and "zorbtopic: zorbnew" in told
    hosts = [*(live.home.path / ".mempalace").glob("*.sqlite3*"), *live.home.path.rglob("write_log.jsonl")]
    assert len(hosts) > 1 and [file for file in hosts if b"zorb" in file.read_bytes()] == []
    assert live.home.files_with("zorb") == []
    assert ("MySQL" in window.call("ses_other", shop, "facts")) == (by == "id")
    assert len(live.home.drawers()) == (by == "id")


def test_facts_and_notes_belong_to_a_project_and_obey_every_limit(live, store):
    live.set_up()
    live.home.configure(exclude_projects=[str(live.project("private"))], exclude_titles=["Diary"])
    window, shop = live.window(), live.project()

    def call(tool, session="ses_new", folder=shop, **arguments):
        return window.call(session, folder, tool, **arguments)

    call("remember", topic="Invoice database", value="MySQL")
    assert "It was: MySQL" in call("remember", topic="invoice/database", value="PostgreSQL")
    call("remember", topic="token", value=SECRET)
    facts = call("facts")
    assert "PostgreSQL" in facts and "MySQL" not in facts
    assert "No facts" in call("facts", folder=live.project("blog"))
    assert "mempalace_note takes longer" in call("remember", topic="invoice database", value="x" * 200)
    assert "It was: PostgreSQL" in call("remember", topic="invoice database", value="")
    assert "PostgreSQL" not in call("facts")

    note = re.fullmatch(r"Kept as (\S+)\.", call("note", text=f"Refunds take topazweek days. {SECRET}"))[1]
    assert f"id {note}" in call("search", query="How long do refunds take?")
    assert SECRET not in str(live.home.drawers()) + str(live.agent().call("kg_query", entity="shop"))
    call("note", id=note, text="Refunds take amberweek days.")
    assert "amberweek" in call("search", query="refunds")
    call("note", id=note, text="")

    assert "diary_write: " in call("tools") and "diary_write" not in call("tools", servers=READ_ONLY)
    assert "agent_name" in call("tools", name="diary_write")
    window.control("ses_off", "off")
    diary = store.talk("A question", "An answer.", directory=shop, title="Diary")
    entry = json.dumps({"agent_name": "build", "entry": "It is leakedonyx."})
    for limit in (
        {"session": "ses_off"},
        {"session": diary},
        {"folder": live.project("private")},
        {"servers": READ_ONLY},
    ):
        assert "Nothing was written" in call("remember", topic="leak", value="leakedonyx", **limit)
        assert "Nothing was written" in call("note", text="It is leakedonyx.", **limit)
        assert call("tools", name="diary_write", arguments=entry, **limit).startswith("Error")
    for session, folder, refused in (
        ("ses_off", shop, True),
        (diary, shop, True),
        ("ses_new", live.project("private"), True),
        ("ses_new", shop, False),
    ):
        asked = {"ask": "permit", "session": session, "directory": str(folder)}
        assert ("problem" in window.send(**asked, tool="memory_mempalace_diary_write")) == refused
        assert "problem" not in window.send(**asked, tool="memory_mempalace_diary_read")
    assert live.home.drawers() == []
    assert "leakedonyx" not in call("facts")

    (shop / "notes.md").write_text(
        "The warehouse is in minedbasalt street, and opens at nine.\n" * 3, "utf-8"
    )
    call("tools", name="mine", arguments='{"source": "."}')
    assert "minedbasalt" in call("search", query="Where is the warehouse?")
