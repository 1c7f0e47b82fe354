"""A dry run predicts the real one, and a turn costs the same in a long conversation as in a short one."""

import shutil
from unittest import mock

import pytest

from mempalace_source_opencode.palace import wanted
from mempalace_source_opencode.palace.access import Drawers
from mempalace_source_opencode.sync import filing

from ..helpers.pipeline import collection, drawers, having, paragraphs, sync

COUNTS = (
    "conversations",
    "drawers_written",
    "drawers_updated",
    "drawers_removed",
    "wings",
    "transcripts_written",
)


@pytest.mark.parametrize("state_is_lost", [False, True])
def test_a_dry_run_predicts_the_real_one(home, store, state_is_lost):
    grown, undone, renamed = (store.talk(f"{word}?", paragraphs(word, 2)) for word in ("a", "b", "c"))
    sync()
    collection().delete(ids=[having("c001")[0]["id"]])
    store.turn(grown, "more?", "more.")
    store.fork(grown)
    store.undo(undone, store.messages(undone)[0])
    store.event(renamed, title="Renamed")
    if state_is_lost:
        shutil.rmtree(home.state)
    predicted, real = home.json("sync", "--dry-run"), home.json("sync")
    assert real["drawers_written"] == 1 + state_is_lost and real["drawers_removed"] == 2
    assert [predicted[name] for name in COUNTS] == [real[name] for name in COUNTS]
    shutil.rmtree(home.state)
    assert home.json("sync", "--dry-run")["drawers_written"] == 0


@pytest.fixture
def rows_read(monkeypatch):
    fetch, read = Drawers.fetch, []

    def counting(*arguments, **options):
        read.extend(rows := fetch(*arguments, **options))
        return rows

    monkeypatch.setattr(Drawers, "fetch", counting)
    return read


def test_the_work_for_a_long_conversation_follows_the_change(home, store, rows_read, monkeypatch):
    monkeypatch.setattr(filing, "BATCH", 10)
    monkeypatch.setattr(wanted, "_STEP", 4)
    session, template = store.session(), paragraphs("template", 2)
    store.turn(session, template, paragraphs("opening", 7))
    for number in range(100):
        store.turn(session, f"q{number}?", f"a{number}.")
    sync()
    store.event(session, title="Renamed")
    rows_read.clear()
    sync()
    assert len(rows_read) < 4 * len(drawers())

    rows_read.clear()
    last = store.turn(session, template, "again.")
    with mock.patch.object(wanted, "cut", wraps=wanted.cut) as cut:
        assert sync().drawers_written == 1
        store.undo(session, last)
        assert sync().drawers_removed == 1
    assert max(len(call.args[0].exchanges) for call in cut.call_args_list) < 10
    assert len(rows_read) < 50

    store.edit(session, store.messages(session)[3], "edited.")
    sync()
    assert having("edited.") and len(having("template000")) == 1
    home.cli("verify")
