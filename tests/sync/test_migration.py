"""A home that release 0.1.0 really wrote."""

import json
import shutil

from mempalace_source_opencode.support import dates

from ..helpers.pipeline import collection, having, let_go
from ..helpers.released import released
from .test_busy_palace import hub


def test_nothing_is_lost_embedded_again_or_brought_back(home, store):
    store.talk("ancient?", "ancient.")
    store.clock += 3 * dates.DAY
    day = f"{dates.local(store.clock - dates.DAY):%Y-%m-%d}"
    pinned, forgotten, pruned = (
        store.talk(f"{word}?", f"{word}.") for word in ("pinned", "zorbgone", "pruned")
    )
    store.turn(pinned, "deleted?", "deleted.")
    released(home, "sync", "--session", pinned, "--wing", "chosen")
    released(home, "sync")
    released(home, "forget", forgotten, "--yes")
    released(home, "forget", "--before", day, "--yes")
    store.delete(pruned)
    # No sync has recorded this deletion, so only the state knows that the drawer was there.
    collection().delete(ids=[having("deleted?")[0]["id"]])
    let_go(home.palace)
    before = {drawer["id"]: drawer["wing"] for drawer in home.drawers()}
    assert sorted(before.values()) == ["chosen", "shop_api"]

    files = {file: file.read_bytes() for file in home.state.rglob("*.json")}
    assert home.json("status")["last_success"]
    assert home.json("sync", "--dry-run")["drawers_written"] == 0
    assert {file: file.read_bytes() for file in home.state.rglob("*.json")} == files

    for _ in range(2):
        assert home.json("sync")["embedded"] == 0
        assert {drawer["id"]: drawer["wing"] for drawer in home.drawers()} == before
    home.cli("verify")
    assert home.files_with("zorbgone") == home.files_with("ancient") == []
    assert home.json("forget", "--list")["before"] == [f"{day} 00:00"]
    (summary,) = home.state.rglob("sync_state*.json")
    assert json.loads(summary.read_text("utf-8"))["counts"] == {"conversations": 2, "drawers": 2}


def test_a_hubs_ids_are_taken_from_the_journal_even_after_a_run_that_failed_early(home, store):
    store.talk("first?", "first.")
    released(home, "sync")
    (snapshot,) = home.state.rglob("sync_state.json")
    store.clock = dates.now()
    for _ in range(2):
        store.talk("same?", "same.")
    with hub(home):
        # A run that is killed at its end leaves its journal unfolded.
        released(home, "sync", "--wait", 0, patch="State.tidy = lambda self: None")
        assert b"stand_ins" in next(snapshot.parent.glob("journal-*")).read_bytes()
        assert b"stand_ins" not in snapshot.read_bytes()
        home.cli("sync", "--unattended", "--since", "no date", code=2)
        # The hub gave both one drawer, whose source is one of them. Only the state knows of the other.
        (shared,) = having("same?", home.drawers())
        home.cli("forget", shared["source_file"], "--yes", "--wait", 0)
        assert len(having("same?", home.drawers())) == 1
    shutil.rmtree(home.store)
    home.cli("sync")
    assert [drawer["id"][:9] for drawer in home.drawers()] == ["opencode_"] * 2
