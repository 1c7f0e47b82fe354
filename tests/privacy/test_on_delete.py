"""`on_delete = "forget"` follows the user's deletions, and no replaced or restored store, however small."""

import os
from contextlib import closing

import pytest

from mempalace_source_opencode.privacy import forget
from mempalace_source_opencode.support import dates
from mempalace_source_opencode.support.locations import Places

from ..helpers.pipeline import having, sync
from ..helpers.store import Store

pytestmark = pytest.mark.usefixtures("light")


@pytest.fixture
def first(home, store):
    home.configure(on_delete="forget")
    return store.talk("first?", "first.")


def kept(home):
    return {file.stem for file in home.transcripts.iterdir()}


@pytest.mark.parametrize("live", [False, True])
def test_another_store_in_its_place_deletes_nothing(home, store, first, live):
    sync()
    with closing(Store(home.path / "other", clock=store.clock - 100_000)) as other:
        theirs = [other.talk("theirs?", "theirs.") for _ in range(2)]
        store.restore(other.backup())
    report = sync(code=3, **({"sessions": theirs[:1], "unattended": True} if live else {}))
    assert "looks like an accident" in report.errors[0] and first in report.errors[0]
    sync()
    assert kept(home) == {first, *theirs}


@pytest.mark.parametrize("sign", ["two are cut off", "another went back", "it is another file"])
def test_a_backup_of_a_small_store_deletes_nothing(home, store, first, sign):
    backup = store.backup()
    lost = [store.talk("new?", "new.") for _ in range(1 + (sign == "two are cut off"))]
    if sign == "another went back":
        store.turn(first, "more?", "more.")
    sync()
    if sign == "it is another file":
        store.close()
        (copy := home.path / "backup.db").write_bytes(backup)
        os.replace(copy, store.file)
    else:
        store.restore(backup)
    sync(code=3)
    sync()
    assert kept(home) == {first, *lost}


@pytest.mark.parametrize(("deleted", "live"), [([0], False), ([2], False), ([0, 1], False), ([1, 2], True)])
def test_deletions_in_a_small_store_are_followed(home, store, first, deleted, live):
    sessions = [first, *(store.talk("new?", "new.") for _ in range(2))]
    sync()
    gone = [sessions[number] for number in deleted]
    for session in gone:
        store.delete(session)
    sync(**({"sessions": gone, "unattended": True} if live else {}))
    assert kept(home) == {*sessions} - {*gone}


@pytest.mark.parametrize("case", ["it lingers in the old layout", "it was once off the record"])
def test_a_fork_keeps_the_turns_of_a_deleted_original(store, first, case):
    store.talk("other?", "other.")
    if "layout" in case:
        store.migrate()
    else:
        forget.pause(Places.of(), first, since=store.clock + 1)
    store.turn(first, "second?", "second.")
    forget.resume(Places.of(), first)
    store.clock = dates.now()
    store.turn(first, "third?", "third.")
    sync()
    store.fork(first)
    store.delete(first)
    sync()
    sync()
    assert having("first?") and having("third?")
    assert bool(having("second?")) == ("layout" in case)
