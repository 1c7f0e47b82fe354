"""The transcript file: what release 0.1.0 wrote, and what a person may have typed into one."""

import pytest

from mempalace_source_opencode.errors import Unreadable
from mempalace_source_opencode.model import Block, Exchange, Header, Transcript
from mempalace_source_opencode.transcripts.format import parse, render

from ..helpers.released import released
from ..helpers.store import tool

SAMPLE = Transcript(
    Header("s", 1, 2, "Prices"),
    ["a"],
    [Exchange("k", 1, 1, "a", "", [Block("user", "Cents?")], errors=["make\n> no rule\n- to make"])],
    set_aside=[Exchange("j", 2, 2, "a", "", [Block("user", "Floats?")])],
)


def test_what_the_first_release_wrote_parses_whole(home, store):
    session = store.session("A long   title " * 30)
    store.turn(
        session, "> quoted\n<!-- errors -->", "one", tool("bash", command="ls"), tool("edit", path="a")
    )
    store.turn(session, "pruned?", "pruned.")
    released(home, "export")
    store.db.execute("DELETE FROM part WHERE message_id IN (?, ?)", store.messages(session)[2:])
    released(home, "export")
    content = (home.transcripts / f"{session}.md").read_text(encoding="utf-8")
    assert " transcript 1 " in content
    assert "(lost there)" in content
    transcript = parse(content)
    assert transcript.origins == [f"{store.file}#1.x"]
    assert [exchange.lost for exchange in transcript.exchanges] == [False, True]
    assert transcript.exchanges[0].blocks[0].text == "> quoted\n<!-- errors -->"
    assert [line for line in render(transcript).splitlines() if not line.startswith("<!--")] == [
        line for line in content.splitlines() if not line.startswith("<!--")
    ]


def test_errors_and_what_is_set_aside_parse_back():
    assert parse(render(SAMPLE)) == SAMPLE


@pytest.mark.parametrize(
    "after", ["<!-- end -->\n", "<!-- end", "# Prices", "# Prices\n", "UTC", "UTC\n", "aside)\n", "<!-- user"]
)
@pytest.mark.parametrize("note", [" my note", " my note\n", " my note\n\n<!-- end -->\n"])
def test_a_typed_note_is_kept_or_refused(after, note):
    try:
        transcript = parse(render(SAMPLE).replace(after, after + note, 1))
    except Unreadable:
        return
    assert "my note" in render(transcript)


def test_blank_lines_under_a_heading_do_no_harm():
    assert parse(render(SAMPLE).replace("UTC\n", "UTC\n\n").replace("# Prices\n", "# Prices \n\n")) == SAMPLE
