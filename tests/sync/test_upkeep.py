"""What `sync`, `verify` and `doctor` do about lost vectors, and when hallways are built."""

import subprocess
import sys
import time

import pytest
from mempalace.hallways import list_hallways
from mempalace.service import execute_job

from mempalace_source_opencode.errors import VectorsDamaged
from mempalace_source_opencode.live.install import checks
from mempalace_source_opencode.palace.access import open_to_read
from mempalace_source_opencode.palace.embedding import Embedder
from mempalace_source_opencode.settings import load_settings
from mempalace_source_opencode.support.locations import Places
from mempalace_source_opencode.sync.idle import IdleCheck

from ..helpers.palace import damage_index, save_index
from ..helpers.pipeline import collection, drawers, having, let_go, request, sync


def best(home, question):
    return (
        open_to_read(str(home.palace)).nearest(Embedder(load_settings()).embed_query(question), 1)[0][0].text
    )


def is_idle():
    return IdleCheck(request()).last_left_out() is not None


@pytest.fixture
def session(home, store):
    """Filed, with its vectors in the saved index alone."""
    session = store.talk("How do we store prices?", "As integer cents.")
    store.turn(session, "Which bird sings at night?", "The nightingale.")
    sync()
    save_index(home.palace)
    time.sleep(0.03)
    sync()
    return session


@pytest.mark.parametrize("how", ["drift", "data_level0.bin"])
def test_an_otherwise_idle_sync_restores_our_vectors_and_keeps_edits(home, session, how):
    edited = having("nightingale")[0]["id"]
    collection().update(
        ids=[edited], documents=["Bake bread at 220 degrees."], metadatas=[{"wing": "kitchen"}]
    )
    save_index(home.palace)
    sync()
    best(home, "A search must not wake the sync.")
    assert is_idle()
    before = drawers()
    damage_index(home.palace, how)
    with pytest.raises(VectorsDamaged):
        list(checks._palace(Places.of()))
    assert sync().notes == ["The palace's vector index was damaged. Restored 2 vectors."]
    assert drawers() == before
    assert "bread" in best(home, "oven temperature")
    assert "cents" in best(home, "money")
    assert next(checks._palace(Places.of()))[0] == "ok"
    assert is_idle()


def test_a_live_turn_is_filed_without_waiting_for_the_repair(home, store, session):
    damage_index(home.palace, "index_metadata.pickle")
    store.turn(session, "And tax?", "Rounded once.")
    assert sync(sessions=[session], unattended=True).embedded == 1
    assert sync().embedded == 2


def test_others_drawers_fail_the_sync_until_the_command_that_it_names_has_run(home, session):
    collection().upsert(
        ids=["note"], documents=["Bake bread at 220 degrees."], metadatas=[{"wing": "kitchen"}]
    )
    save_index(home.palace)
    damage_index(home.palace, "drift")
    before = drawers()
    for _ in range(2):
        (error,) = sync(code=3).errors
        assert "cannot find 1 of" in error and "`mempalace-opencode verify --repair`" in error
    assert [(d["kind"], d["drawer_id"]) for d in home.json("verify", code=1)["differences"]] == [
        ("drawer has no vector", "note")
    ]
    assert "agree" in home.cli("verify", "--repair").stdout
    sync()
    assert (drawers(), best(home, "oven temperature")) == (before, "Bake bread at 220 degrees.")


def test_verify_finds_and_mends_vectors_that_are_wrong_in_a_whole_file(home, session):
    let_go(home.palace)
    data = next(home.palace.glob("*/data_level0.bin"))
    content = bytearray(data.read_bytes())
    content[132 : 132 + 384 * 4] = bytes(384 * 4)
    data.write_bytes(content)
    assert "Mended 2 differences" in home.cli("verify", "--repair").stderr
    assert "cents" in best(home, "money")


def test_a_held_palace_is_reported_and_mended_later(home, session):
    damage_index(home.palace, "drift")
    hold = "import sys; from mempalace.palace import mine_palace_lock as l\nwith l(sys.argv[1]): input('held\\n')"
    holder = home.start(sys.executable, "-c", hold, home.palace, stdin=subprocess.PIPE)
    holder.stdout.readline()
    errors = sync(code=3).errors
    holder.communicate("\n")
    assert "held by PID" in errors[0] and "verify --repair" in errors[1]
    assert sync().embedded == 2


def test_a_backfill_builds_hallways_and_a_live_turn_does_not(home, store):
    session = store.talk("Who calls whom?", "`CartStore` calls `OrderView`.")
    store.turn(session, "Really?", "`OrderView` is called by `CartStore`.")
    sync()
    assert [(h["entity_a"], h["entity_b"], h["co_occurrence_count"]) for h in list_hallways()] == [
        ("CartStore", "OrderView", 2)
    ]
    store.turn(session, "Still?", "`CartStore` still calls `OrderView`.")
    sync(sessions=[session], unattended=True)
    assert list_hallways()[0]["co_occurrence_count"] == 2
    sync()
    assert list_hallways()[0]["co_occurrence_count"] == 3


@pytest.mark.parametrize("option", [{"wing": "shop"}, {"limit": 3}])
def test_the_daemon_refuses_the_options_that_it_would_ignore(home, store, option):
    store.talk("one", "two")
    job = {"source": str(home.store), "source_adapter": "opencode", "wing": None, "limit": 0}
    result = execute_job("mine", job | option)
    ((name, value),) = option.items()
    assert (result["exit_code"], drawers()) == (2, [])
    assert f"Run: mempalace-opencode sync {home.store} --{name} {value}" in result["stderr"]
    assert execute_job("mine", job)["success"] and len(drawers()) == 1
