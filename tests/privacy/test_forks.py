"""A fork has a title, a folder and an id of its own, but no right to its original's turns."""

import pytest

from mempalace_source_opencode.privacy import forget
from mempalace_source_opencode.search.filters import Filters
from mempalace_source_opencode.search.reading import read, rendered
from mempalace_source_opencode.search.run import search
from mempalace_source_opencode.settings import load_settings
from mempalace_source_opencode.support import dates
from mempalace_source_opencode.support.locations import Places

from ..helpers.pipeline import drawers, having, sync, texts
from ..helpers.store import text, tool

pytestmark = pytest.mark.usefixtures("light")

EXCLUSIONS = {"title": {"exclude_titles": ["[private]"]}, "project": {"exclude_projects": ["clients"]}}
OWN, INHERITED = "> own?\n\nown.", "> zorbplan?\n\nzorbplan."


@pytest.fixture
def original(store):
    return store.talk("zorbplan?", "zorbplan.", title="[private] Zorbtitle", directory="/clients/zorbco")


def escaped(store, original, by="title"):
    """A fork that is out of the exclusion, with a turn of its own."""
    fork = store.fork(original)
    store.move(fork, "/work/blog")
    if by == "title":
        store.event(fork, title="Harmless")
    store.turn(fork, "own?", "own.")
    return fork


def found(query):
    hits = search(query, Filters(), places=Places.of(), settings=load_settings(), limit=10)
    return {hit.text: hit.turn for hit in hits}


@pytest.mark.parametrize("by", EXCLUSIONS)
@pytest.mark.parametrize("case", ["live", "whole", "the original is deleted"])
def test_a_fork_that_leaves_an_exclusion_takes_only_its_own_turns(home, store, original, by, case):
    home.configure(**EXCLUSIONS[by])
    store.talk("zorbplan?", "zorbplan.", title="[private] Another", directory="/clients/other")
    if case == "the original is deleted":
        sync()
    store.turn(original, "zorblate?", "zorblate.")
    fork = escaped(store, original, by)
    if case == "the original is deleted":
        store.delete(original)
    sync(**({"sessions": [fork], "unattended": True} if case == "live" else {}))
    store.turn(fork, "own?", "own.")
    sync()
    assert texts() == [OWN, OWN]
    assert [home.files_with(word) for word in ("zorbplan", "zorblate", "Zorbtitle", "zorbco")] == [[]] * 4
    assert sync(limit=9).conversations == 0

    home.configure()
    home.cli("forget", "--before", "2020-01-01", "--yes")  # A run that reads no store.
    sync()
    assert [fork in drawer["holders"] for drawer in having("zorblate")] == [True]


@pytest.mark.parametrize("by", EXCLUSIONS)
def test_a_later_exclusion_hides_inherited_turns_and_destroys_none(home, store, original, by):
    fork = escaped(store, original, by)
    sync()
    store.delete(original)
    store.delete(fork)
    home.configure(**EXCLUSIONS[by])
    assert found("zorbplan") in ({}, {OWN: 2})
    sync()
    assert texts() == [OWN] and found("zorbplan own") == {OWN: 2}
    assert "zorb" not in rendered(read(fork, places=Places.of(), settings=load_settings())).lower()
    (home.transcripts / f"{original}.md").unlink()
    sync()
    assert texts() == [OWN]
    home.cli("verify")

    home.configure()
    sync()
    assert texts() == [OWN, INHERITED] and found("zorbplan")[INHERITED] == 1


def test_forks_follow_a_live_rename_of_their_original_into_an_exclusion_and_out(home, store, original):
    home.configure(exclude_titles=["diary"])
    escaped(store, original)
    sync()
    for title, expected in (("My diary", [OWN]), ("Plain", [OWN, INHERITED])):
        store.event(original, title=title)
        sync(sessions=[original], unattended=True)
        assert texts() == expected


def test_a_fork_of_an_excluded_fork_keeps_what_the_first_original_said(home, store):
    home.configure(exclude_titles=["[private]"])
    middle = store.fork(first := store.talk("open?", "open."))
    store.event(middle, title="[private] now")
    store.turn(middle, "zorbplan?", "zorbplan.")
    escaped(store, middle)
    store.delete(first)
    sync()
    store.delete(middle)
    home.configure(exclude_titles=["private"])
    sync()
    assert texts() == ["> open?\n\nopen.", OWN]


@pytest.mark.parametrize("earlier", [[], ["> open?\n\nopen."]])
@pytest.mark.parametrize("then", ["deleted", "undone", "deleted, forgotten and taken back"])
def test_turns_off_the_record_stay_out_of_a_fork_once_the_original_lacks_them(home, store, earlier, then):
    session = store.session(title="Plain" if earlier else "Zorbtitle")
    if earlier:
        store.turn(session, "open?", "open.")
    forget.pause(Places.of(), session, since=store.clock + 1)
    prompt = store.turn(session, "zorboff?", "zorboff.")
    store.fork(store.talk("meanwhile?", "meanwhile."))
    if "forgotten" in then:
        home.cli("forget", session, "--yes")
    store.turn(fork := store.fork(session), "own?", "own.")
    if then == "undone":
        store.undo(session, prompt)
        store.turn(session, "zorboff again?", "zorboff.")
    else:
        store.delete(session)
    if "forgotten" in then:
        home.cli("forget", "--undo", session)
    sync(sessions=[fork], unattended=True)
    store.fork(fork)
    sync()
    assert texts() == sorted([*earlier, OWN, "> meanwhile?\n\nmeanwhile."])
    assert having("meanwhile")[0]["holders"].count("ses_") == 2
    assert home.files_with("zorboff") + home.files_with("Zorbtitle") == []


@pytest.mark.parametrize("how", ["off the record", "forgotten", "excluded"])
def test_an_original_that_lingers_in_the_old_layout_counts_as_deleted(home, store, how):
    session = store.talk("early?", "early.")
    sync()
    store.migrate()
    if how == "excluded":
        home.configure(exclude_titles=["diary"])
        store.event(session, title="Diary")
        sync()
    elif how == "forgotten":
        home.cli("forget", session, "--yes")
    else:
        forget.pause(Places.of(), session, since=store.clock)
    store.turn(session, "zorblate?", "zorblate.")
    escaped(store, session)
    store.delete(session)
    sync()
    assert having("own?") and home.files_with("zorblate") == []


def test_a_conversation_deleted_off_the_record_takes_nothing_from_later_forks(store):
    forget.pause(Places.of(), session := store.session(), since=0)
    store.delete(session)
    sync()
    store.clock = dates.now() + 1000
    store.fork(later := store.talk("later?", "later."))
    store.delete(later)
    sync()
    assert texts() == ["> later?\n\nlater."]


def test_a_title_goes_with_its_first_prompt_until_the_user_gives_another(home, store, original):
    hidden = store.talk("zorbplan?", "zorbplan.", title="Zorbtitle diary")
    store.clock += 2 * dates.DAY
    date = f"{dates.local(store.clock - dates.DAY):%Y-%m-%d}"
    store.turn(original, "late?", "late.")
    store.turn(hidden, "hidden?", "hidden.")
    store.turn(store.fork(original), "own?", "own.")
    sync()
    store.delete(hidden)
    home.configure(exclude_titles=["diary"])
    home.cli("forget", "--before", date, "--yes")
    assert home.files_with("Zorbtitle") == []
    store.turn(original, "later?", "later.")
    sync()
    assert sorted(drawer["title"] for drawer in drawers()) == ["", "", "(fork #1)"]
    assert home.files_with("Zorbtitle") == []
    store.event(original, title="My own")
    sync()
    assert having("later")[0]["title"] == "My own"
    home.cli("forget", "--undo", "--before", date)
    sync()
    assert "Zorbtitle" in having("own?")[0]["title"]


def test_a_fork_of_a_fork_keeps_what_was_said_after_the_forgotten_original(home, store, original):
    middle = escaped(store, original)
    home.cli("forget", original, "--yes")
    store.delete(original)
    last = store.fork(middle)
    sync()
    assert texts() == [OWN] and last in having("own?")[0]["holders"]


@pytest.mark.parametrize("live", [False, True])
def test_what_follows_no_typed_prompt_stays_off_the_record_too(home, store, live):
    """A shell command, or the reply to a bare image, is part of the turn before it."""
    session, other = store.talk("open?", "open."), store.talk("other?", "other.")
    sync()
    forget.pause(Places.of(), session, since=store.clock + 1)
    store.message(session, "user", text("The user ran a command", synthetic=True))
    store.message(session, "assistant", tool("bash", command="cat zorbfile"))
    store.turn(session, {"type": "file"}, "The picture shows zorbscan.")
    store.message(other, "assistant", "And meanwhile.")
    forks = [store.fork(session), store.fork(other)]
    sync(**({"sessions": forks, "unattended": True} if live else {}))
    assert having("open?") and not having("zorb")
    sync()
    assert home.files_with("zorb") == [] and forks[1] in having("meanwhile")[0]["holders"]
    home.cli("forget", "--undo", session)
    sync()
    assert having("zorbscan")[0]["holders"].count("ses_") == 2


def test_so_does_the_title_of_one_that_arrives_after_the_date_was_forgotten(home, store):
    forget.record(Places.of(), forget.Preview(forget.Target(before=store.clock + dates.DAY), set(), set()))
    session = store.talk("zorbplan?", "zorbplan.", title="Zorbtitle")
    store.clock += 2 * dates.DAY
    store.turn(session, "late?", "late.")
    store.turn(store.fork(session), "own?", "own.")
    sync()
    assert home.files_with("Zorbtitle") == []
    store.event(session, title="My own")
    sync()
    assert having("late?")[0]["title"] == "My own"
