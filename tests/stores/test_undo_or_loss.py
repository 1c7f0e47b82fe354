"""Turns that are gone from a store: undone, lost, or set aside because nobody can tell."""

import shutil
import tempfile
from contextlib import closing

import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st

from mempalace_source_opencode.settings import Settings
from mempalace_source_opencode.stores.catalog import Catalog
from mempalace_source_opencode.support.locations import Places
from mempalace_source_opencode.sync.request import Report
from mempalace_source_opencode.sync.revision import next_transcript
from mempalace_source_opencode.transcripts.folder import Folder

from ..helpers.pipeline import having, sync
from ..helpers.released import released
from ..helpers.store import Store, tool


def exported(session, **options):
    """The standing and the set-aside turns' words, after an export."""
    sync(export_only=True, **options)
    transcript = Folder(Places.of()).load(session)
    return tuple(
        " ".join(word for exchange in exchanges for block in exchange.blocks for word in block.text.split())
        for exchanges in (transcript.exchanges, transcript.set_aside)
    )


def opened(home, kind):
    store = Store(home.store, log=kind == "1.x")
    if kind == "2.x":
        store.migrate()
    if kind == "no sequence":
        store.db.execute(
            "CREATE TRIGGER t AFTER INSERT ON event_sequence BEGIN DELETE FROM event_sequence; END"
        )
    return closing(store)


@pytest.fixture(params=["1.x", "2.x"])
def either(home, request):
    with opened(home, request.param) as store:
        yield store


@pytest.fixture
def old_store(home):
    """As releases before 1.17 keep it."""
    with opened(home, "no sequence") as store:
        yield store


@pytest.mark.parametrize("kind", ["1.x", "2.x", "no log"])
@pytest.mark.parametrize("lost", [1, 3])
def test_a_restore_and_a_prompt_lose_nothing_even_without_the_state(home, kind, lost):
    with opened(home, kind) as store:
        session = store.talk("a", "A")
        backup = store.backup()
        for _ in range(lost):
            store.turn(session, "b", "B")
        exported(session)
        store.restore(backup)
        store.turn(session, "c", "C")
        shutil.rmtree(home.state)
        assert exported(session, sessions=[session]) == (f"a A {'b B ' * lost}c C", "")
        store.turn(session, "d", "D")
        assert exported(session) == (f"a A {'b B ' * lost}c C d D", "")


def test_a_restore_is_seen_after_the_sequence_has_passed_its_old_count(either):
    session = either.talk("a", "A")
    backup = either.backup()
    either.turn(session, "b", "B")
    exported(session)
    either.restore(backup)
    for word in "cde":
        either.turn(session, word, word.upper())
    assert exported(session) == ("a A b B c C d D e E", "")


def test_going_back_to_the_newer_database_is_no_undo(either):
    session = either.talk("a", "A")
    early = either.backup()
    either.turn(session, "b", "B")
    either.message(session, "assistant", "more")
    late = either.backup()
    either.restore(early)
    either.turn(session, "c", "C")
    exported(session)
    either.restore(late)
    either.turn(session, "d", "D")
    assert "c C" in " ".join(exported(session))


def test_a_transcript_of_the_first_release_survives_a_restore(home, store):
    session = store.talk("a", "A")
    backup = store.backup()
    store.turn(session, "b", "B")
    released(home, "export")
    store.restore(backup)
    store.turn(session, "c", "C")
    assert exported(session) == ("a A b B c C", "")


@pytest.mark.parametrize("seen", [True, False])
def test_an_undo_leaves_search_and_if_proven_the_transcript(home, either, seen):
    session = either.talk("a", "A")
    mistake = either.turn(session, "mistake", "B")
    exported(session)
    either.undo(session, mistake)
    if seen:
        exported(session)
    either.turn(session, "c", "C")
    is_proven = seen or not either.is_2
    assert exported(session) == ("a A c C", "" if is_proven else "mistake B")
    assert ("mistake" not in (home.transcripts / f"{session}.md").read_text(encoding="utf-8")) == is_proven


@pytest.mark.parametrize("lost", [1, 2])
@pytest.mark.parametrize("then", ["an undo", "renames"])
def test_a_restore_with_more_writes_before_the_next_sync_erases_nothing(either, lost, then):
    session = either.talk("a", "A")
    backup = either.backup()
    for _ in range(lost):
        either.turn(session, "b", "B")
    exported(session)
    either.restore(backup)
    for _ in range(lost):
        if then == "an undo":
            either.undo(session, either.turn(session, "mistake", "M"))
        for number in range(5 * (then == "renames")):
            either.event(session, title=f"Title {number}")
    either.turn(session, "c", "C")
    assert " ".join(exported(session)).count("b B") == lost


def test_pruned_rows_stay_while_an_undo_beside_them_goes(either):
    session = either.talk("a", "A")
    either.turn(session, "b", "B")
    mistake = either.turn(session, "c", "C")
    exported(session)
    table = "session_message" if either.is_2 else "message"
    either.db.execute(f"DELETE FROM {table} WHERE id IN (?, ?)", either.messages(session)[:2])
    either.undo(session, mistake)
    either.turn(session, "d", "D")
    assert exported(session) == ("a A b B d D", "c C" * either.is_2)


@pytest.mark.parametrize("seen", [True, False])
def test_a_conversation_pruned_to_nothing_can_go_on(either, seen):
    session = either.talk("a", "A")
    exported(session)
    either.db.execute(f"DELETE FROM {'session_message' if either.is_2 else 'message'}")
    if seen:
        exported(session)
    either.turn(session, "b", "B")
    assert exported(session) == ("a A b B", "")


def test_a_backup_from_the_middle_of_a_reply_takes_none_of_it(either):
    session = either.talk("a", "A")
    backup = either.backup()
    either.message(session, "assistant", "more", tool("edit", filePath="f"))
    exported(session)
    either.restore(backup)
    for word in "bc":
        either.turn(session, word, word.upper())
        assert exported(session)[0].startswith("a A more b B")
    assert Folder(Places.of()).load(session).exchanges[0].files == ["f"]


@pytest.mark.parametrize("kind", ["1.x", "2.x", "no sequence"])
@pytest.mark.parametrize("seen", [True, False])
def test_a_reply_that_goes_on_after_a_restore_does_not_replace_its_lost_steps(home, kind, seen):
    with opened(home, kind) as store:
        session = store.talk("a", "A")
        backup = store.backup()
        store.message(session, "assistant", "lost")
        exported(session)
        store.restore(backup)
        if seen:
            exported(session)
        for word in ("one", "two"):
            store.message(session, "assistant", word)
            standing, set_aside = exported(session)
            assert word in standing and "lost" in standing + set_aside


@pytest.mark.parametrize("pruned", [0, 1])
def test_half_a_pruned_turn_stays_whole_and_single(store, pruned):
    session = store.talk("a", "A")
    store.turn(session, "b", "B")
    exported(session)
    store.db.execute("DELETE FROM part WHERE message_id = ?", [store.messages(session)[2 + pruned]])
    store.turn(session, "c", "C")
    assert exported(session) == ("a A b B c C", "")


@pytest.mark.parametrize(
    "pruning", ["DELETE FROM part", "UPDATE part SET data = json_set(data, '$.state.output', '')"]
)
def test_pruned_tool_calls_leave_their_commands_files_and_errors(store, pruning):
    calls = tool("bash", "error: no rule", exit=1, command="make"), tool("edit", filePath="f")
    store.turn(session := store.session(), "a", *calls, "A")
    exported(session)
    before = Folder(Places.of()).load(session).exchanges[0]
    store.db.execute(f"{pruning} WHERE json_extract(data, '$.type') = 'tool'")
    store.turn(session, "b", "B")
    assert exported(session) == ("a A b B", "")
    after = Folder(Places.of()).load(session).exchanges[0]
    assert (after.files, after.commands, after.errors) == (["f"], ["make"], before.errors)


def test_a_step_that_is_gone_from_the_middle_of_a_reply_is_set_aside(either):
    session = either.talk("a", "A")
    middle, _ = (either.message(session, "assistant", word) for word in ("middle", "last"))
    exported(session)
    prune(either, middle)
    assert exported(session) == ("a A last", "a A middle last")


def prune(store, *messages):
    for message in messages:
        store.db.execute(
            f"DELETE FROM {'session_message' if store.is_2 else 'message'} WHERE id = ?", [message]
        )


def test_a_new_step_does_not_make_up_for_a_pruned_one(either):
    session = either.talk("a", "A")
    middle, _ = (either.message(session, "assistant", word) for word in ("middle", "last"))
    exported(session)
    prune(either, middle)
    either.message(session, "assistant", "new")
    assert exported(session) == ("a A last new", "a A middle last")


def test_the_reply_to_a_pruned_prompt_stays_in_its_own_turn(either):
    session = either.talk("a", "A")
    prompt = either.turn(session, "b", "B")
    exported(session)
    prune(either, prompt)
    for word in "cd":
        either.turn(session, word, word.upper())
        assert exported(session)[0].startswith("a A b B c C")


def test_a_pruned_reply_to_a_plugins_nudge_stays(either):
    session = either.talk("a", "A")
    either.turn(session, "<system-reminder>\nGo on.\n</system-reminder>", "B")
    exported(session)
    prune(either, either.messages(session)[-1])
    assert exported(session) == ("a A B", "")


def test_an_edited_prompt_does_not_take_a_pruned_reply_along(store):
    session = store.talk("a", "A")
    exported(session)
    prompt, reply = store.messages(session)
    prune(store, reply)
    store.edit(session, prompt, "edited")
    assert {"edited", "A"} <= {*exported(session)[0].split()}


def test_a_removed_step_does_not_explain_a_pruned_one(store):
    session = store.talk("a", "A")
    removed, pruned, _ = (store.message(session, "assistant", word) for word in ("removed", "pruned", "last"))
    exported(session)
    store.delete_message(session, removed)
    prune(store, pruned)
    assert exported(session) == ("a A last", "a A removed pruned last")


@pytest.mark.parametrize("how", ["undo a part", "undo a step", "remove a step", "reword"])
def test_a_reply_that_the_user_shortened_keeps_nothing(store, how):
    session = store.talk("a", "A")
    step = store.message(session, "assistant", "kept", "one\n\ntwo")
    store.message(session, "assistant", "last")
    exported(session)
    (*_, (part,)) = store.db.execute("SELECT id FROM part WHERE message_id = ? ORDER BY id", [step])
    if how == "remove a step":
        store.delete_message(session, step)
    elif how == "reword":
        store.edit(session, step, "other")
    else:
        store.undo(session, step, **{"partID": part} if how == "undo a part" else {})
    standing, set_aside = exported(session)
    assert "two" not in standing and not set_aside


def test_a_deleted_or_edited_message_is_followed(store):
    session = store.talk("a", "A")
    store.turn(session, "b", "B")
    exported(session)
    prompt, *_, reply = store.messages(session)
    store.edit(session, prompt, "edited")
    store.delete_message(session, reply)
    assert exported(session) == ("edited A b", "")


@pytest.mark.parametrize("others", ["older", "gone"])
def test_other_conversations_show_that_the_store_went_back(old_store, others):
    session, other = old_store.talk("a", "A"), old_store.talk("x", "X")
    backup = old_store.backup()
    for _ in range(3):
        old_store.turn(other if others == "older" else old_store.session(), "y", "Y")
    old_store.turn(session, "b", "B")
    exported(session)
    old_store.restore(backup)
    old_store.turn(session, "c", "C")
    assert exported(session, sessions=[session]) == ("a A b B c C", "")


def test_without_evidence_turns_are_set_aside_until_they_are_back(old_store):
    session = old_store.talk("a", "A")
    early = old_store.backup()
    old_store.turn(session, "b", "B")
    late = old_store.backup()
    exported(session)
    old_store.restore(early)
    old_store.turn(session, "c", "C")
    (note,) = sync(export_only=True).notes
    assert f"restore {session}" in note
    assert exported(session) == ("a A c C", "b B")
    old_store.restore(late)
    old_store.turn(session, "d", "D")
    assert exported(session) == ("a A b B d D", "c C")


STEPS = st.sampled_from(["turn", "turn", "undo", "backup", "restore", "migrate", "read", "read"])


@settings(max_examples=40, phases=[Phase.generate])
@given(st.lists(STEPS, min_size=8, max_size=20), st.booleans())
def test_a_turn_that_was_read_and_never_undone_is_never_dropped(steps, log):
    with tempfile.TemporaryDirectory() as folder, closing(Store(folder, log=log)) as store:
        session = store.session()
        prompts = {store.turn(session, "first", "reply"): "first"}
        backup, transcript, read, undone = store.backup(), None, set(), set()
        for number, step in enumerate([*steps, "read"]):
            if step == "undo":
                store.undo(session, last := store.messages(session, "user")[-1])
                undone.add(prompts[last])
            if step in ("turn", "undo"):
                prompts[store.turn(session, f"turn {number}", "reply")] = f"turn {number}"
            elif step == "backup":
                backup = store.backup()
            elif step == "restore":
                store.restore(backup)
            elif step == "migrate" and not store.is_2:
                store.migrate()
            elif step == "read":
                with Catalog([folder]) as catalog:
                    transcript = next_transcript(session, transcript, catalog.scan(), Settings(), Report())
                now = {prompts[message] for message in store.messages(session, "user")}
                read |= now
                standing = {exchange.blocks[0].text for exchange in transcript.exchanges}
                assert now - undone <= standing
                assert read - undone <= standing | {e.blocks[0].text for e in transcript.set_aside}
                assert "restore" in steps or standing == now


def lose_a_turn_without_evidence(store):
    session = store.talk("first", "A", title="Prices")
    backup = store.backup()
    store.turn(session, "doubtful", "B")
    sync()
    store.restore(backup)
    store.turn(session, "third", "C")
    sync()
    return session


def test_restore_lists_the_turns_and_puts_them_back_for_good(home, old_store):
    assert "No turn" in home.cli("restore").stdout
    session = lose_a_turn_without_evidence(old_store)
    assert having("doubtful") == []
    assert "doubtful" not in home.cli("show", session).stdout + home.cli("search", "doubtful").stdout
    assert [(t["session"], t["prompt"]) for t in home.json("restore")["turns"]] == [(session, "doubtful")]
    assert "Put back 1 turn" in home.cli("restore", session[:10]).stdout
    assert len(having("doubtful")) == 1
    old_store.turn(session, "fourth", "D")
    assert exported(session) == ("first A doubtful B third C fourth D", "")
    assert "No turn of" in home.cli("restore", session, code=1).stderr


def test_restore_shows_nothing_excluded_or_forgotten(home, old_store):
    session = lose_a_turn_without_evidence(old_store)
    home.configure(exclude_titles=["prices"])
    assert home.json("restore") == {"turns": []}
    home.configure()
    home.cli("forget", session, "--yes")
    assert home.json("restore") == {"turns": []}
    assert not [file for file in home.data.rglob("*.md") if b"doubtful" in file.read_bytes()]
