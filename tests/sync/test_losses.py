"""A store or a palace that has lost something by accident. That is nobody's deletion."""

import shutil
from contextlib import closing

import pytest
from mempalace.palace import get_backend_for_palace

from ..helpers.pipeline import collection, drawers, having, let_go, sync, texts
from ..helpers.released import released
from ..helpers.store import Store


def restore(store, backup):
    store.close()
    shutil.copy(backup, store.file)
    return closing(Store(store.file.parent, clock=store.clock))


def test_an_older_backup_of_the_store_erases_nothing(home, store):
    session = store.talk("first?", "first.")
    store.db.execute("VACUUM INTO ?", [str(backup := home.path / "backup.db")])
    store.turn(session, "second?", "second.")
    sync()
    with restore(store, backup) as restored:
        assert sync().drawers_removed == 0
        restored.turn(session, "third?", "third.")
        sync()
        assert [text[2:5] for text in texts()] == ["fir", "sec", "thi"]
        restored.undo(session, restored.messages(session, "user")[-1])
        sync()
        assert [text[2:5] for text in texts()] == ["fir", "sec"]
    home.cli("verify")


def test_an_undo_with_the_clock_set_back_is_no_backup(store):
    session = store.talk("first?", "first.")
    second = store.turn(session, "second?", "second.")
    store.turn(session, "third?", "third.")
    sync()
    store.clock -= 3500
    store.undo(session, second)
    sync()
    assert texts() == ["> first?\n\nfirst."]


def test_on_delete_spares_most_of_a_store_that_goes_at_once(home, store):
    home.configure(on_delete="forget")
    store.talk("old?", "old.")
    store.db.execute("VACUUM INTO ?", [str(backup := home.path / "backup.db")])
    for number in range(6):
        store.talk(f"new {number}?", "new.")
    sync()
    with restore(store, backup):
        assert "lost 6 conversations at once" in sync(code=3).errors[0]
        sync()
    assert len(texts()) == 7


def test_pruned_parts_erase_nothing(home, store):
    session = store.talk("first?", "first.")
    store.turn(session, "second?", "second.")
    sync()
    store.db.execute("DELETE FROM part WHERE message_id IN (?, ?)", store.messages(session)[2:])
    store.turn(session, "third?", "third.")
    sync()
    assert [text[2:5] for text in texts()] == ["fir", "sec", "thi"]


def test_a_pruned_tree_erases_nothing(home):
    store = home.unpack("v1.1.65-json")
    sync()
    before = texts()
    shutil.rmtree(store / "storage/part")
    sync()
    assert texts() == before


@pytest.fixture
def two_talks(store):
    sessions = [store.talk("one?", "one."), store.talk("two?", "two.")]
    sync()
    return sessions


def test_another_collection_in_the_same_folder_is_filled(home, two_talks):
    # MemPalace reads the name once in a process.
    home.configure(host={"collection_name": "work"})
    assert home.json("sync", process=True)["drawers_written"] == 2
    home.configure()
    assert home.json("sync", process=True)["drawers_written"] == 0
    home.cli("verify", process=True)


def test_a_deleted_collection_is_refilled(home, store, two_talks):
    get_backend_for_palace(str(home.palace)).delete_collection(str(home.palace), "mempalace_drawers")
    let_go(home.palace)
    store.turn(two_talks[0], "more?", "more.")
    sync()
    assert len(texts()) == 3


def test_a_recorded_deletion_is_reported_and_can_be_taken_back(home, store, two_talks):
    collection().delete(ids=[having("one?")[0]["id"]])
    store.turn(two_talks[0], "more?", "more.")
    assert "--restore-deleted" in sync().notes[0]
    assert len(texts()) == 2
    home.cli("verify", "--restore-deleted", "--yes")
    assert len(home.drawers()) == 3


def test_another_time_zone_dates_nothing_anew(home, store, two_talks):
    before = {drawer["id"]: drawer["filed_at"] for drawer in drawers()}
    store.turn(two_talks[0], "more?", "more.")
    for command in ("sync", "verify"):
        home.cli(command, env={"TZ": "Asia/Kathmandu"})
    assert before.items() < {drawer["id"]: drawer["filed_at"] for drawer in home.drawers()}.items()


@pytest.mark.parametrize("store_is_gone", [False, True])
def test_new_rules_for_injected_text_take_no_real_words_from_an_old_transcript(home, store, store_is_gone):
    skill = (
        "Boiler.\n\nplate.\n\nBase directory for this skill: /s/debug\nRelative paths in this skill.\n\nWhy?"
    )
    session = store.session()
    for parts in (["ownfirst", skill], ["ownsecond", "Boiler.\n<!-- OMO_INTERNAL_INITIATOR -->"], [skill]):
        store.message(session, "user", *parts)
        store.message(session, "assistant", "ownstep")
        store.message(session, "assistant", "Boiler.</think>ownanswer")
    released(home, "export")
    if store_is_gone:
        store.delete(session)
    assert sync(export_only=True).notes == []
    content = (home.transcripts / f"{session}.md").read_text("utf-8")
    assert [content.count(f"own{word}") for word in ("first", "second", "step", "answer")] == [1, 1, 3, 3]
    assert store_is_gone or "Boiler" not in content


@pytest.mark.parametrize("turns", [2, 40])
def test_a_new_fork_does_not_bring_back_a_drawer_that_the_user_deleted(home, store, turns):
    session = store.session()
    for number in range(turns):
        store.turn(session, f"turn{number}?", "ok")
    sync()
    collection().delete(ids=[having("turn0?")[0]["id"]])
    sync(sessions=[store.fork(session)], unattended=True)
    assert not having("turn0?") and having("turn1?")
    home.cli("verify", "--restore-deleted", "--yes")
    assert having("turn0?")


def test_a_transcript_that_cannot_be_opened_stops_no_other(home, store):
    store.talk("first?", "first.")
    (home.transcripts / "ses_closed.md").mkdir(parents=True)
    assert "ses_closed.md" in sync(code=3).errors[0]
    assert having("first?")
