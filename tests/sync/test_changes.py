"""What happens in OpenCode, and to the palace and our own files, between two syncs."""

import json
import shutil
import sys
from contextlib import closing
from unittest import mock

import pytest

from mempalace_source_opencode.palace import drawers as drawer_format
from mempalace_source_opencode.stores import decoding
from mempalace_source_opencode.sync import sharing
from mempalace_source_opencode.transcripts.folder import Folder

from ..helpers.pipeline import collection, drawers, having, let_go, paragraphs, sync, texts
from ..helpers.store import Store, text, tool


@pytest.fixture
def session(store):
    session = store.talk("first?", "first.")
    store.turn(session, "second?", "second.")
    sync()
    return session


BOTH = ["> first?\n\nfirst.", "> second?\n\nsecond."]


def test_growth_embeds_only_the_new_text(store):
    session = store.talk("Tell me.", paragraphs("old", 6))
    sync()
    store.turn(session, "More?", "new")
    report = sync()
    assert (report.embedded, report.drawers_written, report.drawers_removed) == (1, 1, 0)
    store.message(session, "assistant", "and newer")
    report = sync()
    assert (report.embedded, report.drawers_removed, len(having("More?"))) == (1, 1, 1)


@pytest.mark.parametrize("counts_events", [True, False])
def test_edits_and_deleted_messages_with_the_clock_set_back(store, session, counts_events):
    def changed():
        if not counts_events:
            store.db.execute("DELETE FROM event_sequence")
        sync()
        return texts()

    changed()
    store.clock -= 10**8
    store.edit(session, store.messages(session)[1], "edited.")
    assert changed() == ["> first?\n\nedited.", BOTH[1]]
    store.delete_message(session, store.messages(session)[3])
    assert changed() == ["> first?\n\nedited.", "> second?"]


def test_undo_and_redo(store, session):
    store.undo(session, store.messages(session)[2])
    sync()
    assert texts() == BOTH[:1]
    store.redo(session)
    sync()
    assert texts() == BOTH


def test_undo_from_a_part(store):
    session = store.session()
    store.turn(session, "Go.", "kept", "undone")
    reply = store.messages(session)[1]
    (part,) = store.db.execute("SELECT max(id) FROM part WHERE message_id = ?", [reply]).fetchone()
    store.undo(session, reply, partID=part)
    sync()
    assert texts() == ["> Go.\n\nkept"]


def test_rename_and_move_embed_nothing(store, session):
    store.event(session, title="Renamed")
    store.move(session, "/work/blog")
    assert sync().embedded == 0
    assert {(d["title"], d["wing"], d["directory"]) for d in drawers()} == {("Renamed", "blog", "/work/blog")}


def test_an_import_row_by_row_with_old_times(store, session):
    store.add_rows(session, {"role": "user", "time": {"created": 1_600_000_000_000}}, [text("imported")])
    sync()
    assert having("imported")[0]["filed_at"].startswith("2020-09-1")


def test_ids_that_wrapped_do_not_change_the_order(home, store):
    store.clock = 26 * 2**36 - 3500
    session = store.talk("before?", "before.")
    store.turn(session, "after?", "after.")
    assert store.messages(session) != sorted(store.messages(session))
    sync()
    assert [d["text"][:5] for d in sorted(drawers(), key=lambda d: d["chunk_index"])] == ["> bef", "> aft"]


def test_a_streaming_reply_holds_back_only_itself(store, session):
    store.message(session, "user", "third?")
    store.message(session, "assistant", "step one", tool("bash", command="ls"), "half a sen", finished=False)
    sync()
    assert texts() == [*BOTH, "> third?\n\nstep one\n\nRan: ls"]
    store.turn(session, "fourth?", "fourth.")
    sync()
    assert having("half a sen")


def test_a_turn_shared_by_forks_stays_until_the_last_undoes_it(store, session):
    fork = store.fork(session)
    fork_of_fork = store.fork(fork)
    assert sync().embedded == 0
    for undoing, owner in ((session, fork), (fork, fork_of_fork), (fork_of_fork, None)):
        store.undo(undoing, store.messages(undoing)[2])
        sync()
        assert [drawer["session_id"] for drawer in having("second")] == ([owner] if owner else [])


def test_a_stale_copy_of_the_store_adds_nothing_and_takes_nothing(home, store, session):
    backup = home.path / "backup.db"
    store.db.execute("VACUUM INTO ?", [str(backup)])
    store.undo(session, store.messages(session)[2])
    store.turn(session, "third?", "third.")
    sync()
    sync(backup)
    assert texts() == [BOTH[0], "> third?\n\nthird."]


def test_a_moved_store_is_followed(home, store, session):
    store.close()
    with closing(Store(shutil.move(home.store, home.path / "moved"), clock=store.clock)) as moved:
        assert sync(moved.file).embedded == 0
        moved.delete_message(session, moved.messages(session)[3])
        sync(moved.file)
    assert texts() == [BOTH[0], "> second?"]


def test_channel_databases_and_the_named_one_are_read_together(home, store, monkeypatch):
    store.talk("main", "ok")
    for number, (folder, name) in enumerate([(home.store, "opencode-dev.db"), (home.path, "my #1 db?")], 1):
        with closing(Store(folder, name, clock=store.clock + number * 10**6)) as other:
            other.talk(name, "ok")
    monkeypatch.setenv("OPENCODE_DB", str(other.file))
    assert sync().conversations == 3


def test_a_deleted_pruned_or_missing_store_erases_nothing(home, store, session):
    other = store.talk("other?", "other.")
    sync()
    before = texts()
    store.delete(other)
    store.db.execute("DELETE FROM message")
    sync()
    shutil.rmtree(home.store)
    assert "No OpenCode history" in sync().notes[0]
    assert texts() == before


def test_on_delete_forget_removes_a_conversation_but_not_a_whole_store(home, store, session):
    home.configure(on_delete="Forget")
    fork = store.fork(session)
    store.turn(session, "own?", "own.")
    sync()
    store.delete(session)
    sync(sessions=[session], unattended=True)
    assert texts() == BOTH
    assert [file.stem for file in home.transcripts.iterdir()] == [fork]

    store.delete(fork)
    assert "looks like an accident" in sync(code=3).errors[0]
    store.talk("fresh?", "fresh.")
    sync()
    sync()
    assert len(texts()) == 3


def test_the_users_moves_and_deletions_survive_growth_and_a_new_cut(home, store):
    session, other = store.talk("Tell me.", paragraphs("part", 3)), store.talk("short?", "short.")
    sync()
    collection().delete(ids=[having("part002")[0]["id"]])
    collection().update(ids=[having("short?")[0]["id"]], metadatas=[{"wing": "mine", "room": "kept"}])
    for grown in (session, other):
        store.message(grown, "assistant", "Also this.", tool("bash", command="make"))

    def check():
        assert not having("part002")
        assert len(having("part001")) == len(having("short?")) == 1
        assert len(having("Also this.")) == 2
        assert [(d["wing"], d["room"]) for d in having("short?")] == [("mine", "kept")]

    sync()
    check()
    shutil.rmtree(home.state)
    home.configure(host={"chunk_size": 1200})
    sync()
    check()


@pytest.mark.parametrize("is_recorded", [False, True])
def test_the_users_deletions_and_edits_survive_a_new_masking_rule(home, store, is_recorded):
    def paragraph(word):
        return f"{word} falcon-77 " + " ".join(f"{word}{number}" for number in range(70))

    session = store.talk("Tell me.", "\n\n".join(map(paragraph, ("kept", "gone", "typo", "last"))))
    sync()
    collection().delete(ids=[having("gone1 ")[0]["id"]])
    edit = {"last_modified": "2030-01-01T00:00:00"}
    collection().update(ids=[having("typo1 ")[0]["id"]], documents=["My own wording."], metadatas=[edit])
    if is_recorded:
        store.event(session, title="Renamed")
        sync()
    home.configure(redact_patterns=[r"falcon-\d+"])
    for more in ("Also this.", "And that."):
        sync()
        assert [len(having(word)) for word in ("kept1 ", "gone1 ", "typo1 ", "last1 ", "My own")] == [
            1,
            0,
            0,
            1,
            1,
        ]
        store.message(session, "assistant", more)
    sync()
    assert having("And that.") and not having("falcon")
    home.cli("verify")


def test_a_deleted_palace_is_refilled_within_the_runs_scope_and_never_by_the_timer(home, store, session):
    sync(home.unpack("v1.2.27", home.path / "other"))
    store.talk("blog?", "blog.", directory="/work/blog")
    sync()
    let_go(home.palace)
    shutil.rmtree(home.palace)
    shutil.rmtree(home.store)
    sync(unattended=True)
    assert not home.palace.exists()
    sync(projects=["/work/shop-api"])
    assert texts() == BOTH
    sync()
    assert len(texts()) == 3


def test_a_palace_put_back_from_a_backup_catches_up(home, store, session):
    shutil.copytree(home.palace, home.path / "backup")
    store.turn(session, "third?", "third.")
    sync()
    let_go(home.palace)
    shutil.rmtree(home.palace)
    shutil.move(home.path / "backup", home.palace)
    assert home.json("sync")["embedded"] == 1
    assert len(home.drawers()) == 3


@pytest.mark.parametrize("damage", ["lost", "emptied", "rubbish", "torn", "cut short", "later"])
def test_a_lost_or_damaged_state_costs_only_a_scan(home, store, session, damage):
    (file,) = home.state.rglob("state.sqlite3")
    image = file.read_bytes()
    file.unlink()
    contents = {
        "emptied": b"",
        "rubbish": b"rubbish" * 999,
        "torn": image[:12288].ljust(len(image), b"\xff"),
        "cut short": image[:8192],
        "later": image[:63] + b"\x09" + image[64:],
    }
    if damage in contents:
        file.write_bytes(contents[damage])
    assert not home.json("status")["errors"]
    store.undo(session, store.messages(session)[2])
    report = sync()
    assert (report.embedded, report.drawers_written, texts()) == (0, 0, BOTH[:1])


def test_a_new_drawer_format_reuses_the_vectors(store, session, monkeypatch):
    before = {drawer["id"] for drawer in drawers()}
    body_id = drawer_format._body_id
    monkeypatch.setattr(drawer_format, "FORMAT", 99)
    monkeypatch.setattr(drawer_format, "_body_id", lambda scope, body: body_id(scope, body) + "x")
    assert (sync(limit=9).embedded, texts()) == (0, BOTH)
    assert before.isdisjoint(drawer["id"] for drawer in drawers())


def test_filters_never_hide_the_rest(store):
    old = store.talk("old", "ok")
    middle = store.clock
    for word in ("newer", "newest"):
        store.talk(word, "ok", directory="/work/blog")
    child = store.talk("child", "ok", parent=old)
    steps = [({"limit": 1}, "newest"), ({"since": middle + 1}, "newer"), ({}, "old")]
    for count, (filters, word) in enumerate(
        [*steps, ({"include_subagents": True, "sessions": [child]}, "child")], 1
    ):
        sync(**filters)
        assert len(texts()) == count
        assert having(f"> {word}\n")
    sync()
    assert having("child")


def test_changed_settings_reach_what_is_filed(home, store, session):
    store.talk("acme", "ok", directory="/clients/Acme/api")
    diary = store.talk("diary", "ok", title="[Private] notes")
    store.talk("child", "ok", parent=session)
    store.talk("diary's child", "ok", parent=diary)
    home.configure(include_subagents=True)
    sync()
    assert len(texts()) == 6
    home.configure(include_subagents=True, exclude_projects=["acme"], exclude_titles=["[private]"])
    sync()
    assert texts() == ["> child\n\nok", *BOTH]
    home.configure()
    sync()
    assert len(texts()) == 4
    assert not having("child")


IDLE = """
import sys
from mempalace_source_opencode.cli import main
main(["sync", "--quiet"], standalone_mode=False)
print(sorted({"chromadb", "onnxruntime", "tokenizers", "sqlalchemy", "filelock"} & sys.modules.keys()))
"""


def test_a_sync_with_nothing_to_do_loads_no_model_palace_or_lock(home):
    home.unpack("v1.19.5-hot-wal")
    home.cli("sync")
    home.cli("sync")
    for _ in range(2):
        assert home.run(sys.executable, "-c", IDLE).stdout == "[]\n"
    with closing(Store(home.store)) as store:
        store.talk("awake?", "awake.")
        assert home.json("sync")["drawers_written"] == 1


def test_unknown_parts_and_columns_are_counted_and_passed_over(store):
    store.db.execute("ALTER TABLE part ADD COLUMN colour text")
    store.turn(store.session(), "Go.", {"type": "hologram", "text": {"x": 1}, "state": 3}, "Done.")
    report = sync()
    assert report.parts_left_out == {"unknown column part.colour": 1, "unknown part type hologram": 1}
    assert texts() == ["> Go.\n\nDone."]


@pytest.mark.parametrize("change", ["ALTER TABLE session RENAME TO session_v9", "DROP TABLE part"])
def test_an_unknown_layout_is_an_error_that_says_so(home, store, change):
    store.talk("one", "two")
    store.db.execute(change)
    assert "Upgrade mempalace-source-opencode" in home.cli("sync", code=1).stderr


def test_huge_rows_are_streamed_and_text_past_the_limit_is_passed_over(store, monkeypatch):
    bulk = 'x\\"' * (decoding.LARGE_ROW // 2)
    session = store.session()
    store.message(session, "user", "Regenerate.", summary={"diffs": [{"after": bulk}]})
    store.message(session, "assistant", tool("write", filePath="big.js", content=bulk), "Done.")
    wordy = store.talk("Say a lot.", bulk)
    monkeypatch.setattr(decoding, "MESSAGE_LIMIT", 1 << 20)
    (note,) = [note for note in sync().notes if "damage" in note]
    assert wordy in note
    assert texts() == ["> Regenerate.\n\nDone.\n\nChanged: big.js", "> Say a lot."]


@pytest.fixture
def export(home):
    return home.unpack("v1.19.5", home.path / "old") / "exports/ses_d28bdd462ffe3uTHTmr6I6LdMC.json"


@pytest.mark.parametrize(
    ("encoding", "start"), [("utf-8-sig", ""), ("utf-16", ""), ("utf-8", "Exporting session: x\n")]
)
def test_an_export_as_people_save_it(home, export, encoding, start):
    sync(export)
    before = texts()
    resaved = home.path / "Saved.JSON"
    resaved.write_text(start + export.read_text("utf-8"), encoding=encoding, newline="\r\n")
    let_go(home.palace)
    shutil.rmtree(home.palace)
    shutil.rmtree(home.data)
    sync(resaved)
    assert texts() == before


def test_a_sanitized_export_never_replaces_real_text(export):
    sync(export)
    before = texts()
    document = json.loads(export.read_text("utf-8"))
    document["info"]["time"]["updated"] += 1
    for part in (part for message in document["messages"] for part in message["parts"] if "text" in part):
        part["text"] = f"[redacted:text:{part['id']}]"
    export.write_text(json.dumps(document))
    assert sync(export).parts_left_out == {"sanitized exports": 1}
    assert texts() == before


def test_an_export_with_one_message_id_throughout_and_one_cut_short(export):
    document = json.loads(export.read_text("utf-8"))
    for message in document["messages"]:
        message["info"]["id"] = "msg_same"
    export.write_text(json.dumps(document))
    export.with_name("short.json").write_text(json.dumps(document)[:900])
    assert "short.json" in sync(export.parent, code=3).errors[0]
    assert having("cedarreply")


@pytest.mark.parametrize("others_fail", [False, True])
def test_an_export_shared_among_processes_equals_a_plain_one(home, store, monkeypatch, others_fail):
    for number in range(9):
        store.turn(store.session(), f"DB_PASSWORD=hunter{number}x", tool("bash", command="make"), "Done.")
    plain = sync(export_only=True)
    transcripts = {file.name: file.read_text("utf-8") for file in home.transcripts.iterdir()}
    for folder in (home.data, home.state):
        shutil.rmtree(folder)
    monkeypatch.setattr(sharing, "SHARE", 3)
    monkeypatch.setenv("MEMPALACE_EMBEDDING_THREADS", "3")
    if others_fail:
        monkeypatch.setattr(sys, "executable", shutil.which("false"))
    with mock.patch.object(Folder, "save", autospec=True, side_effect=Folder.save) as saved_here:
        assert sync(export_only=True) == plain
    assert saved_here.call_count == (9 if others_fail else 3)
    assert {file.name: file.read_text("utf-8") for file in home.transcripts.iterdir()} == transcripts
