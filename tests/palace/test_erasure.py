"""After an erasure no file has a byte of the removed text, and the rest of the palace is as it was."""

import json
import shutil
import subprocess
import sys
import threading
from argparse import Namespace
from types import SimpleNamespace

import pytest
from mempalace.cli import cmd_compress
from mempalace.config import MempalaceConfig
from mempalace.hallways import list_hallways
from mempalace.palace import get_collection
from mempalace.palace_graph import entity_tunnels_for_wing, list_tunnels
from mempalace.repair import REPAIR_TEMP_COLLECTION

from mempalace_source_opencode.errors import Failure
from mempalace_source_opencode.palace.access import open_closets, open_to_read, open_to_write
from mempalace_source_opencode.palace.erasure import erase_remains
from mempalace_source_opencode.palace.hallways import build_hallways
from mempalace_source_opencode.palace.private import remains, scrub

from ..helpers.palace import fill, vector_of
from ..helpers.pipeline import having, let_go, sync

in_files = pytest.mark.parametrize("back_end", ["chroma", "sqlite_exact"], indirect=True)
# Chroma's word index has every three characters in a row.
SECRETS = ("quokkaword", "Zebutitle", "ZebuStore", "/srv/yakfolder", "秘密话")
TEXT = "We decided that quokkaword is the 秘密话, so ZebuStore uses it. " * 12


def copy_folder(home, source, target):
    """In another process, since closing a database's file here would drop this one's locks."""
    home.run(sys.executable, "-c", "import shutil, sys; shutil.copytree(*sys.argv[1:])", source, target)


def leaks(home):
    files = [file for file in home.palace.parent.rglob("*") if file.is_file() and file.name != "config.json"]
    # In a process of its own: closing a file here would drop this process's locks on it.
    script = "import sys; found = b''.join(open(file, 'rb').read() for file in sys.argv[2:]); "
    script += "print(*(word for word in sys.argv[1].split() if word.encode() in found))"
    return sorted(home.run(sys.executable, "-Xutf8", "-c", script, " ".join(SECRETS), *files).stdout.split())


def add_secrets(home, count=6, **metadata):
    fields = {
        "title": "Zebutitle",
        "directory": "/srv/yakfolder",
        "entities": "ZebuStore;OrderView",
        **metadata,
    }
    return [row.id for row in fill(home.palace, "gone", count, text=TEXT, **fields)]


def contents(home):
    drawers = open_to_read(str(home.palace))
    rows = sorted(drawers.scan(None, texts=True))
    assert not drawers.without_vectors()
    for drawer_id, vector in drawers.vectors([row.id for row in rows]).items():
        assert vector == pytest.approx(vector_of(drawer_id), abs=1e-5)
    assert (
        drawers.nearest(vector_of("kept_3"), 1)[0][0].id
        == drawers.matching("keptx3", 1)[0][0].id[:6]
        == "kept_3"
    )
    return rows


@pytest.fixture
def removed(home, back_end):
    """What the palace should have, once some secret drawers have come and gone."""
    fill(home.palace, "kept", 20)
    secret = add_secrets(home)
    fill(home.palace, "kept", 9, start=20)
    open_to_write(str(home.palace)).remove(secret)
    return contents(home)


@in_files
def test_nothing_stays_of_drawers_from_before_and_after_a_save_of_the_index(home, back_end):
    early = add_secrets(home)
    fill(home.palace, "kept", 1000 if back_end == "chroma" else 30)
    late = add_secrets(home, start=6)
    open_to_write(str(home.palace)).remove(early + late)
    before = contents(home)
    assert "quokkaword" in leaks(home)
    assert erase_remains(str(home.palace), ["gone"]) is None
    assert leaks(home) == []
    assert contents(home) == before
    fill(home.palace, "later", 3)
    assert len(contents(home)) == len(home.drawers()) == len(before) + 3


@pytest.mark.parametrize("others", [0, 5])
def test_a_new_vector_index_keeps_no_stray_memory(home, others):
    palace = str(home.palace)
    fill(palace, "kept", others)
    open_to_write(palace).remove(add_secrets(home))
    data = next(home.palace.glob("*/data_level0.bin"))
    shutil.copytree(data.parent, f"{data.parent}.drift-1")
    for file in home.palace.glob("*/data_level0.bin"):
        file.write_bytes(TEXT.encode().rjust(file.stat().st_size))
    erase_remains(palace, ["gone"])
    assert leaks(home) == []
    blanked = data.stat().st_mtime_ns
    let_go(palace)
    assert len(open_to_read(palace).nearest(vector_of("kept_1"), 9)) == len(home.drawers()) == others
    assert data.stat().st_mtime_ns == blanked


@in_files
def test_closets_hallways_tunnels_and_the_write_log_lose_it_too(home, back_end):
    palace = str(home.palace)
    fill(palace, "kept", 4, entities="CartStore;OrderView")
    secret = add_secrets(home, 4) + add_secrets(home, 3, start=4, wing="only")
    survivor = fill(palace, "gone", 1, start=9, title="Zebutitle")[0]
    cmd_compress(Namespace(palace=palace, config=None, wing=None, dry_run=False))
    build_hallways(palace, {"w": 9, "only": 3})
    assert entity_tunnels_for_wing("w", list_hallways(), min_count=1)
    delete = (
        "from mempalace import mcp_server as s; s._acquire_mcp_writer_lock(); s.tool_delete_drawer('gone_0')"
    )
    home.run(sys.executable, "-c", delete)
    cmd_compress(Namespace(palace=palace, config=None, wing=None, dry_run=False))
    log = home.palace.parent / "wal/write_log.jsonl"
    assert "Zebutitle" in log.read_text("utf-8")
    entries = len(log.read_text("utf-8").splitlines())

    drawers = open_to_write(palace)
    drawers.remove(secret)
    drawers.update([survivor._replace(metadata={"title": "[masked]"})])
    assert erase_remains(palace, ["gone"]) is None
    assert leaks(home) == []
    closets = {row.id: row for row in open_closets(palace).scan(None)}
    assert sorted(closets) == ["gone_9", "kept_0", "kept_1", "kept_2", "kept_3"]
    assert closets["gone_9"].metadata["title"] == "[masked]"
    assert [(h["entity_a"], h["entity_b"]) for h in list_hallways()] == [("CartStore", "OrderView")]
    assert list_tunnels() == []
    assert len([json.loads(line) for line in log.read_text("utf-8").splitlines()]) == entries


@in_files
def test_backups_are_named_and_left_alone(home, removed):
    let_go(home.palace)
    backup = home.palace.with_name("palace.backup")
    copy_folder(home, home.palace, backup)
    assert erase_remains(str(home.palace), ["never_filed"]) is None
    assert erase_remains(str(home.palace), ["gone", "kept"]).endswith(f": {backup}")
    shutil.rmtree(backup)
    assert leaks(home) == []


def test_the_copy_of_an_interrupted_repair_is_named(home):
    palace, name = str(home.palace), REPAIR_TEMP_COLLECTION
    fill(palace, "kept", 1)
    copy = get_collection(palace, name, _skip_name_check=True)
    copy.upsert(
        ids=["1"],
        documents=[TEXT],
        metadatas=[{"source_file": "opencode://gone"}],
        embeddings=[vector_of("1")],
    )
    assert name in erase_remains(palace, ["gone"])
    assert erase_remains(palace, ["kept"]) is None


@pytest.mark.parametrize("back_end", ["pgvector"], indirect=True)
def test_postgresql_gets_advice_that_works(home, removed):
    import psycopg

    advice = erase_remains(str(home.palace), ["gone"])
    with psycopg.connect(MempalaceConfig().pgvector_dsn, autocommit=True) as server:
        server.execute(advice.split("`")[1])
    assert contents(home) == removed


@in_files
def test_a_full_disk_stops_it_before_it_starts(home, removed, monkeypatch):
    with monkeypatch.context() as patch, pytest.raises(Failure, match=r"too full to .*needs \d+ MB"):
        patch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=(4 << 20) + 1000))
        erase_remains(str(home.palace), ["gone"])
    assert contents(home) == removed


@in_files
def test_a_reader_that_never_lets_go_is_reported(home, removed, monkeypatch):
    monkeypatch.setattr(remains, "PATIENCE", 0.2)
    hold = "import sqlite3, sys; db = sqlite3.connect(sys.argv[1]); db.execute('BEGIN'); "
    hold += "db.execute('SELECT * FROM collections').fetchall(); input('reading\\n')"
    reader = home.start(
        sys.executable, "-c", hold, next(home.palace.glob("*.sqlite3")), stdin=subprocess.PIPE
    )
    reader.stdout.readline()
    with pytest.raises(Failure, match=r"still in .*sqlite3"):
        remains.scrub_database(str(home.palace))
    reader.communicate("\n")
    assert erase_remains(str(home.palace), ["gone"]) is None
    assert (leaks(home), contents(home)) == ([], removed)


SEARCHER = """
import select, sys
from mempalace.palace import get_collection
drawers = get_collection(sys.argv[1], create=False, read_only=True)
vector = [float(x) for x in drawers.get(ids=["kept_3"], include=["embeddings"]).embeddings[0]]
print("open", flush=True)
while not select.select([sys.stdin], [], [], 0.01)[0]:
    assert drawers.query(query_embeddings=[vector], n_results=1).documents == [["Passage keptx3 of many."]]
get_collection(sys.argv[1]).upsert(ids=["theirs"], documents=["Theirs."], embeddings=[vector])
"""


@pytest.mark.skipif(sys.platform == "win32", reason="selects on a pipe")
@in_files
def test_readers_in_this_process_and_another_carry_on(home, removed):
    palace, done, found = str(home.palace), threading.Event(), []
    other = home.start(sys.executable, "-c", SEARCHER, palace, stdin=subprocess.PIPE)
    other.stdout.readline()
    erase_remains(palace, ["gone"])
    # Opening the palace after any other process has written closes it in this one, so here only the rewrite runs.
    drawers = open_to_read(palace)

    def search():
        while not done.wait(0.002):
            try:
                found.append(drawers.nearest(vector_of("kept_3"), 1)[0][0].id)
            except Failure as error:
                found.append(error)

    thread = threading.Thread(target=search)
    thread.start()
    try:
        for _ in range(5):
            remains.scrub_database(palace)
    finally:
        done.set()
        thread.join()
    assert set(found) == {"kept_3"}
    assert (leaks(home), contents(home)) == ([], removed)
    assert (other.communicate("\n")[1], other.returncode) == ("", 0)
    assert len(list(open_to_read(palace).scan(None))) == len(removed) + 1


# A cache of a few pages makes SQLite write to the file long before it commits, as it does in a large palace.
KILLED = """
import itertools, os, runpy, sqlite3, sys
db, steps, last = sqlite3.connect(sys.argv[2], isolation_level=None), itertools.count(), int(sys.argv[3])
db.execute("PRAGMA cache_size = 4")
db.set_progress_handler(lambda: next(steps) == last and os._exit(9), 1)
runpy.run_path(sys.argv[1])["scrub"](db)
print(next(steps))
"""


@in_files
def test_a_kill_at_any_point_leaves_the_palace_whole(home, removed, tmp_path):
    let_go(home.palace)
    file = next(home.palace.glob("*.sqlite3"))
    copy_folder(home, home.palace, tmp_path / "before")

    def run(last, **options):
        let_go(home.palace)
        shutil.rmtree(home.palace)
        shutil.copytree(tmp_path / "before", home.palace)
        return home.run(sys.executable, "-S", "-c", KILLED, scrub.__file__, file, last, **options)

    steps = int(run(-1).stdout)
    for last in [*range(1, steps, steps // 10), steps - 2]:
        run(last, code=9)
        open_to_write(str(home.palace))
        assert contents(home) == removed
        check = "import sqlite3, sys; print(*sqlite3.connect(sys.argv[1]).execute('PRAGMA integrity_check'))"
        assert home.run(sys.executable, "-S", "-c", check, file).stdout == "('ok',)\n"
    run(steps // 2, code=9)
    assert erase_remains(str(home.palace), ["gone"]) is None
    assert (leaks(home), contents(home)) == ([], removed)


@in_files
def test_forget_and_a_new_masking_rule_leave_nothing_in_the_palace(home, store, back_end):
    forgotten = store.talk("What is the 秘密话?", "`ZebuStore` and `OrderView` say.")
    store.turn(forgotten, "And then?", "`ZebuStore` calls `OrderView`.")
    store.event(forgotten, title="Zebutitle")
    masked = store.talk("Log in for me.", "I used quokkaword, and amberfox worked.")
    store.turn(masked, "Thanks.", "Done.")
    sync()
    cmd_compress(Namespace(palace=str(home.palace), config=None, wing=None, dry_run=False))
    assert set(leaks(home)) >= {"ZebuStore", "Zebutitle", "quokkaword", "秘密话"}
    assert list_hallways()
    home.cli("forget", forgotten, "--yes")
    assert leaks(home) == ["quokkaword"]
    home.configure(host=home.host, redact_patterns=["quokka[w]ord"])
    # The text is not replaced before a run takes up its conversation, so only that one may count it as erased.
    sync(export_only=True)
    sync(sessions=[store.talk("Another.", "Yes.")])
    sync()
    assert leaks(home) == []
    assert having("amberfox")
    assert len(list(open_closets(str(home.palace)).scan(None))) == 1
