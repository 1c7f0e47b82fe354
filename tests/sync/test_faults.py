"""Kills, a full disk, damage and company. The next run must end where a clean one would."""

import signal
import sqlite3
import threading
import time
from types import SimpleNamespace

import pytest

from mempalace_source_opencode.audit.verify import compare
from mempalace_source_opencode.errors import Failure
from mempalace_source_opencode.models import minilm
from mempalace_source_opencode.sync import control, filing

from ..helpers.home import Home, not_on_windows
from ..helpers.palace import small_disk
from ..helpers.pipeline import having, paragraphs, request, sync, texts

SYNC = ("mempalace-opencode", "sync")


def until(condition, seconds=90):
    give_up = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < give_up
        time.sleep(0.005)


def fill(store, conversations=40):
    for number in range(conversations):
        session = store.talk(f"Question {number}?", paragraphs(f"c{number}x", 14))
        if number % 10 == 0:
            store.fork(session)


def contents(home):
    fields = ("id", "text", "wing", "room", "session_id", "holders", "filed_at", "chunk_index")
    return sorted(tuple(drawer[field] for field in fields) for drawer in home.drawers())


def clean_backfill(home):
    clean = Home(home.path.parent / "clean")
    clean.cli("sync", home.store)
    return contents(clean)


def writes(home):
    mark = home.palace / "opencode_source.json"
    return mark.read_text("utf-8") if mark.exists() else ""


def test_kills_at_any_moment(home, store):
    fill(store)
    expected = clean_backfill(home)
    process = home.start(*SYNC)
    until(lambda: home.transcripts.exists())
    process.kill()
    process.communicate()
    for delay in (0, 0.02, 0.06, 0.15):
        before, process = writes(home), home.start(*SYNC)
        until(lambda: writes(home) != before or process.poll() is not None)  # noqa: B023
        time.sleep(delay)
        process.kill()
        process.communicate()
    assert home.json("sync")["embedded"] < len(expected)
    assert contents(home) == expected
    home.cli("verify")


@not_on_windows("A signal from another process is a kill there")
@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT])
def test_a_signal_stops_the_run_between_writes_with_the_newest_filed(home, store, number):
    fill(store, 80)
    process = home.start(*SYNC)
    until(lambda: writes(home))
    process.send_signal(number)
    assert "Traceback" not in process.communicate()[1]
    assert process.returncode == 130
    found = home.drawers()
    assert having("c79x013", found)
    assert not having("c0x", found)


def test_the_time_limit_stops_a_run_in_mid_filing(home, store, monkeypatch):
    fill(store, 4)
    monkeypatch.setattr(filing, "BATCH", 10)
    with monkeypatch.context() as patch:
        # The hour passes with the first write.
        clock = SimpleNamespace(monotonic=lambda: time.monotonic() + 3600 * bool(writes(home)))
        patch.setattr(control, "time", clock)
        stopped = home.json("sync", "--time-limit", 3000, code=3)
    assert "Stopped early" in stopped["notes"][0]
    assert stopped["pending"] > 0 < stopped["drawers_written"] == len(texts())
    assert home.json("sync")["drawers_written"] == 4 * 14 - stopped["drawers_written"]
    home.cli("verify")


def test_runs_at_once_file_everything_once_and_miss_no_change(home, store):
    fill(store, 30)
    first = home.start(*SYNC)
    until(lambda: writes(home))
    others = [home.start(*SYNC), home.start(*SYNC, "--project", "/work")]
    store.talk("late?", "late.")
    home.cli("sync", "--unattended")
    for process in (first, *others):
        errors = process.communicate()[1]
        assert process.returncode == 0, errors
    assert contents(home) == clean_backfill(home)


def test_opencode_never_meets_our_lock(home, store):
    fill(store, 10)
    session, failures, done = store.session(), [], threading.Event()

    def keep_writing():
        while not done.wait(0.01):
            try:
                store.turn(session, "again?", "again.")
            except sqlite3.Error as error:  # The store's connection never waits for a lock.
                failures.append(error)

    writer = threading.Thread(target=keep_writing)
    writer.start()
    try:
        home.cli("export")
    finally:
        done.set()
        writer.join()
    assert failures == []
    assert "again." in (home.transcripts / f"{session}.md").read_text("utf-8")


def test_no_transaction_is_open_while_embedding(store, monkeypatch):
    store.talk("one", "two")
    embed, blocked = minilm.embed, []

    def checkpointing(texts, **options):
        blocked.append(store.db.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()[0])
        return embed(texts, **options)

    monkeypatch.setattr(minilm, "embed", checkpointing)
    sync()
    assert blocked == [0]


def test_credential_tables_are_never_read(home, monkeypatch):
    home.unpack("v1.19.5-then-2.2.5-then-1.19.5")
    connect, read = sqlite3.connect, set()

    def watching(*arguments, **options):
        connection = connect(*arguments, **options)
        connection.set_authorizer(
            lambda action, table, *_: read.add(table if action == sqlite3.SQLITE_READ else "") or 0
        )
        return connection

    monkeypatch.setattr(sqlite3, "connect", watching)
    sync(export_only=True)
    assert "session_v2" in read
    assert read.isdisjoint({"account", "control_account", "credential", "session_share", "event"})


def test_a_failing_embedder_loses_nothing(store, monkeypatch):
    store.talk("one", "two")
    with monkeypatch.context() as patch, pytest.raises(Failure, match="Embedding failed"):
        patch.setattr(minilm, "embed", lambda text, **_: 1 / 0)
        sync()
    sync()
    assert texts() == ["> one\n\ntwo"]


@pytest.fixture
def leave(tmp_path):
    """Named before `home`, it puts the home on a small disk, and fills that but for so many bytes."""
    with small_disk(tmp_path / "home", 24) as leave:
        yield leave


# Too little for the transcripts, for the state, and for the palace.
@pytest.mark.parametrize("free", [0, 12_000, 40_000, 90_000, 1_000_000])
def test_a_full_disk_loses_nothing(leave, home, store, free):
    session = store.talk("one", "two")
    sync()
    store.undo(session, store.messages(session)[0])
    for number in range(8):
        store.talk(f"new{number}", "ok")
    leave(free)
    with pytest.raises((OSError, Failure), match=r"No space|full"):
        sync()
    leave(24 << 20)
    store.redo(session)
    sync()
    assert len(texts()) == 9
    assert not list(home.data.rglob("*.draft"))
    assert compare(request(), lambda *_: None).differences == []


def test_one_unreadable_conversation_is_named_and_filed_once_it_is_mended(home, store):
    broken = store.talk("one", "two")
    store.talk("fine", "ok")
    store.db.execute("UPDATE part SET data = '{' || data WHERE session_id = ?", [broken])
    assert broken in str(sync().notes)
    assert sync(limit=9).notes == []
    assert texts() == ["> fine\n\nok"]
    store.db.execute("UPDATE part SET data = substr(data, 2) WHERE session_id = ?", [broken])
    sync()
    assert len(texts()) == 2


@pytest.mark.parametrize("counts_events", [True, False])
def test_a_damaged_page_costs_only_its_conversations(home, store, counts_events):
    for number in range(20):
        store.talk(f"Question {number}?", f"answer{number}! " * 100)
    if not counts_events:
        store.db.execute("DELETE FROM event_sequence")
    store.close()
    image = bytearray(store.file.read_bytes())
    page = image.index(b"answer10!") // 4096 * 4096
    image[page : page + 4096] = b"\xff" * 4096
    store.file.write_bytes(image)
    report = sync(code=3)
    assert all(str(store.file) in error and "malformed" in error for error in report.errors)
    assert report.conversations + len(report.errors) == 20
    assert report.conversations >= 15


def test_a_transcript_from_a_later_release_is_left_alone(home, store):
    file = home.transcripts / f"{store.talk('one', 'two')}.md"
    sync()
    file.write_text(later := file.read_text("utf-8").replace("transcript 2", "transcript 3"))
    assert "Upgrade" in sync(code=3, limit=9).errors[0]
    assert (file.read_text("utf-8"), len(texts())) == (later, 1)
