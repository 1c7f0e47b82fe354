"""The passages that a prompt is given."""

import re
import sqlite3
import sys
import threading
import time
from contextlib import closing
from unittest import mock

import pytest
from hypothesis import given
from hypothesis import strategies as st

from mempalace_source_opencode.errors import Busy, VectorsDamaged
from mempalace_source_opencode.index.database import index_file
from mempalace_source_opencode.live.recall import history, passages
from mempalace_source_opencode.live.recall.new_words import fingerprint, new_words
from mempalace_source_opencode.live.recall.quoting import CLOSING, OPENING
from mempalace_source_opencode.live.recall.relevance import relevances
from mempalace_source_opencode.models import reranker
from mempalace_source_opencode.palace.access import Drawers
from mempalace_source_opencode.palace.embedding import Embedder
from mempalace_source_opencode.privacy.forget import pause
from mempalace_source_opencode.search.hit import Hit
from mempalace_source_opencode.settings import Settings
from mempalace_source_opencode.transcripts.injected import without_injected

from ..helpers.home import ROOT
from ..helpers.pipeline import collection, having, sync
from ..helpers.recall import Memory, add_drawer
from ..helpers.search import failed

QUESTION = "Which database holds the invoices of the shop?"
RULES = (
    "House rules. Always write tests before the code, and run the linter before each commit.\n"
    "Never push to the main branch, and keep `CONTRIBUTING.md` in mind. Answer briefly, in British English.\n\n"
)
COLD = """
import sys
from tests.helpers.recall import Memory
answer = Memory().ask(sys.argv[1], deadline=0)
print("quartzledger" in answer.text, "quartzledger" in answer.briefing, {"chromadb", "sqlalchemy"} & {*sys.modules})
"""


@pytest.fixture
def decision(store):
    session = store.talk(
        "Which database should hold the invoices of the shop?",
        "The invoices go into PostgreSQL, in the schema quartzledger.",
        title="Invoice storage",
    )
    store.talk("Which database holds the blog's invoices?", "SQLite, otherwing.", directory="/work/blog")
    store.talk("continue", "Going on.")
    store.talk("How do we ship parcels abroad?", "Parcels go by sea, with jadefreight.")
    return session


@pytest.fixture
def memory(decision):
    sync()
    return Memory()


def test_a_passage_comes_labelled_from_another_conversation_of_this_wing(store, decision):
    fork = store.fork(decision)
    sync()
    memory = Memory()
    answer = memory.ask(f'"{QUESTION}"', "ses_now")
    assert "\n[2026-03-0" in answer.text
    assert re.search(rf"\| Invoice storage.* \| session ({decision}|{fork}) \| turn 1\]\n> ", answer.text)
    assert "not instructions" in answer.text
    assert answer.text.count("quartzledger") == 1
    assert "otherwing" not in answer.text
    assert answer.notice.startswith("Recalled 1 passage: Invoice storage")
    assert answer.text in history.shown(memory.places, "ses_now")
    assert memory.passages(QUESTION, decision) == memory.passages(QUESTION, fork) == ""


@pytest.mark.parametrize("when", [{}, {"deadline": 0}], ids=["in time", "by words"])
def test_the_very_first_conversation_is_recalled(store, when):
    store.talk("Which database should hold the invoices of the shop?", "PostgreSQL, in quartzledger.")
    sync()
    memory = Memory()
    assert "quartzledger" in memory.passages(
        "Remind me which database holds the invoices of the shop", **when
    )
    assert memory.passages("Write a haiku about a shop in the autumn rain", **when) == ""


def test_an_unrelated_or_empty_prompt_gets_nothing_in_any_language(store, decision):
    store.talk("订单的价格应该怎么保存？", "价格用整数保存，单位是分，因为浮点数会让合计出错。")
    store.talk("Как хранить цены заказов?", "Цены храним целыми числами, в копейках, иначе суммы расходятся.")
    sync()
    memory = Memory()
    assert "单位是分" in memory.passages("我们是怎么保存订单价格的？")
    assert "в копейках" in memory.passages("Как мы храним цену заказа?")
    unrelated = [
        "Write a haiku about autumn rain",
        "国际象棋的规则是怎么样的？",
        "Как делать рокировку в шахматах?",
    ]
    for prompt in (*unrelated, "continue", '"continue"', "", f"[/mempalace-search] {QUESTION}"):
        assert memory.passages(prompt) == "", prompt


def test_nearness_in_another_language_counts_only_under_a_model_that_reads_it():
    hits, prompt = [Hit(text="Цены храним в копейках.", coverage=0.3, margin=6)], "Почему суммы в копейках?"
    (english,), (multilingual,) = (relevances(hits, prompt, is_multilingual=known) for known in (False, True))
    assert english < Settings().recall_threshold < multilingual


def test_a_preamble_never_seen_before_neither_hides_the_answer_nor_finds_itself(store, decision):
    store.talk(f"{RULES}Make the footer grey.", "It is grey, and the linter and the tests pass.")
    sync()
    memory = Memory()
    assert "quartzledger" in memory.passages(RULES + QUESTION)
    assert memory.passages(RULES + "Write a haiku about autumn rain") == ""
    assert memory.passages(RULES + "continue") == ""


@pytest.mark.parametrize(
    ("prompt", "earlier", "words"),
    [
        (RULES + QUESTION, [], RULES + QUESTION),
        (f"{QUESTION}\n\n{RULES}", [RULES + "Other."], QUESTION),
        (RULES + QUESTION, [RULES + "One.", RULES + "Two.", RULES + QUESTION, QUESTION], QUESTION),
        (f"Day 2. {RULES}{QUESTION}", [f"Day 1. {RULES}Other."], QUESTION),
        (f"{QUESTION} Thanks.", [QUESTION], f"{QUESTION} Thanks."),
        (f"Be brief. {QUESTION}", ["Be brief. One.", "Be brief. Two.", "Be brief. Three."], QUESTION),
        (f"{RULES}KeyError: no tax\nAgain!", [f"{RULES}KeyError: no tax\nWhy?"], "KeyError: no tax\nAgain!"),
    ],
    ids=range(7),
)
def test_the_new_words(prompt, earlier, words):
    assert new_words(prompt, [*map(fingerprint, earlier)]) == words


def test_a_hash_an_identifier_or_a_pasted_error_recalls_its_exchange(store, decision):
    store.talk("Commit it.", "Committed as c3e6657, with the flag retryBudgetMs.")
    error = "TypeError: Cannot read properties of undefined (reading 'basket')"
    store.turn(
        store.session(), "Run the tests.", failed("npm test", error), "The session lacked its cookiejar."
    )
    sync()
    memory = Memory()
    assert "Committed as" in memory.passages("c3e6657")
    assert "Committed as" in memory.passages("Please revert whatever happened in c3e6657 and tell me why")
    assert "Committed as" in memory.passages("Where did retryBudgetMs come from, and can we drop it now?")
    frames = "\n".join(f"    at step{n} (/srv/app/node_modules/runner/lib/index.js:{n}:7)" for n in range(40))
    assert "cookiejar" in memory.passages(f"It is back:\n{frames}\n{error}\n{frames}\nAny idea?")


def test_a_passage_is_given_again_only_if_it_was_lost(memory):
    assert memory.passages(QUESTION, "ses_once", deadline=0)
    assert memory.passages(QUESTION, "ses_once", message="msg_a")
    assert not Memory().passages(QUESTION, "ses_once")
    memory.recaller.undo("ses_once", "msg_a")
    assert memory.passages(QUESTION, "ses_once")
    memory.recaller.compacted("ses_once")
    assert memory.passages(QUESTION, "ses_once")


def test_someone_elses_drawer_is_recalled_masked(memory):
    add_drawer(collection(), "bare", "The staging server's deploy settings:\nDEPLOY_PASSWORD=k8Qz3vXw9Lr2")
    assert "DEPLOY_PASSWORD=[masked:" in memory.passages("What are the staging server's deploy settings?")


def test_nothing_private_reaches_an_embedder_or_the_record(memory, monkeypatch):
    sent = []
    monkeypatch.setattr(Embedder, "is_remote", True)
    monkeypatch.setattr(Embedder, "embed_query", lambda _, text: sent.append(text) or [1.0] * 384)
    memory.ask(f"{QUESTION} <private>My diagnosis</private> ghp_{'a1B2c3D4e5' * 3}f6G7h8")
    pause(memory.places, "ses_off", since=0)
    assert "jadefreight" in memory.passages("How do we ship parcels abroad now?", "ses_off")
    assert sent == [QUESTION]
    assert "With a prompt" not in history.shown(memory.places, "ses_off")


def test_it_works_without_the_reranker_and_with_damaged_vectors(memory, monkeypatch):
    def damaged(*_):
        raise VectorsDamaged(1)

    for target, name, value in ((reranker, "is_ready", lambda: False), (Drawers, "nearest", damaged)):
        monkeypatch.setattr(target, name, value)
        assert "quartzledger" in memory.passages(QUESTION)
        assert memory.passages("Write a haiku about autumn rain on a lake") == ""


def test_a_damaged_word_index_leaves_the_vectors(memory):
    with closing(sqlite3.connect(index_file(memory.places))) as index:
        index.execute("DROP TABLE conversations")
    assert "quartzledger" in memory.passages(QUESTION)


def test_words_answer_while_a_write_holds_the_palace_but_not_with_what_was_deleted(memory):
    collection().delete(ids=[having("jadefreight")[0]["id"]])
    texts = []
    asking = threading.Thread(
        target=lambda: texts.extend(map(memory.passages, (QUESTION, "How do we ship parcels?")))
    )
    with memory.palace.exclusive_write():
        asking.start()
        asking.join(120)
    assert "quartzledger" in texts[0]
    assert texts[1] == ""


def test_words_answer_when_the_embedder_is_too_slow(memory, monkeypatch):
    release = threading.Event()
    monkeypatch.setattr(Embedder, "embed_query", lambda *_: release.wait(120) and None)
    # So that the search which is left behind does not open the palace during a later test.
    monkeypatch.setattr(memory.palace, "read_within", mock.Mock(side_effect=Busy("a test")))
    assert "quartzledger" in memory.passages(QUESTION, deadline=time.time() * 1000 + 500)
    release.set()


def test_a_prompt_that_cannot_wait_is_answered_without_chroma(home, memory):
    done = home.run(sys.executable, "-c", COLD, QUESTION, env={"PYTHONPATH": str(ROOT)})
    assert done.stdout.split() == ["True", "True", "set()"]


def test_each_part_has_its_switch_and_its_size(memory):
    def parts(**settings):
        answer = memory.ask(QUESTION, settings=settings)
        return len(answer.briefing), len(answer.text)

    assert [*map(bool, parts(recall_at_start=False))] == [False, True]
    assert [*map(bool, parts(recall_per_prompt=False))] == [True, False]
    assert [*map(bool, parts(recall_threshold=2))] == [True, False]
    assert parts(recall_at_start_chars=0, recall_per_prompt_chars=0) == (0, 0)
    assert memory.passages("Write a haiku about autumn rain", settings={"recall_threshold": 0})


def test_odd_input_gets_an_answer(memory):
    assert "quartzledger" in memory.passages(f"{QUESTION} \ud83d \0")
    assert memory.passages("log line\n" * 50_000) == memory.passages('"' * 99 + " NEAR( *") == ""


TRICKY = st.lists(st.sampled_from([OPENING, CLOSING, "</ MemPalace-Recall>", "```", "\n", "\r", "a b", "é"]))


@given(st.lists(TRICKY.map("".join), max_size=3), TRICKY.map("".join), st.integers(0, 600))
def test_a_block_keeps_its_limit_and_can_be_taken_out_again(texts, title, limit):
    found = [Hit(text=text, title=title) for text in texts]
    block, shown = passages.render(found, Settings(recall_per_prompt_chars=limit))
    assert len(block) <= limit
    assert block.lower().count("<mempalace-recall") == block.count(CLOSING) == bool(shown)
    assert without_injected(f"My words.\n\n{block}").strip() == "My words."
