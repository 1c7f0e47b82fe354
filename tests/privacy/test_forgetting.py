"""What is forgotten or excluded comes back by no route."""

import json
import shutil
from contextlib import closing
from functools import partial

import pytest
from mempalace.knowledge_graph import KnowledgeGraph

from mempalace_source_opencode.palace.records import origin_of_note
from mempalace_source_opencode.privacy import forget
from mempalace_source_opencode.privacy.policy import Policy
from mempalace_source_opencode.settings import load_settings
from mempalace_source_opencode.support import dates
from mempalace_source_opencode.support.locations import Places
from mempalace_source_opencode.sync import run
from mempalace_source_opencode.sync.erasure import erase_from_our_files
from mempalace_source_opencode.sync.state import State

from ..helpers.pipeline import collection, drawers, having, let_go, sync, texts
from ..helpers.released import released


@pytest.fixture
def secret(store):
    store.talk("other?", "other.", directory="/work/blog")
    session = store.talk("zorbplan?", "zorbplan.", title="Zorbtitle")
    sync()
    return session


def assert_gone(home, *words):
    assert [(word, file.name) for word in words for file in home.files_with(word)] == []


def test_a_live_capture_leaves_out_the_subagent_of_an_excluded_conversation(home, store, secret):
    home.configure(include_subagents=True, exclude_titles=["diary"])
    parent = store.talk("dear diary", "ok", title="My diary")
    grandchild = store.talk("zorbchild", "ok", parent=store.talk("zorbchild", "ok", parent=parent))
    assert sync(sessions=[grandchild], unattended=True).left_out == {"with an excluded title": 1}
    assert_gone(home, "zorbchild")


def test_a_conversation_renamed_into_an_exclusion_stays_out_after_opencode_loses_it(home, store, secret):
    home.configure(exclude_titles=["diary"])
    store.event(secret, title="My diary")
    sync(sessions=[secret], unattended=True)
    assert not having("zorbplan")
    store.delete(secret)
    sync()
    assert not having("zorbplan")
    assert "zorbplan" in (home.transcripts / f"{secret}.md").read_text("utf-8")


@pytest.mark.parametrize("said", ["before the forget", "after the forget"])
@pytest.mark.parametrize("then", ["the original is deleted", "the fork is filed first"])
def test_a_fork_does_not_bring_back_a_turn_that_was_never_synced(home, store, secret, said, then):
    if said == "after the forget":
        home.cli("forget", secret, "--yes")
    store.turn(secret, "zorblate?", "zorblate.")
    if said == "before the forget":
        home.cli("forget", secret, "--yes")
    store.turn(fork := store.fork(secret), "own?", "own.")
    if then == "the original is deleted":
        store.delete(secret)
    for filters in ({"sessions": [fork], "unattended": True}, {}):
        sync(**filters)
        store.turn(fork, "own again?", "own.")
        assert having("own?")
        assert_gone(home, "zorblate", "zorbplan", "Zorbtitle")
    assert having("own?")[0]["title"] == "(fork #1)"


def test_a_fork_does_not_bring_back_a_turn_under_a_pending_undo(home, store, secret):
    store.undo(secret, store.turn(secret, "zorbundone?", "zorbundone."))
    sync()
    home.cli("forget", secret, "--yes")
    store.fork(secret)
    sync()
    assert_gone(home, "zorbundone")


def test_a_fork_in_another_folder_has_nothing_of_a_forgotten_project(home, store, secret):
    store.move(early := store.fork(secret), "/work/blog")
    store.turn(early, "own?", "own.")
    sync()
    home.cli("forget", "--project", "/work/shop-api", "--yes")
    store.move(late := store.fork(store.talk("zorblater?", "zorblater.")), "/work/blog")
    sync(sessions=[late], unattended=True)
    assert texts() == ["> other?\n\nother.", "> own?\n\nown."]
    assert_gone(home, "zorbplan", "zorblater", "Zorbtitle")

    home.cli("forget", "--undo", "--project", "/work/shop-api")
    sync()
    assert having("zorbplan") and having("zorblater")


@pytest.mark.parametrize("original_is_synced", [True, False])
def test_forgetting_a_fork_previews_its_own_turns_and_says_where_the_others_stay(
    home, store, original_is_synced
):
    original = store.talk("shared?", "shared.")
    store.turn(fork := store.fork(original), "zorbown?", "zorbown.")
    sync(sessions=[] if original_is_synced else [fork])
    told = home.cli("forget", fork, "--yes").stderr
    assert "This removes 1 exchange of 1 conversation" in told
    assert f"keeps 1 inherited exchange: forget {original}" in told
    sync()
    assert texts() == ["> shared?\n\nshared."]
    assert_gone(home, "zorbown")


def test_undo_takes_back_the_subagents_that_went_with_their_parent(home, store, secret):
    home.configure(include_subagents=True)
    store.talk("grandchild?", "ok", parent=store.talk("child?", "ok", parent=secret))
    home.cli("forget", apart := store.talk("zorbapart?", "ok", parent=secret), "--yes")
    home.cli("forget", secret, "--yes")
    store.talk("later child?", "ok", parent=secret)
    sync()
    assert home.json("forget", "--undo", secret)["sessions"] == [apart]
    sync()
    assert len(having("child?")) == 3 and not having("zorbapart")


def test_each_date_is_taken_back_by_itself(home, store):
    session, days = store.session(), []
    for word in ("first", "second", "third"):
        store.turn(session, word, "ok")
        store.clock += 2 * dates.DAY
        days.append(f"{dates.local(store.clock - dates.DAY):%Y-%m-%d}")
    sync()
    for day in days[:2]:
        home.cli("forget", "--before", day, "--yes")
    assert days[0] in home.cli("forget", "--undo", "--before", days[2], code=2).stderr
    home.cli("forget", "--undo", "--before", days[1])
    sync()
    assert texts() == ["> second\n\nok", "> third\n\nok"]


def test_what_is_said_off_the_record_stays_out_of_forks_and_subagents_too(home, store, secret):
    home.configure(include_subagents=True)
    store.clock = dates.now() - 60_000
    forget.pause(Places.of(), secret, since=store.clock)
    store.turn(secret, "zorboff?", "zorboff.")
    store.talk("zorboff child", "ok", parent=secret)
    assert Policy(Places.of(), load_settings()).is_off_record(secret)
    forget.resume(Places.of(), secret)
    store.clock = dates.now()
    store.turn(secret, "back?", "back.")
    sync(sessions=[store.fork(secret)], unattended=True)
    sync()
    assert having("zorbplan") and having("back?")
    assert_gone(home, "zorboff")


def test_a_conversation_begun_off_the_record_does_not_leak_its_title(home, store):
    session = store.talk("zorboff?", "zorboff.", title="About zorboff")
    forget.pause(Places.of(), session, since=0)
    forget.resume(Places.of(), session)
    store.clock = dates.now()
    store.turn(session, "back?", "back.")
    store.fork(session)
    sync()
    assert texts() == ["> back?\n\nback."]
    assert_gone(home, "zorboff")


def test_drawers_that_wait_for_their_removal_are_not_shown(home, store, secret):
    def shown():
        policy = Policy(Places.of(), load_settings())
        return sorted(drawer["text"][2:7] for drawer in drawers() if policy.may_show(drawer))

    assert shown() == ["other", "zorbp"]
    home.configure(exclude_projects=["blog"])
    assert shown() == ["zorbp"]
    home.configure()
    forget.record(Places.of(), forget.Preview(forget.Target(before=store.clock - 2000), set(), set()))
    assert shown() == ["zorbp"]
    forget.record(
        Places.of(), forget.Preview(forget.Target([secret]), {secret}, set(), {secret: []}, {secret: []})
    )
    assert shown() == []


def test_on_delete_clears_the_briefings_that_quote_the_conversation(home, store, secret):
    home.configure(on_delete="forget")
    saved = Places.of().palace_state / "told/ses_reader.json"
    saved.parent.mkdir()
    saved.write_text(json.dumps({"briefing": f"{secret}: zorbplan"}), "utf-8")
    store.delete(secret)
    sync(sessions=[secret], unattended=True)
    assert not saved.exists()
    sync()
    assert_gone(home, "zorbplan", "Zorbtitle")


def test_nothing_is_pending_after_a_forget(home, store, secret):
    store.session()
    sync()
    home.cli("forget", secret, "--yes")
    assert home.json("status")["pending"] == {}


def test_the_draft_of_a_killed_write_goes_too(home, secret):
    (home.transcripts / ".killed.draft").write_text("zorbplan", "utf-8")
    home.cli("forget", secret, "--yes")
    assert_gone(home, "zorbplan")


def test_our_files_for_another_palace_lose_the_text_at_once(home, store, secret):
    home.cli("sync", "--palace", "second")
    home.cli("forget", secret, "--yes")
    assert_gone(home, "zorbplan", "Zorbtitle")


@pytest.mark.parametrize("content", ["", " \n", "\0\0\0"])
@pytest.mark.parametrize("name", ["config.json", "forgotten.json"])
def test_an_emptied_file_of_decisions_stops_the_run(home, store, secret, name, content):
    home.configure(exclude_projects=["blog"])
    home.cli("forget", secret, "--yes")
    (home.palace.parent if name == "config.json" else home.data).joinpath(name).write_text(content, "utf-8")
    done = home.cli("sync", code=None)
    assert done.returncode in (1, 2) and name in done.stderr
    assert not home.files_with("zorbplan") and not (home.transcripts / f"{secret}.md").exists()


def test_a_token_in_a_folder_reaches_no_wing_and_no_file(home, store):
    token = "ghp_" + "A1b2C3d4E5f6" * 3
    store.talk("one", "two", directory=f"/work/{token}", project="global")
    released(home, "sync")
    assert token.lower() in home.drawers()[0]["wing"]
    for _ in range(2):
        home.cli("sync")
        assert len(home.drawers()) == 1
        assert_gone(home, token[4:16], token[4:16].lower())
        for folder in (home.data, home.state, home.palace):
            shutil.rmtree(folder)


@pytest.mark.parametrize("case", ["undone earlier", "forgotten with 0.1.0", "the palace is put back"])
def test_no_byte_stays_of_what_was_said_before_a_forgotten_date(home, store, case):
    session = store.talk("zorbearly?", "zorbearly.")
    store.clock += 2 * dates.DAY
    command = ("forget", "--before", f"{dates.local(store.clock - dates.DAY):%Y-%m-%d}", "--yes")
    store.turn(session, "late?", "late.")
    cli = partial(released, home) if "0.1.0" in case else home.cli
    cli("sync")
    backup = shutil.copytree(home.palace, home.path / "backup")
    if case == "undone earlier":
        store.undo(session, store.messages(session)[0])
        store.turn(session, "late?", "late.")
        cli("sync")
    cli(*command)
    if case == "the palace is put back":
        shutil.rmtree(home.palace)
        shutil.copytree(backup, home.palace)
    home.cli("sync")
    assert len(home.drawers()) == 1
    assert_gone(home, "zorbearly")


def test_now_is_never_in_the_future():
    assert all(dates.parse_date("now") <= dates.now() for _ in range(100))


@pytest.mark.parametrize("change", ["an edit", "the migration"])
def test_a_fork_loses_a_forgotten_turn_whose_prompt_reads_otherwise_there(home, store, change):
    session = store.session(title="Zorbtitle")
    prompt = store.message(session, "user", "zorbone", "zorbtwo")
    store.message(session, "assistant", "zorbanswer")
    store.turn(fork := store.fork(session), "own?", "own.")
    if change == "an edit":
        store.edit(session, prompt, "reworded")
    sync(export_only=True)
    assert fork in home.cli("forget", session, "--yes").stderr
    if change == "the migration":
        store.delete(session)
        store.migrate()
    sync()
    assert texts() == ["> own?\n\nown."]
    assert_gone(home, "zorbone", "zorbanswer", "Zorbtitle")


def test_a_title_stays_out_after_its_prompt_off_the_record_is_undone(home, store):
    session = store.talk("zorboff?", "zorboff.", title="About zorboff")
    forget.pause(Places.of(), session, since=0)
    forget.resume(Places.of(), session)
    store.clock = dates.now()
    store.undo(session, store.messages(session)[0])
    store.turn(session, "back?", "back.")
    sync(export_only=True)
    assert home.files_with("back?")
    assert_gone(home, "zorboff")


@pytest.mark.parametrize(
    ("transcript", "by"),
    [
        ("damaged", "id"),
        ("damaged", "project"),
        ("deleted", "id"),
        ("deleted", "project"),
        ("deleted", "date"),
    ],
)
def test_forget_reaches_a_conversation_that_has_no_good_copy_left(home, store, secret, transcript, by):
    store.clock = dates.now() + dates.DAY
    store.move(fork := store.fork(secret), "/work/blog")
    store.turn(fork, "own?", "own.")
    store.talk("later?", "later.", directory="/work/blog")
    sync()
    store.delete(secret)
    if by == "date":
        store.delete(fork)
        home.cli("forget", fork, "--yes")
    file = home.transcripts / f"{secret}.md"
    file.write_bytes(file.read_bytes() + b"A note.") if transcript == "damaged" else file.unlink()
    target = {"id": [secret], "project": ["--project", "/work/shop-api"], "date": ["--before", "now"]}[by]
    home.cli("forget", *target, "--yes")
    assert having("later?")
    assert_gone(home, "zorbplan", "Zorbtitle")


def test_the_word_index_of_a_palace_that_was_only_exported_for_loses_the_text_too(home, store):
    session = store.talk("zorbplan?", "zorbplan.", title="Zorbtitle")
    home.cli("export")
    home.cli("forget", session, "--yes", "--palace", "second")
    assert_gone(home, "zorbplan", "Zorbtitle")


def test_another_run_that_erases_too_early_leaves_no_bytes(home, store, secret, monkeypatch):
    update_index = run.update_index

    def after_another_run(request, *rest):
        with State(request.places) as state:
            erase_from_our_files(request, state, set())
        update_index(request, *rest)

    monkeypatch.setattr(run, "update_index", after_another_run)
    home.cli("forget", secret, "--yes")
    assert_gone(home, "zorbplan")


def test_a_new_rule_reaches_the_bytes_of_a_turn_that_was_undone(home, store, secret):
    store.undo(secret, store.messages(secret)[0])
    store.turn(secret, "again?", "again.")
    sync()
    home.configure(redact_patterns=["zorbplan"])
    sync()
    assert_gone(home, "zorbplan")


def test_a_new_rule_masks_a_drawer_that_the_user_edited(home, secret):
    edited, dated = having("zorbplan")[0]["id"], {"last_modified": "2030-01-01T00:00:00"}
    collection().update(ids=[edited], documents=["My own wording: zorbkey-77."], metadatas=[dated])
    sync()
    home.configure(redact_patterns=[r"zorbkey-\d+"])
    assert sync().drawers_updated == 1
    assert [drawer["id"] for drawer in having("My own wording: [")] == [edited]
    assert_gone(home, "zorbkey-77")
    home.cli("verify")


def test_a_move_into_an_exclusion_does_not_unmask_the_title(home, store):
    session = store.talk("A deal with <private>Zorb Corp</private>", "ok.", title="Zorb Corp deal")
    home.configure(exclude_projects=["clients"])
    sync()
    store.move(session, "/clients/one")
    sync()
    assert texts() == []
    assert_gone(home, "Zorb Corp")


def test_a_damaged_knowledge_graph_is_named_and_stops_nothing_else(home, secret):
    (home.palace / "knowledge_graph.sqlite3").write_text("Not a database." * 20, "utf-8")
    assert "knowledge_graph.sqlite3" in home.cli("forget", secret, "--yes", code=1).stderr
    assert_gone(home, "zorbplan")


def keep_note(pieces, **metadata):
    """As MemPalace stores a long one."""
    shared = {"wing": "w", "room": "notes", "parent_drawer_id": "note", "filed_at": "2026-01-01", **metadata}
    numbers = range(len(pieces))
    collection().upsert(
        ids=[f"note_chunk_{number:06}" for number in numbers],
        documents=pieces,
        metadatas=[{**shared, "chunk_index": number} for number in numbers],
    )


def note():
    return [d["text"] for d in sorted(drawers(), key=lambda d: d["id"]) if d["room"] == "notes"]


def test_a_new_rule_masks_a_secret_that_a_long_note_is_cut_through(home, secret):
    keep_note(["It is zorbk", "ey-77, or zorbkey-1", "234 now.", " The end."], **origin_of_note(secret))
    home.configure(redact_patterns=[r"zorbkey-\d+"])
    sync()
    assert "".join(note()) == "It is [masked:custom], or [masked:custom] now. The end."


def test_masking_leaves_another_tools_drawer_alone_whoever_it_says_added_it(home, secret):
    keep_note(pieces := ["It is zorbkey-77.", " The end."], added_by="opencode", source_file="")
    home.configure(redact_patterns=[r"zorbkey-\d+"])
    sync()
    assert note() == pieces


def test_the_notes_of_a_palace_that_was_put_back_are_masked_again(home, secret):
    keep_note(["It is zorbkey-77."], **origin_of_note(secret))
    let_go(home.palace)
    shutil.copytree(home.palace, backup := home.path / "backup")
    home.configure(redact_patterns=[r"zorbkey-\d+", "zorbplan"])
    sync()
    let_go(home.palace)
    shutil.rmtree(home.palace)
    shutil.copytree(backup, home.palace)
    sync()
    assert note() == ["It is [masked:custom]."]
    assert_gone(home, "zorbkey-77", "zorbplan")


def test_a_fact_stays_current_if_another_conversation_recorded_it_too(home, store, secret):
    later = [store.talk("again?", "again.") for _ in range(2)]
    with closing(KnowledgeGraph(str(home.palace / "knowledge_graph.sqlite3"))) as graph:
        for day, session in enumerate([secret, *later], 1):
            fact, now = ("shop", "database", "MySQL"), f"2026-01-0{day}T00:00:00Z"
            graph.invalidate(*fact, ended=now)
            graph.add_triple(*fact, valid_from=now, source_file=f"opencode://{session}")
        home.cli("forget", *later, "--yes")
        assert [fact["current"] for fact in graph.query_entity("shop")] == [True]
