"""New masking rules reach a transcript that is the only copy."""

from base64 import b64encode

import pytest

from mempalace_source_opencode.support.locations import Places
from mempalace_source_opencode.transcripts.folder import Folder
from mempalace_source_opencode.transcripts.guesses import guessed_lines

from ..helpers.pipeline import sync, texts
from ..helpers.released import released

LOOKS, OTHER, NAMED = "Ht6vBn29sKqe", "Zp4wQx81mRtc", "otterbanana"
PROMPT = f"Try\n{LOOKS}\nor\n{OTHER}\nwith mysql -p{NAMED}"


def transcript(session):
    sync(export_only=True)
    return Folder(Places.of()).load(session)


def test_after_the_upgrade_a_guess_is_out_of_sight_and_can_be_taken_back(home, store):
    session = store.talk(PROMPT, f"{LOOKS} works.")
    released(home, "export")
    assert LOOKS in (home.transcripts / f"{session}.md").read_text("utf-8")
    store.delete(session)
    assert "restore --masked" in str(sync().notes)
    assert home.files_with(LOOKS) == []
    shown = home.cli("show", session, "--json").stdout + home.cli("search", "works", "--json").stdout
    assert "works" in shown and LOOKS not in shown and b64encode(LOOKS.encode()).decode() not in shown
    assert home.json("restore", "--masked") == {"masked": {session: [LOOKS, OTHER, f"{LOOKS} works."]}}
    home.configure(redact_allow=[OTHER])
    assert "restore --masked" not in str(sync().notes)
    assert f"]\nor\n{OTHER}\n" in texts()[0] and LOOKS not in texts()[0]
    home.configure(redact_patterns=[LOOKS], redact_allow=[OTHER])
    assert guessed_lines(transcript(session)) == []


@pytest.mark.parametrize("lost", ["nothing", "the turn", "the prompt"])
def test_only_guesses_are_kept_and_only_of_text_that_the_store_has_lost(home, store, lost):
    session = store.talk("a", "A")
    store.turn(session, PROMPT, "B")
    home.configure(redact=False)
    transcript(session)
    for message in store.messages(session)[2 : {"nothing": 2, "the prompt": 3, "the turn": 4}[lost]]:
        store.db.execute("DELETE FROM message WHERE id = ?", [message])
    home.configure()
    for _ in range(2):
        assert guessed_lines(transcript(session)) == ([] if lost == "nothing" else [LOOKS, OTHER])
        store.turn(session, "c", "C")
