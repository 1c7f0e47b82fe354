"""What the agent is given when it reads on in a conversation."""

from mempalace_source_opencode.live.recall.deleted import GAP
from mempalace_source_opencode.live.tools import Read
from mempalace_source_opencode.live.worker import finding
from mempalace_source_opencode.search import reading
from mempalace_source_opencode.settings import Settings

from ..helpers.pipeline import collection, having, paragraphs, sync
from ..helpers.recall import Memory
from ..helpers.search import failed


def test_what_was_deleted_or_edited_in_the_palace_is_for_the_person_alone(store):
    session = store.talk(paragraphs("ask", 2), paragraphs("part", 4))
    store.turn(session, "Two?", failed("./lonecommand", "Error: loneerror happened"), "The loneanswer.")
    store.turn(session, "Three?", failed("./keptcommand", "Error: again"), "The keptanswer.")
    sync()
    memory = Memory()
    gone = ["ask001", "part000", "part002", "loneanswer", "lonecommand", "loneerror"]
    kept = ["ask000", "part001", "part003", "keptanswer", "keptcommand", "Turn 2 of"]

    def given():
        text = finding.read(Read(session, turn=2), memory.places, Settings(), memory.palace)
        return [word for word in (*gone, *kept, GAP) if word in text]

    assert given() == gone + kept
    collection().delete(ids=[having(word)[0]["id"] for word in ("ask001", "part000", "loneanswer")])
    collection().update(ids=[having("part002")[0]["id"]], documents=["Mended."])
    assert given() == [*kept, GAP]
    store.turn(session, "Four?", "Four.")
    sync()
    assert given() == [*kept, GAP]
    whole = reading.rendered(
        reading.read(session, places=memory.places, settings=Settings(), with_excluded=True)
    )
    assert all(word in whole for word in gone)
