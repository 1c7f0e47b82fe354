"""Several layers hold one conversation, and one of them is poorer, partial or damaged."""

import json
import os
import re
import sqlite3
from contextlib import closing
from pathlib import PurePosixPath, PureWindowsPath

import pytest

from mempalace_source_opencode.stores import trees
from mempalace_source_opencode.stores.catalog import Catalog
from mempalace_source_opencode.support.atomic import stamp
from mempalace_source_opencode.support.locations import Places, sqlite_uri
from mempalace_source_opencode.transcripts.folder import Folder

from ..helpers.home import WINDOWS
from ..helpers.pipeline import sync
from ..helpers.released import released
from ..helpers.store import tool

IMPORTED = "v1.1.65-then-1.2.27-then-1.19.5"


def exported(**options):
    """What each conversation's standing exchanges hold."""
    sync(export_only=True, **options)
    return {
        transcript.header.id: [(e.blocks, e.files, e.commands, e.errors) for e in transcript.exchanges]
        for transcript in map(Folder(Places.of()).load, Folder(Places.of()).ids())
    }


def start_again(home):
    for file in home.transcripts.iterdir():
        file.unlink()


def imported_ids(store):
    return ",".join(f"'{file.stem}'" for file in store.glob("storage/message/*/*.json"))


def change(store, script):
    with closing(sqlite3.connect(store / "opencode.db")) as database:
        database.executescript(script)


@pytest.fixture
def patched(store):
    session = store.session()
    patch = {"type": "patch", "files": ["/work/shop-api/by-shell.py"]}
    failing = tool("bash", "error: no rule", command="make")
    store.turn(session, "Fix it.", patch, tool("edit", filePath="edited.py"), failing, "Fixed.")
    return session


@pytest.mark.parametrize("history", ["synced before", "first sync", "thinned by 0.1.0", "old rows dropped"])
def test_the_migration_to_2x_takes_nothing_away(home, store, patched, history):
    before = exported()[patched]
    assert before[0][1] == ["by-shell.py", "edited.py"]
    store.migrate()
    if history in ("first sync", "thinned by 0.1.0"):
        start_again(home)
    if history == "thinned by 0.1.0":
        released(home, "export")
        assert Folder(Places.of()).load(patched).exchanges[0].files == ["edited.py"]
    if history == "old rows dropped":
        store.db.executescript(
            "DELETE FROM session; UPDATE session_message SET data = json_remove(data, '$.content[1]', '$.content[1]')"
        )
    assert exported()[patched] == before
    store.turn(patched, "More.", "Done.")
    assert exported()[patched][:1] == before


def test_an_undo_after_the_migration_is_not_filled_from_the_old_rows(store, patched):
    exported()
    store.migrate()
    store.undo(patched, store.messages(patched)[0])
    exported()
    store.turn(patched, "Again.", "Done.")
    assert [blocks[0].text for blocks, *_ in exported()[patched]] == ["Again."]


@pytest.mark.parametrize(
    "missing",
    [
        "part WHERE message_id IN ({})",
        "part WHERE message_id IN ({}) AND data LIKE '%\"text\"%'",
        "message WHERE id IN ({})",
        'message WHERE id IN ({}) AND data LIKE \'%"role":"user"%\'',
    ],
)
def test_half_an_import_is_made_up_from_the_tree(home, missing):
    store = home.unpack(IMPORTED)
    whole = exported()
    start_again(home)
    change(store, f"PRAGMA foreign_keys=ON; DELETE FROM {missing.format(imported_ids(store))}")
    assert exported() == whole


def damage(store, kind, filling):
    """Overwrites one file of the conversation that has the word `dogwoodold`, and returns it."""
    part = next(p for p in store.glob("storage/part/*/*.json") if b"dogwoodold" in p.read_bytes())
    ids = json.loads(part.read_bytes())
    pattern = {
        "part": f"part/{ids['messageID']}/{part.name}",
        "message": f"message/*/{ids['messageID']}.json",
        "session": f"session/*/{ids['sessionID']}.json",
    }[kind]
    (file,) = (store / "storage").glob(pattern)
    file.write_bytes(filling)
    return file, ids["sessionID"]


@pytest.mark.parametrize("kind", ["part", "message", "session"])
@pytest.mark.parametrize(
    ("name", "synced"), [("v1.1.65-json", True), ("v1.1.65-json", False), (IMPORTED, False)]
)
def test_one_damaged_file_is_named_once_and_costs_only_itself(home, name, synced, kind):
    store = home.unpack(name)
    whole = exported()
    if not synced:
        start_again(home)
    file, session = damage(store, kind, b"" if synced else b"\0" * 300)
    (note,) = sync(export_only=True).notes
    assert str(file) in note
    assert sync(export_only=True, limit=1000).notes == []
    if (name, synced, kind) == ("v1.1.65-json", False, "part"):
        del whole[session][0][0][0]
    found = exported()
    if (name, synced, kind) == ("v1.1.65-json", False, "session"):
        assert "elderundone" in str(found[session].pop())  # Only that file knew of the undo.
    assert found == whole
    assert Folder(Places.of()).load(session).set_aside == []


@pytest.mark.parametrize(
    "script",
    [
        "DROP TABLE session_message; CREATE TABLE session_message (other)",
        "DROP TABLE session_message; CREATE VIEW session_message AS SELECT * FROM nowhere",
        "INSERT INTO session_message SELECT id, id, 'user', 0, 1, 1, 'not JSON' FROM session",
    ],
)
def test_an_unreadable_session_message_table_hides_nothing(store, patched, script):
    store.db.executescript(script)
    assert re.search("session_message|damage in message", str(sync(export_only=True)))
    assert len(exported()[patched]) == 1


def test_unknown_2x_tables_are_an_error_beside_good_1x_tables(store, patched):
    store.migrate()
    store.db.execute("ALTER TABLE session_message RENAME COLUMN data TO body")
    assert "session_v2" in sync(export_only=True, code=3).errors[0]
    assert Folder(Places.of()).load(patched).exchanges


@pytest.mark.parametrize("table", ["message", "session_message"])
def test_a_layer_with_lasting_damage_leaves_the_other(store, patched, table):
    store.migrate()
    store.db.execute(f"UPDATE {table} SET data = 'not JSON'")
    assert patched in sync(export_only=True).notes[0]
    assert sync(export_only=True, limit=1000).notes == []
    assert [[block.text for block in blocks] for blocks, *_ in exported()[patched]] == [["Fix it.", "Fixed."]]


@pytest.mark.parametrize("synced", [True, False])
@pytest.mark.parametrize("junk", [b"{\xff\0", '{"type": "text", "role": 1, "text": 1}'])
@pytest.mark.parametrize("table", ["part", "message", "session_message"])
@pytest.mark.parametrize("word", ["two?", "two."])
def test_one_junk_row_is_named_and_costs_only_its_own_words(store, word, table, junk, synced):
    if table == "session_message":
        store.migrate()
    session = store.session()
    for turn in ("one", "two", "three"):
        store.turn(session, f"{turn}?", {"type": "step-start"}, f"{turn}.")
    if synced:
        exported()
    damaged = store.messages(session)[2 + (word == "two.")]
    row = "message_id = ? AND data LIKE '%text%'" if table == "part" else "id = ?"
    store.db.execute(f"UPDATE {table} SET data = ? WHERE {row}", [junk, damaged])
    store.turn(session, "four?", "four.")
    (note,) = sync(export_only=True).notes
    assert damaged in note and session in note
    assert sync(export_only=True, limit=1000).notes == []
    expected = [[f"{turn}?", f"{turn}."] for turn in ("one", "two", "three", "four")]
    if not synced and table != "message":
        expected[1].remove(word)
    assert [[block.text for block in blocks] for blocks, *_ in exported()[session]] == expected


@pytest.mark.parametrize(
    "script",
    [
        "UPDATE message SET time_created = 'soon' WHERE rowid = 1",
        "UPDATE message SET time_updated = -1",
        "UPDATE part SET id = x'ff' WHERE rowid = 2",
        "UPDATE session SET revert = '{'",
        "INSERT INTO session (id, project_id, slug, directory, title, version, time_created, time_updated) "
        "SELECT '../x', project_id, '', '', '', '', 0, 0 FROM session",
    ],
)
def test_junk_beside_the_words_costs_none_of_them(home, store, patched, script):
    whole = exported()
    start_again(home)
    store.db.execute(script)
    assert exported()[patched][0][0] == whole[patched][0][0]


def test_a_layer_that_fails_for_now_is_tried_again(home, monkeypatch):
    store = home.unpack(IMPORTED)
    whole = exported()
    start_again(home)
    change(store, f"DELETE FROM part WHERE message_id IN ({imported_ids(store)})")
    with monkeypatch.context() as patch:
        patch.setattr(trees._Tree, "read", lambda *_: os.listdir(store / "unplugged"))
        assert exported(code=3) != whole
    assert exported() == whole


def watched_stamps(store):
    with Catalog([str(store)]) as catalog:
        return {path: stamp(path) for layer in catalog.layers for path in layer.watched()}


@pytest.mark.parametrize("name", ["v0.5.29-json", "v1.1.65-json"])
def test_any_change_in_a_small_tree_touches_a_watched_path(home, name):
    store = home.unpack(name)
    watched = watched_stamps(store).keys()
    read = [
        file
        for file in store.rglob("*.json")
        if {"session", "message", "part"} & {*file.relative_to(store).parts}
    ]
    assert len(read) > 50
    assert {*read, *(file.parent for file in read)} <= watched


def test_a_tree_that_has_not_changed_is_not_listed_again(home, monkeypatch):
    store = home.unpack("v1.1.65-json")
    sync()
    sync()
    with monkeypatch.context() as patch:
        patch.delattr(trees._Tree, "listings")
        assert sync().errors == []
    part = next(p for p in store.glob("storage/part/*/*.json") if b"dogwoodold" in p.read_bytes())
    part.write_bytes(part.read_bytes().replace(b"dogwoodold", b"edited"))
    assert sync().transcripts_written == 1


def test_a_large_tree_has_a_short_list_that_shows_new_and_running_turns(home, monkeypatch):
    store = home.unpack("v1.1.65-json")
    monkeypatch.setattr(trees, "_MOST_WATCHED", 10)
    running = min(store.glob("storage/message/*/*.json"))
    for path in (running, running.parent):
        os.utime(path, (4e9, 4e9))
    watched = watched_stamps(store)
    assert len(watched) < len(list(store.glob("storage/part/*/*")))
    assert {
        running,
        *store.glob(f"storage/part/{running.stem}/*"),
        *store.glob("storage/session/*/*"),
    } <= watched.keys()
    (store / "storage/part/msg_new").mkdir()
    assert {path: stamp(path) for path in watched} != watched


def test_a_unc_path_keeps_its_server_out_of_the_uris_host():
    assert sqlite_uri(PureWindowsPath(r"\\wsl$\Ubuntu\a #.db")) == "file:////wsl%24/Ubuntu/a%20%23.db"
    assert sqlite_uri(PureWindowsPath(r"C:\a.db")) == "file:///C:/a.db"


@pytest.mark.skipif(WINDOWS, reason="only POSIX takes a local path with two slashes")
def test_sqlite_opens_the_uri_of_a_unc_path(store):
    uri = sqlite_uri(PureWindowsPath(f"/{PurePosixPath(store.file)}"))
    with closing(sqlite3.connect(f"{uri}?mode=ro", uri=True)) as database:
        assert database.execute("SELECT count(*) FROM session").fetchone() == (0,)


@pytest.mark.parametrize("synced", [True, False])
def test_a_title_lost_to_damage_counts_as_excluded_unless_a_transcript_has_it(home, synced):
    store = home.unpack("v1.1.65-json")
    home.configure(exclude_titles=["diary"])
    if synced:
        exported()
    _, session = damage(store, "session", b"")
    assert ("may be excluded" not in str(sync(export_only=True).left_out)) == synced
    assert (session in exported()) == synced


@pytest.mark.parametrize("name", ["v0.5.29-json", "v1.1.65-json"])
def test_a_subagent_is_known_by_its_caller_when_its_own_file_is_damaged(home, name):
    store = home.unpack(name)
    whole = exported()
    start_again(home)
    children = [file for file in store.glob("*/**/ses_*.json") if b'"parentID"' in file.read_bytes()]
    assert children
    for file in children:
        file.write_bytes(b"")
    assert exported() == whole
