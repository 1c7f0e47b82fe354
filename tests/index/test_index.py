"""The word index follows the transcripts, and is only a cache."""

import os
import sqlite3
import sys
from contextlib import closing

import pytest

from mempalace_source_opencode.errors import Exit, Failure
from mempalace_source_opencode.index import database
from mempalace_source_opencode.index.reader import IndexReader
from mempalace_source_opencode.palace import embedding
from mempalace_source_opencode.palace.cutting import Cutter
from mempalace_source_opencode.privacy.forget import Target, record
from mempalace_source_opencode.privacy.preview import preview
from mempalace_source_opencode.support.locations import Places

from ..helpers.home import WINDOWS
from ..helpers.pipeline import paragraphs, sync
from ..helpers.search import failed, find, found_with

HOLD = """
import sys
from mempalace.palace import mine_palace_lock
with mine_palace_lock(sys.argv[1]):
    print(flush=True)
    input()
"""
AS_IT_IS = {"build_index": False}


def rows(query):
    with closing(database.open_to_read(Places.of())) as index:
        return index.execute(query).fetchall()


def content():
    passages = rows(
        """SELECT session, wing, turn, kind, title, text FROM passages p JOIN exchanges e ON e.id = exchange
        JOIN conversations c ON c.id = p.conversation"""
    )
    with closing(database.open_to_read(Places.of())) as index:
        layout = list(zip(*IndexReader(index).layout, strict=True))
    assert layout == rows("SELECT id, exchange, conversation, length FROM passages ORDER BY id")
    return sorted(passages), rows("SELECT * FROM vocabulary")


def test_after_any_changes_it_is_as_a_new_one(store, home):
    session = store.talk("First?", "The firstWord, 缓存 and ошибку.", title="Old name")
    second = store.turn(session, "Second?", failed("make", "error: no rule"), "The secondword.")
    third = store.turn(session, "Third?", "The thirdword.")
    store.talk("Other?", "The otherword.", directory="/work/client")
    for change in (
        lambda: None,
        lambda: store.edit(session, second, "Second, edited?"),
        lambda: store.event(session, title="New name"),
        lambda: store.undo(session, third),
        lambda: store.turn(session, "Instead?", "Instead."),
        lambda: store.fork(session),
        lambda: home.configure(exclude_projects=["client"], wings={"shop-api": "shop"}),
    ):
        change()
        sync(export_only=True)
    updated = content()
    assert [word for word in ("thirdword", "otherword", "Old name", "shop_api") if word in str(updated)] == []
    database.discard(Places.of())
    sync(export_only=True)
    assert content() == updated
    assert find("new name")[0].turn == 1


def test_one_more_turn_writes_only_that_turn(store):
    session = store.session()
    for number in range(30):
        store.turn(session, f"Question {number}?", f"Answer {number}.")
    sync(export_only=True)
    with closing(database.open_to_write(Places.of())) as index:
        index.execute("CREATE TABLE added (text)")
        index.execute(
            "CREATE TRIGGER t AFTER INSERT ON passages BEGIN INSERT INTO added VALUES (new.text); END"
        )
    store.turn(session, "Last?", "Last.")
    sync(export_only=True)
    assert rows("SELECT text FROM added") == [("> Last?\n\nLast.",)]


@pytest.mark.parametrize("harm", ["deleted", "garbage", "torn", "another version"])
@pytest.mark.parametrize("mender", ["search", "sync"])
def test_it_is_built_again(store, harm, mender):
    store.talk("Prices?", paragraphs("cents", 20))
    sync(export_only=True)
    file = database.index_file(Places.of())
    if harm == "deleted":
        file.unlink()
    elif harm == "another version":
        with closing(sqlite3.connect(file)) as index:
            index.execute("PRAGMA user_version = 7")
    else:
        kept = file.read_bytes()[: 4096 if harm == "torn" else 0]
        file.write_bytes(kept.ljust(file.stat().st_size, b"x"))
    if mender == "sync":
        sync(export_only=True)
    assert found_with("cents007", options={"build_index": mender == "search"})


def test_an_idle_sync_notices_that_it_is_gone(store):
    store.talk("Prices?", "The centsword.")
    store.close()
    for _ in range(3):
        sync()
    database.discard(Places.of())
    sync()
    assert database.is_whole(Places.of())
    assert "centsword" in str(content())


def test_text_is_found_while_the_palace_is_busy_and_the_index_is_written(store, home):
    store.talk("Hello.", "Hello.")
    sync()
    store.talk("Prices?", "The centsword.")
    with home.start(sys.executable, "-c", HOLD, home.palace, stdin=-1) as holder:
        holder.stdout.readline()
        sync(code=Exit.BUSY)
        with closing(database.open_to_write(Places.of())) as index:
            index.executescript("BEGIN EXCLUSIVE; DELETE FROM passages")
            assert found_with("centsword", options=AS_IT_IS)[0].cosine is None
        holder.communicate("\n")


def test_an_export_downloads_nothing_and_is_searchable(store, home, monkeypatch):
    monkeypatch.setattr("mempalace_source_opencode.sync.indexing.can_cut_offline", lambda: False)
    monkeypatch.setattr(embedding, "cutter", lambda: Cutter(800, pytest.fail))
    store.talk("Prices?", "The centsword.")
    sync(export_only=True)
    assert found_with("centsword", options=AS_IT_IS)


def test_a_search_builds_it_though_the_tokenizer_cannot_be_fetched(store, monkeypatch):
    def offline(text):
        raise Failure("Cannot download it.")

    store.talk("Prices?", "The centsword.")
    sync(export_only=True)
    database.discard(Places.of())
    monkeypatch.setattr(embedding, "cutter", lambda: Cutter(800, offline))
    assert found_with("centsword")


def holding(word):
    files = database.index_file(Places.of()).parent.glob("words.*")
    return [file.name for file in files if word in file.read_bytes()]


def test_a_new_masking_rule_hides_at_once_and_then_leaves_no_byte(store, home):
    store.talk("Which tenant?", "The tenant is qzxjkv123.")
    sync()
    assert holding(b"zxjkv")
    home.configure(redact_patterns=[r"qzx\w+"])
    assert "[masked:" in find("tenant")[0].text
    sync()
    assert holding(b"zxjkv") == []


def test_forgetting_leaves_no_byte(store, home):
    session = store.talk("Qzxjkvword?", paragraphs("qzxjkv", 5), title="qzxjkvtitle")
    store.talk("Prices?", "The centsword.")
    sync()
    store.turn(session, "More?", failed("./qzxjkvcommand", "Error: qzxjkverror"))
    # While it is open elsewhere, closing it does not empty the WAL.
    with closing(database.open_to_write(Places.of())):
        sync()
        assert holding(b"zxjkv")
        record(Places.of(), preview(Places.of(), Target(sessions=[session]), [str(home.store)]))
        sync()
        assert holding(b"zxjkv") == []
        assert holding(b"centsword")
        files = database.index_file(Places.of()).parent.glob("words.*")
        assert WINDOWS or {os.stat(file).st_mode & 0o777 for file in files} == {0o600}
