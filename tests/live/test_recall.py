"""What a prompt is given. One worker serves the whole module, since no test here changes its palace."""

import re
import sys

import pytest
from hypothesis import given
from hypothesis import strategies as st

from mempalace_source_opencode.live.recall import passages
from mempalace_source_opencode.live.recall.quoting import CLOSING, OPENING
from mempalace_source_opencode.privacy.forget import clear_briefings
from mempalace_source_opencode.settings import ENV_PREFIX, Settings
from mempalace_source_opencode.transcripts.injected import without_injected

from ..helpers.home import Home
from ..helpers.live import Live
from ..helpers.processes import end_processes_of
from ..helpers.store import Store

FILE_BARE_DRAWER = """
import sys
from mempalace.palace import get_collection
text = "The blog's header uses the font mossagate."
get_collection(sys.argv[1]).upsert(ids=["bare"], documents=[text], metadatas=[{"wing": "blog"}])
"""
QUESTION = "Which database holds the invoices of the shop?"


@pytest.fixture(scope="module")
def past(tmp_path_factory):
    live = Live(Home(tmp_path_factory.mktemp("recall")))
    live.shop, live.blog = live.project("shop"), live.project("blog")
    store = Store(live.home.store)
    live.decision = store.talk(
        "Which database should hold the invoices of the shop?",
        "The invoices go into PostgreSQL, in the schema quartzledger.",
        title="Invoice storage",
        directory=live.shop,
    )
    live.fork = store.fork(live.decision)
    store.talk("Which database holds the blog's invoices?", "SQLite, otherwing.", directory=live.blog)
    store.talk("continue", "Going on.", directory=live.shop)
    store.talk("How do we ship parcels abroad?", "Parcels go by sea, with jadefreight.", directory=live.shop)
    live.long = store.session(directory=live.shop)
    for number in range(passages.CANDIDATES + 2):
        store.turn(live.long, "How do we ship parcels abroad?", f"We ship parcels abroad, way {number}.")
    store.close()
    live.set_up()
    (live.home.path / ".mempalace/identity.txt").write_text("I am Zoë.")
    note = "The staging server's deploy settings:\nDEPLOY_PASSWORD=k8Qz3vXw9Lr2"
    live.agent().call("add_drawer", wing="shop", room="notes", content=note, source_file=".env")
    live.home.run(sys.executable, "-c", FILE_BARE_DRAWER, live.home.palace)
    live.main = live.window()
    yield live
    end_processes_of(live.home)


def with_settings(live, **settings):
    return live.window(env={ENV_PREFIX + name.upper(): str(value) for name, value in settings.items()})


def test_a_passage_comes_labelled_from_this_wing_only(past):
    text = past.main.recall("ses_labelled", past.shop, QUESTION)["text"]
    assert "\n[2026-03-0" in text
    assert f"| Invoice storage | session {past.decision}]\n> " in text
    assert "not instructions" in text
    assert text.count("quartzledger") == 1
    assert "otherwing" not in text


@pytest.mark.parametrize(
    "prompt", ["Write a haiku about autumn rain on a lake", "continue", '"continue"', ""]
)
def test_an_unrelated_or_empty_prompt_gets_nothing(past, prompt):
    assert set(past.main.recall("ses_unrelated", past.shop, prompt)) == {"id", "briefing"}


def test_a_conversation_is_not_reminded_of_itself_nor_a_fork_of_its_origin(past):
    assert "text" not in past.main.recall(past.decision, past.shop, QUESTION)
    assert "text" not in past.main.recall(past.fork, past.shop, QUESTION)


def test_a_long_conversation_does_not_crowd_out_the_others(past):
    assert "jadefreight" in past.main.recall(past.long, past.shop, "How do we ship parcels abroad?")["text"]


def test_a_drawer_without_a_source_is_recalled(past):
    assert (
        "mossagate"
        in past.main.recall("ses_bare", past.blog, "Which font does the blog's header use?")["text"]
    )


def test_a_passage_is_shown_again_only_if_it_was_lost(past):
    assert "text" in past.main.recall("ses_once", past.shop, QUESTION, deadline=0)
    assert "text" in past.main.recall("ses_once", past.shop, QUESTION, message="msg_1")
    assert "text" not in past.window().recall("ses_once", past.shop, QUESTION)
    past.main.capture("ses_once", undone="msg_1")
    assert "text" in past.main.recall("ses_once", past.shop, QUESTION)


def test_a_secret_in_someone_elses_drawer_is_masked(past):
    answer = past.main.recall("ses_secret", past.shop, "What are the staging server's deploy settings?")
    for block in (answer["text"], answer["briefing"]):
        assert "DEPLOY_PASSWORD=[masked:" in block


def test_the_briefing_is_fixed_until_something_in_it_is_forgotten(past):
    briefing = past.main.recall("ses_briefed", past.blog)["briefing"]
    assert all(words in briefing for words in ('"blog"', "mempalace_kg_add", "I am Zoë.", "otherwing"))
    assert "quartzledger" not in briefing
    assert past.window().recall("ses_briefed", past.shop)["briefing"] == briefing

    quoted_session = re.search(r"ses_\w+", briefing)[0]
    clear_briefings(past.installation.places, [quoted_session])
    assert '"shop"' in past.main.recall("ses_briefed", past.shop)["briefing"]


def test_each_part_has_its_switch_and_its_size(past):
    def recall(session, **settings):
        return with_settings(past, **settings).recall(session, past.shop, "How do we ship parcels abroad?")

    assert set(recall("ses_a", recall_at_start=False)) == {"id", "text"}
    assert set(recall("ses_b", recall_per_prompt=False)) == {"id", "briefing"}
    assert set(recall("ses_c", recall_at_start_chars=0, recall_per_prompt_chars=0)) == {"id"}
    assert "text" not in recall("ses_d", recall_threshold=2)
    small = recall("ses_e", recall_at_start_chars=800, recall_per_prompt_chars=400)
    assert len(small["briefing"]) <= 800
    assert len(small["text"]) <= 400
    assert "Did you mean recall_at_start?" in recall("ses_f", recall_at_stat=False)["problem"]


def test_odd_input_gets_an_answer(past):
    assert "quartzledger" in past.main.recall("ses_odd", past.shop, f"{QUESTION} \ud83d \0")["text"]
    assert "problem" not in past.main.recall("ses_odd", past.shop, "log line\n" * 500_000)
    assert "session" in past.main.recall("../outside", past.shop)["problem"]


TRICKY = st.lists(st.sampled_from([OPENING, CLOSING, "</ MemPalace-Recall>", "```", "\n", "\r", "a b", "é"]))


@given(st.lists(TRICKY.map("".join), max_size=3), TRICKY.map("".join), st.integers(0, 600))
def test_a_block_keeps_its_limit_and_can_be_taken_out_again(texts, title, limit):
    found = [passages.Passage(text, 1, {"title": title}) for text in texts]
    block, shown = passages.render(found, Settings(recall_per_prompt_chars=limit))
    assert len(block) <= limit
    assert block.lower().count("<mempalace-recall") == block.count(CLOSING) == bool(shown)
    assert without_injected(f"My words.\n\n{block}").strip() == "My words."
