"""A damaged vector index is noticed and mended, and a full disk does not damage it."""

import sys
from contextlib import contextmanager
from types import SimpleNamespace

import pytest

from mempalace_source_opencode.errors import Failure, VectorsDamaged
from mempalace_source_opencode.palace.access import open_to_read, open_to_write
from mempalace_source_opencode.palace.private import chroma
from mempalace_source_opencode.palace.vectors import restore_vectors

from ..helpers.palace import damage_index, fill, save_index, small_disk, vector_of
from ..helpers.pipeline import collection, let_go

DAMAGE = ("drift", "header.bin", "data_level0.bin", "link_lists.bin", "index_metadata.pickle")


def made_up(text):
    """The vector that `fill` gave the drawer."""
    return vector_of(text.split()[1].replace("x", "_"))


def restore(palace, embed=made_up):
    embedder = SimpleNamespace(threads=1, batch=999, prepare=lambda: None)
    embedder.embed = lambda texts, _: list(map(embed, texts))

    @contextmanager
    def writing():
        yield open_to_write(str(palace))

    return restore_vectors(writing, embedder, ours_only=False)


def assert_all_are_found(palace, count):
    let_go(palace)
    drawers = open_to_read(str(palace))
    ids = [row.id for row in drawers.scan(None)]
    assert (len(ids), drawers.without_vectors(), drawers.has_sound_vectors()) == (count, set(), True)
    for drawer_id, vector in drawers.vectors(ids).items():
        assert vector == pytest.approx(vector_of(drawer_id), abs=1e-5)
    assert drawers.nearest(vector_of(ids[0]), 1)[0][0].id == ids[0]


def test_a_sound_index_is_never_taken_for_damaged(home):
    for round in range(3):
        fill(home.palace, "a", 120, start=100 * round)
        open_to_write(str(home.palace)).remove([f"a_{100 * round + n}" for n in range(1, 11)])
        assert_all_are_found(home.palace, 90 * round + 110)
        save_index(home.palace)
        assert_all_are_found(home.palace, 90 * round + 110)
    assert not list(home.palace.glob("*.drift-*"))


@pytest.mark.parametrize("how", DAMAGE)
def test_damage_is_noticed_and_mended_and_the_drawers_stay_as_they_are(home, how):
    fill(home.palace, "saved", 30, title="Kept")
    save_index(home.palace)
    fill(home.palace, "queued", 5)
    collection().update(ids=["saved_1"], metadatas=[{"wing": "moved"}], embeddings=[vector_of("saved_1")])
    before = sorted(open_to_read(str(home.palace)).scan(None, texts=True))
    assert_all_are_found(home.palace, 35)
    damage_index(home.palace, how)

    drawers = open_to_read(str(home.palace))
    with pytest.raises(VectorsDamaged, match="verify --repair"):
        drawers.nearest(vector_of("queued_1"), 1)
    assert drawers.matching("savedx7", 1)[0][0].id == "saved_7"
    assert sorted(drawers.scan(None, texts=True)) == before
    assert restore(home.palace) == 30
    assert_all_are_found(home.palace, 35)
    assert sorted(open_to_read(str(home.palace)).scan(None, texts=True)) == before


def test_a_later_save_does_not_hide_the_loss(home):
    fill(home.palace, "old", 30)
    save_index(home.palace)
    damage_index(home.palace, "drift")
    fill(home.palace, "new", 30)
    save_index(home.palace)
    assert open_to_read(str(home.palace)).without_vectors() == {f"old_{n}" for n in range(30)}


def test_gaps_that_another_writer_saved_over_are_found_by_reading_every_vector(home):
    fill(home.palace, "a", 30)
    save_index(home.palace)
    data = next(home.palace.glob("*/data_level0.bin"))
    data.write_bytes(data.read_bytes()[:20_000].ljust(data.stat().st_size, b"\0"))
    drawers = open_to_write(str(home.palace))
    assert (drawers.without_vectors(), drawers.has_sound_vectors()) == (set(), False)
    drawers.discard_vectors()
    assert restore(home.palace) == 30
    assert_all_are_found(home.palace, 30)


def test_what_is_edited_or_deleted_during_the_repair_stays_so(home):
    fill(home.palace, "a", 5)
    save_index(home.palace)
    damage_index(home.palace, "drift")

    def embed(text):
        collection().delete(ids=["a_1"])
        collection().upsert(ids=["a_2"], documents=["Edited."], embeddings=[vector_of("a_2")])
        return vector_of("stale") if "ax2" in text else made_up(text)

    assert restore(home.palace, embed) == 3
    assert_all_are_found(home.palace, 4)


# Chroma's queue and the database are written, and then the kernel ends the process inside the save.
KILLED_IN_THE_SAVE = """
import os, resource, signal, sys
from mempalace.palace import get_collection
drawers = get_collection(sys.argv[1])
drawers.count()
signal.signal(signal.SIGXFSZ, signal.SIG_DFL)
resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
resource.setrlimit(resource.RLIMIT_FSIZE, (int(sys.argv[2]),) * 2)
drawers.delete(ids=[f"absent_{n}" for n in range(1000)])
"""


@pytest.mark.skipif(sys.platform == "win32", reason="needs a limit on the size of files")
def test_a_kill_during_the_save_is_mended(home):
    # Wide vectors make the index, of 100 slots at first, larger than the database.
    wide = [vector_of(f"a_{n}") * 8 for n in range(130)]
    rows = fill(home.path / "unused", "a", 130)
    open_to_write(str(home.palace)).add(rows[:120], wide[:120])
    save_index(home.palace)
    open_to_write(str(home.palace)).add(rows[120:], wide[120:])
    let_go(home.palace)
    home.run(
        sys.executable,
        "-c",
        "import sqlite3, sys; sqlite3.connect(sys.argv[1]).execute('VACUUM')",
        home.palace / "chroma.sqlite3",
    )
    limit = next(home.palace.glob("*/data_level0.bin")).stat().st_size + 20_000
    assert home.run(sys.executable, "-c", KILLED_IN_THE_SAVE, home.palace, limit, code=None).returncode < 0
    assert len(open_to_read(str(home.palace)).without_vectors()) == 130
    assert restore(home.palace, lambda text: made_up(text) * 8) == 120
    assert open_to_read(str(home.palace)).nearest(wide[7], 1)[0][0].id == "a_7"


@pytest.mark.parametrize("guarded", [True, False])
def test_a_disk_that_is_too_full_for_the_save(home, monkeypatch, guarded):
    """Without our check, as for any other writer, the disk really ruins the index."""
    with small_disk(home.palace, 16) as leave:
        fill(home.palace, "a", 100)
        save_index(home.palace)
        fill(home.palace, "b", 990)
        leave(400_000)
        with monkeypatch.context() as patch, pytest.raises(Failure) as refusal:
            if not guarded:
                patch.setattr(chroma, "require_room", lambda *_: None)
            fill(home.palace, "c", 20)
        assert ("too full to write" in str(refusal.value)) == guarded
        assert "Nothing is lost" not in str(refusal.value)
        leave(16 << 20)
        let_go(home.palace)
        assert bool(open_to_read(str(home.palace)).without_vectors()) != guarded
        assert restore(home.palace) == (0 if guarded else 100)
        assert_all_are_found(home.palace, 1090 if guarded else 1110)
        let_go(home.palace)
