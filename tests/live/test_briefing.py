"""What a conversation is told at its start."""

import re
from contextlib import closing
from datetime import date

from mempalace.knowledge_graph import KnowledgeGraph

from mempalace_source_opencode.live.recall import history
from mempalace_source_opencode.privacy.forget import Target, pause, record, resume
from mempalace_source_opencode.privacy.preview import preview

from ..helpers.pipeline import collection, having, paragraphs, sync
from ..helpers.recall import Memory, add_drawer
from ..helpers.store import tool
from ..palace.conftest import back_end, postgres  # noqa: F401


def forget(memory, session):
    record(memory.places, preview(memory.places, Target(sessions=[session]), []))


def test_it_says_where_work_left_off(home, store):
    older = store.talk("Pick a font.", "We use mossagate.", title="Fonts")
    store.fork(older)
    latest = store.talk("Move the invoices to PostgreSQL.", "Moved.", title="Invoices")
    edit = tool("edit", filePath="/work/shop-api/db/schema.sql")
    store.turn(latest, "Now the refunds.", edit, f"{paragraphs('step', 4)}\n\nRefunds still lack an index.")
    store.talk("Elsewhere.", "In otherwing.", directory="/work/blog")
    sync()
    (home.path / ".mempalace").mkdir(exist_ok=True)
    (home.path / ".mempalace/identity.txt").write_text("I am Zoë.", "utf-8")

    text = Memory().briefing()
    assert "I am Zoë." in text
    assert re.search(
        rf"\[2026-03-\d\d \d\d:\d\d \| Invoices \| 2 turns \| session {latest}\]\n"
        r"> Asked: Move the invoices to PostgreSQL.\n> Last asked: Now the refunds.\n"
        r"> Ended: … .* Refunds still lack an index.\n> Files: db/schema.sql\n\[.*Fonts",
        text,
    )
    assert text.count("mossagate") == 1
    assert "otherwing" not in text
    assert "Invoices" not in Memory().briefing(latest)
    for limit in (0, 300, 600, 900, 1200):
        assert len(Memory().briefing(settings={"recall_at_start_chars": limit})) <= limit


def test_a_template_does_not_hide_what_was_asked(store):
    for task in ("Mend the cart.", "Tidy the footer."):
        store.talk(f"{paragraphs('rule', 2)}\n\n{task}", "Done.")
    sync()
    assert "> Asked: Mend the cart.\n" in Memory().briefing()


def test_current_facts_and_notes_come_masked(store):
    session = store.talk("Hello.", "Hello.")
    sync()
    memory = Memory()
    with closing(KnowledgeGraph(str(memory.palace.graph))) as graph:
        graph.add_triple("shop_api", "database", "MySQL")
        graph.invalidate("shop_api", "database", "MySQL", ended=str(date.today()))
        graph.add_triple("shop_api", "database", "PostgreSQL", source_file=f"opencode://{session}")
        graph.add_triple("Ada", "maintains", "Shop-API")
        graph.add_triple("shop_api", "host", "futurehost", valid_from="2999-01-01")
        graph.add_triple("blog", "font", "mossagate")
    add_drawer(collection(), "note", "Deploys need DEPLOY_PASSWORD=k8Qz3vXw9Lr2", room="notes")
    text = memory.briefing()
    assert all(
        s in text for s in ("> database: PostgreSQL (since", "Ada maintains", "DEPLOY_PASSWORD=[masked:")
    )
    assert not any(word in text for word in ("MySQL", "futurehost", "mossagate"))
    forget(memory, session)
    assert "PostgreSQL" not in memory.briefing()


def test_it_stays_the_same_until_something_in_it_may_not_be_shown(home, store):
    first, second = (store.talk("Go.", word, title=word) for word in ("Amberly.", "Berylly."))
    sync()
    text = Memory().briefing("ses_now")
    store.turn(second, "More.", "Citrinely.")
    sync()
    memory = Memory()
    assert memory.briefing("ses_now") == text
    assert text in history.shown(memory.places, "ses_now")

    home.configure(exclude_titles=["Berylly"])
    assert "Berylly" not in history.shown(memory.places, "ses_now")
    assert "Berylly" not in memory.briefing("ses_now", settings={"exclude_titles": ["Berylly"]})
    assert "Amberly" in history.shown(memory.places, "ses_now")
    forget(memory, first)
    assert history.shown(memory.places, "ses_now") == ""
    assert "Amberly" not in memory.briefing("ses_now")


def test_what_the_user_deleted_or_edited_is_not_quoted(store, back_end):  # noqa: F811
    for word in ("Amberly", "Berylly", "Citrinely"):
        store.talk("Go.", f"{word}.")
    sync()
    add_drawer(collection(), "note", "A note on dolomite.", room="notes", added_by="mcp")
    memory = Memory()
    assert all(word in memory.briefing("ses_now") for word in ("Amberly", "dolomite"))
    collection().delete(ids=[having("Amberly")[0]["id"], "note"])
    collection().update(ids=[having("Berylly")[0]["id"]], documents=["Mended."])
    assert re.findall("Amberly|Berylly|Citrinely|dolomite", memory.briefing("ses_now")) == ["Citrinely"]


def test_only_a_conversation_that_is_saved_is_promised_so_and_asked_to_write(store):
    def offers(**options):
        text = memory.briefing("ses_now", **options)
        return "is saved" in text, "mempalace_remember" in text

    store.talk("Hello.", "Amberly.")
    sync()
    memory = Memory()
    assert offers() == (True, True)
    assert offers(read_only=True) == (True, False)
    assert offers(settings={"exclude_projects": ["/work/shop-api"]}) == (False, False)
    assert "Amberly" not in history.shown(memory.places, "ses_now")
    pause(memory.places, "ses_now", since=0)
    assert offers() == (False, False)
    resume(memory.places, "ses_now")
    assert offers() == (True, True)
